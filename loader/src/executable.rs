//! Reads and checks the program headers, which are all that loading needs. Sections are for linkers and debuggers.

use std::ops::Range;

use mini64_cpu::{ADDRESS_LIMIT, FileBytes, PAGE_SIZE, Rights, page_of};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::ProgramHeader as _;
use object::{LittleEndian as LE, Pod, pod};

use crate::{Error, identify};

type ProgramHeader = ProgramHeader64<LE>;

pub(crate) const PROGRAM_HEADER_SIZE: u64 = size_of::<ProgramHeader>() as u64;

/// A `PT_LOAD` header: a piece of the file, and where it goes in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub address: u64,
    pub offset: u64,
    pub file_size: u64,
    /// What exceeds `file_size` is the bss: zeros that take no room in the file.
    pub memory_size: u64,
    pub alignment: u64,
    pub rights: Rights,
}

/// An x86-64 ELF executable whose headers have been checked. Its addresses are the linker's.
#[derive(Clone, Debug)]
pub struct Executable<'a> {
    pub(crate) bytes: &'a [u8],
    /// What holds the bytes, if segments can be mapped from there without a copy.
    pub(crate) file: Option<&'a FileBytes>,
    /// Whether it is position-independent (`ET_DYN`), so that the loader picks its address.
    pub(crate) movable: bool,
    pub(crate) entry: u64,
    pub(crate) segments: Vec<Segment>,
    pub(crate) header_offset: u64,
    pub(crate) header_count: u64,
    pub(crate) executable_stack: bool,
    interpreter: Option<&'a [u8]>,
}

impl<'a> Executable<'a> {
    /// Reads the headers of a whole file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        identify::check(bytes)?;
        let header = &records::<FileHeader64<LE>>(bytes, 0, 1)?[0];
        if u64::from(header.e_phentsize.get(LE)) != PROGRAM_HEADER_SIZE {
            return Err(Error::Damaged("its program headers have the wrong size"));
        }
        let mut executable = Executable {
            bytes,
            file: None,
            movable: header.e_type.get(LE) == elf::ET_DYN,
            entry: header.e_entry.get(LE),
            segments: Vec::new(),
            header_offset: header.e_phoff.get(LE),
            header_count: header.e_phnum.get(LE).into(),
            executable_stack: false,
            interpreter: None,
        };
        let mut needs_libraries = false;
        for header in records::<ProgramHeader>(bytes, executable.header_offset, executable.header_count)? {
            match header.p_type(LE) {
                elf::PT_LOAD if header.p_memsz(LE) > 0 => executable.segments.push(segment(bytes, header)?),
                elf::PT_GNU_STACK => executable.executable_stack = rights(header).contains(Rights::EXECUTE),
                elf::PT_INTERP => executable.interpreter = contents(bytes, header)?.split(|&byte| byte == 0).next(),
                elf::PT_DYNAMIC => {
                    let entries = header.dynamic(LE, bytes).ok().flatten().unwrap_or_default();
                    needs_libraries = entries.iter().any(|entry| entry.d_tag.get(LE) == elf::DT_NEEDED);
                }
                _ => {}
            }
        }
        if executable.segments.is_empty() {
            return Err(Error::Damaged("it has no segment to load"));
        }
        if executable.movable && executable.interpreter.is_none() && (executable.entry == 0 || needs_libraries) {
            return Err(Error::Foreign("a shared library".into()));
        }
        Ok(executable)
    }

    /// Like [`parse`](Self::parse), but all processes that load the file will share its code.
    pub fn parse_file(file: &'a FileBytes) -> Result<Self, Error> {
        Ok(Executable { file: Some(file), ..Self::parse(file.bytes())? })
    }

    /// The path of the program that loads this one's shared libraries, if it is dynamically linked.
    pub fn interpreter(&self) -> Option<&'a [u8]> {
        self.interpreter
    }

    /// How much memory its segments take.
    pub fn memory_size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.memory_size).sum()
    }

    /// The pages from its lowest segment to its highest.
    pub(crate) fn span(&self) -> Range<u64> {
        let start = self.segments.iter().map(|segment| segment.address).min().unwrap_or(0);
        let end = self.segments.iter().map(|segment| segment.address + segment.memory_size).max().unwrap_or(0);
        page_of(start)..end.next_multiple_of(PAGE_SIZE)
    }
}

fn segment(bytes: &[u8], header: &ProgramHeader) -> Result<Segment, Error> {
    let segment = Segment {
        address: header.p_vaddr(LE),
        offset: header.p_offset(LE),
        file_size: contents(bytes, header)?.len() as u64,
        memory_size: header.p_memsz(LE),
        alignment: header.p_align(LE),
        rights: rights(header),
    };
    if segment.file_size > segment.memory_size {
        Err(Error::Damaged("a segment is larger in the file than in memory"))
    } else if segment.address.saturating_add(segment.memory_size) > ADDRESS_LIMIT {
        Err(Error::Damaged("a segment lies outside the addresses that a program may use"))
    } else if segment.file_size > 0 && segment.address % PAGE_SIZE != segment.offset % PAGE_SIZE {
        Err(Error::Damaged("a segment's address and file offset fall at different places in their pages"))
    } else {
        Ok(segment)
    }
}

fn rights(header: &ProgramHeader) -> Rights {
    let meanings = [(elf::PF_R, Rights::READ), (elf::PF_W, Rights::WRITE), (elf::PF_X, Rights::EXECUTE)];
    meanings.into_iter().filter(|&(flag, _)| header.p_flags(LE).contains(flag)).map(|(_, right)| right).collect()
}

fn contents<'a>(bytes: &'a [u8], header: &ProgramHeader) -> Result<&'a [u8], Error> {
    records(bytes, header.p_offset(LE), header.p_filesz(LE))
}

/// `count` values of type `T`, at `offset` in the file.
fn records<T: Pod>(bytes: &[u8], offset: u64, count: u64) -> Result<&[T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    let (size, needed) = (bytes.len() as u64, offset.saturating_add(count.saturating_mul(size_of::<T>() as u64)));
    let part =
        if needed <= size { pod::slice_from_all_bytes(&bytes[offset as usize..needed as usize]).ok() } else { None };
    part.ok_or(Error::Truncated { size, needed })
}
