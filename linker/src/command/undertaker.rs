//! Lets the linker's process end without waiting for the system to clear up after it.
//!
//! Unmapping the inputs and freeing the old output take a tenth as long as the link itself, and whoever started the
//! linker has no need to wait for that. The system does the work when the last user of the memory or the file is gone,
//! so a second process that shares them, and outlives the linker by a moment, takes it over.

use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};

const STACK_WORDS: usize = 1024;

/// Call this only when the process is about to exit, and has closed its output. If it fails, exiting just takes longer.
pub fn hire() {
    let Ok((reader, writer)) = std::io::pipe() else { return };
    let pipe = Box::into_raw(Box::new([reader.into_raw_fd(), writer.into_raw_fd()]));
    let stack = vec![0u128; STACK_WORDS].leak().as_mut_ptr_range().end;
    // SAFETY: the stack and `pipe` are never freed, and nothing else uses them. `wait` touches no other memory, and
    // calls only the kernel, so it does not matter what state this process's threads are in when they end.
    unsafe { libc::clone(wait, stack.cast(), libc::CLONE_VM | libc::SIGCHLD, pipe.cast()) };
}

/// Waits until the pipe has no writer left, which is when the last of the linker's threads has ended.
extern "C" fn wait(pipe: *mut c_void) -> c_int {
    // SAFETY: `hire` passes two open descriptors. This process has its own copy of every descriptor and uses only the
    // reader, so it may close the others. It must close the standard streams, for someone may be waiting for their end.
    let reader = unsafe {
        let [reader, writer] = pipe.cast::<[RawFd; 2]>().read();
        [0, 1, 2, writer].into_iter().filter(|&other| other != reader).for_each(|other| rustix::io::close(other));
        BorrowedFd::borrow_raw(reader)
    };
    let _ = rustix::io::read(reader, &mut [0]);
    0
}
