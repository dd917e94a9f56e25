//! Signals sent to mini64. They are noted here, and the kernel collects them at exact points of the run.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::Signal;

/// The host's number and the guest's, for each signal that is passed on.
const FORWARDED: [(libc::c_int, Signal); 8] = [
    (libc::SIGHUP, Signal::SIGHUP),
    (libc::SIGINT, Signal::SIGINT),
    (libc::SIGQUIT, Signal::SIGQUIT),
    (libc::SIGUSR1, Signal::SIGUSR1),
    (libc::SIGUSR2, Signal::SIGUSR2),
    (libc::SIGTERM, Signal::SIGTERM),
    (libc::SIGTSTP, Signal::SIGTSTP),
    (libc::SIGWINCH, Signal::SIGWINCH),
];

/// One bit for each host signal number.
static ARRIVED: AtomicU32 = AtomicU32::new(0);

extern "C" fn note(number: libc::c_int) {
    ARRIVED.fetch_or(1 << number, Ordering::Relaxed);
}

pub(super) fn catch() {
    for (number, _) in FORWARDED {
        // SAFETY: all zeros is a valid `sigaction`, both pointers are to live ones, and the handler only updates an
        // atomic. Leaving out SA_RESTART lets a signal end a blocked read.
        unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            action.sa_sigaction = note as *const () as usize;
            libc::sigaction(number, &action, &mut previous);
            // Under `nohup`, or as a background job, the user asked for the signal to be ignored.
            if previous.sa_sigaction == libc::SIG_IGN {
                libc::sigaction(number, &previous, std::ptr::null_mut());
            }
        }
    }
}

/// Returns when the process is continued.
pub(super) fn stop_this_process() {
    // SAFETY: as in `catch`. All zeros is the default action, which for this signal is to stop.
    unsafe {
        let (default, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(libc::SIGTSTP, &default, &mut previous);
        libc::raise(libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &previous, std::ptr::null_mut());
    }
}

pub(super) fn any_arrived() -> bool {
    ARRIVED.load(Ordering::Relaxed) != 0
}

pub(super) fn take() -> Vec<Signal> {
    let arrived = ARRIVED.swap(0, Ordering::Relaxed);
    FORWARDED.into_iter().filter(|(number, _)| arrived & 1 << number != 0).map(|(_, signal)| signal).collect()
}
