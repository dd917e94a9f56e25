//! Host files in memory, through the host's own `mmap`.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::rc::Rc;

use memmap2::{MmapOptions, MmapRaw};
use mini64_cpu::{FilePages, HostMapping, PAGE_SIZE, Window};

use crate::Errno;
use crate::errno::Result;

/// A shared mapping. Each store is in the host's page cache at once, so not even `kill -9` can lose it.
struct Mapping {
    pages: MmapRaw,
    length: u64,
    is_writable: bool,
}

pub(super) fn map(file: &File, length: u64, is_writable: bool) -> Result<HostMapping> {
    let size = length.checked_next_multiple_of(PAGE_SIZE).and_then(|size| usize::try_from(size).ok());
    let mut options = MmapOptions::new();
    options.len(size.filter(|&size| size <= isize::MAX as usize).ok_or(Errno::ENOMEM)?);
    let pages = if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
    Ok(HostMapping::new(Rc::new(Mapping { pages, length, is_writable })))
}

// SAFETY: the one window is the whole mapping, which is page-aligned and lives as long as this value.
unsafe impl FilePages for Mapping {
    fn length(&self) -> u64 {
        self.length
    }

    fn is_writable(&self) -> bool {
        self.is_writable
    }

    fn window(&self, _: u64) -> Window {
        Window { offsets: 0..self.pages.len() as u64, start: self.pages.as_mut_ptr() }
    }

    /// Loading from a page that the file has lost would raise `SIGBUS` in mini64. A system call merely fails, so the
    /// bytes are sent through a pipe.
    fn peek(&self, offset: u64, buffer: &mut [u8]) {
        assert!(offset + buffer.len() as u64 <= self.pages.len() as u64);
        buffer.fill(0);
        let Ok((mut reader, writer)) = std::io::pipe() else { return };
        let mut done = 0;
        while done < buffer.len() {
            let at = offset + done as u64;
            let count = (buffer.len() - done).min((PAGE_SIZE - at % PAGE_SIZE) as usize);
            let source = self.pages.as_ptr().wrapping_add(at as usize);
            // SAFETY: the bytes lie inside the mapping, and the host checks that they can be read.
            let written = unsafe { libc::write(writer.as_raw_fd(), source.cast(), count) };
            if written != count as isize || reader.read_exact(&mut buffer[done..done + count]).is_err() {
                return;
            }
            done += count;
        }
    }

    #[cfg(target_os = "linux")]
    fn wake(&self, offset: u64, count: u32) {
        let word = self.pages.as_ptr().wrapping_add(offset as usize);
        // SAFETY: this operation only uses the address to find who waits there, and changes no memory.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, count.min(i32::MAX as u32)) };
    }
}
