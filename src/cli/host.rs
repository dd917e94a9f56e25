//! This process as a guest's host.

use std::sync::atomic::{AtomicBool, Ordering};

use mini64::kernel::host::{NativeHost, Stream};

const STREAMS: [Stream; 3] = [Stream::Input, Stream::Output, Stream::Error];

/// For each of [`STREAMS`], whether it was closed when mini64 started.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust opens `/dev/null` in place of any closed stream. Functions in this section run earlier still.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_START: extern "C" fn() = note_closed_streams;

extern "C" fn note_closed_streams() {
    for (number, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: asking for a descriptor's flags touches no memory, and merely fails if it is closed.
        was_closed.store(unsafe { libc::fcntl(number, libc::F_GETFD) } == -1, Ordering::Relaxed);
    }
}

/// A host whose standard streams are those that mini64 was given.
pub fn native() -> NativeHost {
    let closed = STREAMS.into_iter().zip(&WAS_CLOSED).filter(|(_, was_closed)| was_closed.load(Ordering::Relaxed));
    NativeHost::default().without_streams(closed.map(|(stream, _)| stream).collect())
}
