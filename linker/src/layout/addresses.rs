//! Places the output sections in memory, one after another, when no script says otherwise.
//!
//! Permissions belong to whole pages, so a new page starts wherever they change.

use object::elf;

use super::order::{is_relro, rank};
use super::{Layout, OutputSection, segments};
use crate::error::Error;
use crate::options::{Options, PAGE_SIZE, Paging};

const DEFAULT_BASE: u64 = 0x40_0000;
/// A program's half of the x86-64 address space. Sizes below this can be added without overflow.
pub const SIZE_LIMIT: u64 = 1 << 47;
pub const NO_ROOM: Error = Error::TooLarge("the address space");

pub fn place(layout: &mut Layout) -> Result<(), Error> {
    let options = layout.contents.program.options;
    layout.sections.iter_mut().try_for_each(pack)?;
    layout.sections.sort_by_key(|section| rank(section, options));
    align_thread_block(&mut layout.sections);
    // The headers come first, and their size depends on how many segments there turn out to be.
    loop {
        assign(&mut layout.sections, options)?;
        if segments::describe(layout)? {
            return Ok(());
        }
    }
}

/// Puts a section's chunks one after another.
fn pack(section: &mut OutputSection) -> Result<(), Error> {
    for chunk in &mut section.chunks {
        chunk.offset = align(section.size, chunk.alignment.into());
        section.size = chunk.offset.saturating_add(chunk.size);
        if section.size > SIZE_LIMIT {
            return Err(NO_ROOM);
        }
    }
    Ok(())
}

/// Rounds up to a multiple of a power of two.
#[inline]
pub fn align(value: u64, alignment: u64) -> u64 {
    value.saturating_add(alignment - 1) & !(alignment - 1)
}

/// The thread-local variables are copied as one block, which must be as aligned as any of them.
pub fn align_thread_block(sections: &mut [OutputSection]) {
    let mut tls: Vec<_> = sections.iter_mut().filter(|section| section.is_thread_local()).collect();
    if let Some(alignment) = tls.iter().map(|section| section.form.alignment).max() {
        tls.iter_mut()
            .filter(|it| it.chunks.iter().any(|it| it.size > 0))
            .take(1)
            .for_each(|it| it.form.alignment = alignment);
    }
}

fn assign(sections: &mut [OutputSection], options: &Options) -> Result<(), Error> {
    let page = options.segment_alignment;
    let base = options.image_base.unwrap_or(if options.is_position_independent() { 0 } else { DEFAULT_BASE });
    let last_relro = sections.iter().rposition(|section| is_relro(section, options));
    let (headers, rest) = sections.split_first_mut().expect("there are always headers");
    headers.form.flags = elf::SHF_ALLOC;
    headers.address = base;
    // If the program is told where to start, the headers go just before it. They are not loaded if there is no room.
    if let Some(start) = rest.iter().find(|it| it.memory_size() > 0).and_then(|it| options.section_start(it.name)) {
        match start.checked_sub(headers.size).filter(|_| options.is_paged() && !options.is_raw_binary()) {
            Some(address) => headers.address = address & !(page - 1),
            None => headers.form.flags = elf::SectionFlags(0),
        }
    }
    headers.load_address = headers.address;

    let mut address = headers.address.checked_add(headers.size).ok_or(NO_ROOM)?;
    let (mut permissions, mut ends_in_zeros) = (elf::PF_R, false);
    for (index, section) in (1..).zip(rest).filter(|(_, section)| section.is_loaded()) {
        if section.size > 0 {
            let before = std::mem::replace(&mut permissions, segments::permissions(section, options));
            let changed = (before ^ permissions).without(elf::PF_R);
            if options.paging == Paging::SeparateCode
                && changed != elf::ProgramFlags(0)
                && (before | permissions).contains(elf::PF_X)
            {
                // Nothing but code is ever executable, not even the rest of a page in the file.
                address = align(address, page);
            } else if options.is_paged() && (changed.contains(elf::PF_W) || (ends_in_zeros && !section.is_zeros())) {
                // The same place in the next page, so that the file needs no padding.
                address = align(address, page).saturating_add(address % page);
            }
            ends_in_zeros = section.is_zeros() && section.memory_size() > 0;
            address = options.section_start(section.name).unwrap_or(align(address, section.form.alignment.into()));
        }
        (section.address, section.load_address) = (address, address);
        address.checked_add(section.size + page).ok_or(NO_ROOM)?;
        address += section.memory_size();
        if last_relro == Some(index) {
            address = align(address, PAGE_SIZE);
        }
    }
    if address > SIZE_LIMIT && options.image_base.is_none() && options.section_starts.is_empty() {
        Err(NO_ROOM)
    } else {
        Ok(())
    }
}
