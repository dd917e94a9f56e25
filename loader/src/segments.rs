//! Puts an executable's text, read-only data, data and bss in memory.

use mini64_cpu::{AddressSpace, Contents, PAGE_SIZE, Rights, page_of};

use crate::executable::Segment;
use crate::{Error, Executable, Image, MAPPING_AREA, STACK_SIZE, STACK_TOP};

/// Two thirds of the way up the address space, where Linux puts a dynamic PIE.
const PIE_BASE: u64 = 0x5555_5555_4000;

/// Where an executable ended up.
pub(crate) struct Placed {
    /// What was added to each of the linker's addresses.
    pub bias: u64,
    pub entry: u64,
    /// The address of the program headers, if a segment holds them.
    pub headers: u64,
    pub heap_start: u64,
}

pub(crate) fn map(space: &mut AddressSpace, Image { executable, name }: Image) -> Result<Placed, Error> {
    let span = executable.span();
    let start =
        choose_start(space, executable).ok_or(Error::Damaged("its segments do not fit in the address space"))?;
    let (bias, end) = (start.wrapping_sub(span.start), start + (span.end - span.start));
    if start < PAGE_SIZE || end > STACK_TOP - STACK_SIZE {
        return Err(Error::Damaged("a segment lies at the null address or in the stack"));
    }
    // Where two segments share a page, the later one decides its rights.
    for segment in &executable.segments {
        let moved = Segment { address: segment.address.wrapping_add(bias), ..*segment };
        map_segment(space, &moved, executable, name)?;
    }
    let headers = executable.segments.iter().find_map(|segment| {
        let distance = executable.header_offset.checked_sub(segment.offset)?;
        (distance < segment.file_size).then_some(segment.address.wrapping_add(distance))
    });
    // A static PIE lies among the mappings, where a heap could not grow.
    let is_static_pie = executable.movable && executable.interpreter().is_none();
    Ok(Placed {
        bias,
        entry: executable.entry.wrapping_add(bias),
        headers: headers.unwrap_or(0).wrapping_add(bias),
        heap_start: if is_static_pie { PIE_BASE + PAGE_SIZE } else { end },
    })
}

/// The address for the executable's first page.
fn choose_start(space: &AddressSpace, executable: &Executable) -> Option<u64> {
    let span = executable.span();
    if !executable.movable {
        return Some(span.start);
    }
    let highest = match executable.interpreter() {
        Some(_) => PIE_BASE,
        None => space.find_free(span.end - span.start, MAPPING_AREA)?,
    };
    let alignments = executable.segments.iter().map(|segment| segment.alignment);
    let alignment = alignments.filter(|alignment| alignment.is_power_of_two()).fold(PAGE_SIZE, u64::max);
    Some(highest & !(alignment - 1))
}

/// Memory is mapped in whole pages, so a segment brings along whatever else its pages hold in the file.
fn map_segment(space: &mut AddressSpace, segment: &Segment, executable: &Executable, name: &str) -> Result<(), Error> {
    let start = page_of(segment.address);
    let end = (segment.address + segment.memory_size).next_multiple_of(PAGE_SIZE);
    let mut bss_start = start;
    if segment.file_size > 0 {
        bss_start = (segment.address + segment.file_size).next_multiple_of(PAGE_SIZE);
        let (offset, mut file_end) = (page_of(segment.offset), segment.offset + segment.file_size);
        // If there is a bss it begins in the data's last page, so the rest of that page must be zeros.
        if segment.memory_size == segment.file_size {
            file_end = file_end.next_multiple_of(PAGE_SIZE).min(executable.bytes.len() as u64);
        }
        let contents = match executable.file {
            Some(file) => Contents::File { file, offset, length: file_end - offset },
            None => Contents::Bytes { bytes: &executable.bytes[offset as usize..file_end as usize], offset },
        };
        space.map(start..bss_start, segment.rights, contents, name)?;
    }
    if bss_start < end {
        space.map(bss_start..end, segment.rights | Rights::READ | Rights::WRITE, Contents::Zeros, "")?;
    }
    Ok(())
}
