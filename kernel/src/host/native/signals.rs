//! Signals sent to mini64. They are noted here, and the kernel collects them at exact points of the run.

use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Resource, Rlimit, setrlimit};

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

/// The signals that end a process and that every host has, though not by the same number.
const FATAL: [(libc::c_int, Signal); 20] = {
    macro_rules! paired {
        ($($name:ident)*) => { [$((libc::$name, Signal::$name)),*] };
    }
    paired!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
        SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGSYS
    )
};

pub(super) fn die_of(signal: Signal) {
    let common = FATAL.into_iter().find(|&(_, known)| known == signal).map(|(number, _)| number);
    let Some(number) = common.or(cfg!(target_os = "linux").then_some(signal.number().into())) else { return };
    // A core file would be mini64's, and of no use for debugging the guest. If these fail there merely is one.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // A service that collects crashes ignores that limit.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: the default action needs no handler, and the set is initialised before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, number);
        libc::signal(number, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        libc::raise(number);
    }
}

pub(super) fn any_arrived() -> bool {
    ARRIVED.load(Ordering::Relaxed) != 0
}

pub(super) fn take() -> Vec<Signal> {
    let arrived = ARRIVED.swap(0, Ordering::Relaxed);
    FORWARDED.into_iter().filter(|(number, _)| arrived & 1 << number != 0).map(|(_, signal)| signal).collect()
}
