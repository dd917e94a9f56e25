//! Executable memory. It is mapped twice, once to be written and once to be run, so no page is ever both.

use memmap2::MmapRaw;

use super::assembly::{Assembly, Section};
use super::double_mapping::map_twice;
use crate::memory::HostPages;

/// AArch64's calls reach 128 MiB.
const CAPACITY: usize = 120 << 20;
/// The arena is filled a chunk at a time. Each has a part for each [`Section`], and these are their bounds.
const CHUNK: usize = 960 << 10;
const BOUNDS: [usize; 4] = [0, 512 << 10, 704 << 10, CHUNK];
/// No trace has more code than this in one section.
const ROOM: usize = 64 << 10;
const ALIGNMENT: usize = 16;

pub struct Arena {
    writable: MmapRaw,
    executable: MmapRaw,
    /// Where the present chunk starts, and where each of its parts is next added to.
    chunk: usize,
    ends: [usize; 3],
}

impl Arena {
    /// `None` if the host forbids it.
    pub fn new() -> Option<Arena> {
        // Under `ulimit -v`, addresses are better spent on the guest.
        let (writable, executable) = map_twice(if HostPages::are_rationed() { CAPACITY / 8 } else { CAPACITY })?;
        Some(Arena { writable, executable, chunk: 0, ends: [BOUNDS[0], BOUNDS[1], BOUNDS[2]] })
    }

    fn base(&self) -> u64 {
        self.executable.as_ptr().expose_provenance() as u64
    }

    /// Where the sections of the next trace will run. `None` if the arena is full.
    pub fn origins(&mut self) -> Option<[u64; 3]> {
        if (0..3).any(|part| self.ends[part] + ROOM > self.chunk + BOUNDS[part + 1]) {
            self.chunk += CHUNK;
            // Pages that are in both mappings would count twice towards the resident size.
            #[cfg(target_os = "linux")]
            // SAFETY: the mapping is shared, so its contents stay as they are.
            unsafe {
                self.writable.unchecked_advise(memmap2::UncheckedAdvice::DontNeed).ok()
            };
            self.ends = [0, 1, 2].map(|part| self.chunk + BOUNDS[part]);
        }
        (self.chunk + CHUNK <= self.writable.len()).then(|| self.ends.map(|end| self.base() + end as u64))
    }

    pub fn add(&mut self, assembly: &Assembly) {
        for (part, bytes) in assembly.sections.iter().enumerate() {
            assert!(bytes.len() <= ROOM, "traces are short");
            self.write(assembly.origins[part], bytes);
            self.ends[part] += bytes.len();
        }
        self.ends[Section::Main as usize] = self.ends[Section::Main as usize].next_multiple_of(ALIGNMENT);
    }

    /// Changes the code that runs at `address`.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        let offset = (address - self.base()) as usize;
        assert!(offset + bytes.len() <= self.writable.len());
        let start = self.executable.as_ptr().wrapping_add(offset);
        // SAFETY: the bytes lie inside both mappings, and no reference points into either.
        unsafe {
            self.writable.as_mut_ptr().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            clear_cache::clear_cache(start, start.add(bytes.len()));
        }
    }
}
