//! Runs a case on the host's real processor.
//!
//! A signal handler can replace every register of the code that it interrupted. So one signal switches
//! to the case's state, and the signal that ends the case switches back.

use std::cell::Cell;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use libc::{c_int, c_void, greg_t, siginfo_t, ucontext_t};
use mini64_cpu::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE, PAGE_SIZE, Register, Registers};

use crate::case::{CODE_PAGE, DATA, Ending, PAGE, State, code_page};

#[rustfmt::skip]
const SLOTS: [c_int; 16] = {
    use libc::*;
    [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
     REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15]
};
/// The kernel keeps its own notes from here to the end of the `fxsave` image.
const KERNEL_NOTES: usize = 464;
const ENTER: c_int = libc::SIGUSR1;

/// The registers that are not running, and the signal that last switched them.
#[derive(Clone, Copy)]
struct Parked {
    general: [greg_t; 23],
    extended: [u8; EXTENDED_STATE_SIZE],
    signal: (c_int, c_int, u64),
}

thread_local!(static PARKED: Cell<Option<Parked>> = const { Cell::new(None) });

extern "C" fn switch(signal: c_int, info: &siginfo_t, context: &mut ucontext_t) {
    let Some(mut parked) = PARKED.get() else { std::process::abort() };
    let count = libc::REG_EFL as usize + 1;
    parked.general[..count].swap_with_slice(&mut context.uc_mcontext.gregs[..count]);
    // SAFETY: on a processor with AVX, the kernel saves at least this much there.
    let image = unsafe { &mut *context.uc_mcontext.fpregs.cast::<[u8; EXTENDED_STATE_SIZE]>() };
    parked.extended[..KERNEL_NOTES].swap_with_slice(&mut image[..KERNEL_NOTES]);
    parked.extended[LEGACY_STATE_SIZE..].swap_with_slice(&mut image[LEGACY_STATE_SIZE..]);
    // SAFETY: the address is plain data, whichever signal this is.
    parked.signal = (signal, info.si_code, unsafe { info.si_addr() } as u64);
    PARKED.set(Some(parked));
}

/// There can be only one, because it owns fixed addresses.
pub struct Native(());

impl Native {
    /// `None` if the processor lacks some of the instructions.
    pub fn new() -> Option<Native> {
        macro_rules! has { ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* } }
        if !has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "movbe" "adx" "aes" "pclmulqdq") {
            return None;
        }
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        for (start, rights) in [(CODE_PAGE, writable), (DATA - PAGE_SIZE, libc::PROT_READ), (DATA, writable)] {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            // SAFETY: the mapping replaces nothing.
            assert_eq!(unsafe { libc::mmap(start as *mut c_void, PAGE, rights, flags, -1, 0) } as u64, start);
        }
        let stack = vec![0u8; 1 << 20].leak();
        // SAFETY: the stack is never freed, and the handler has the signature that `SA_SIGINFO` needs.
        unsafe {
            libc::sigaltstack(
                &libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() },
                null_mut(),
            );
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (switch as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            for signal in [ENTER, libc::SIGTRAP, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
                assert_eq!(libc::sigaction(signal, &action, null_mut()), 0);
            }
        }
        Some(Native(()))
    }

    fn page(&mut self, address: u64) -> &mut [u8] {
        // SAFETY: `new` mapped the page, and only its owner touches it.
        unsafe { std::slice::from_raw_parts_mut(with_exposed_provenance_mut(address as usize), PAGE) }
    }

    pub fn load(&mut self, code: &[u8]) {
        // SAFETY: the page belongs to this value.
        let protect =
            |rights| assert_eq!(unsafe { libc::mprotect(CODE_PAGE as *mut c_void, PAGE, libc::PROT_READ | rights) }, 0);
        protect(libc::PROT_WRITE);
        self.page(CODE_PAGE).copy_from_slice(&code_page(code));
        protect(libc::PROT_EXEC);
    }

    pub fn run(&mut self, state: State) -> (State, Ending) {
        self.page(DATA).copy_from_slice(&state.data);
        let mut parked = Parked { general: [0; 23], extended: state.registers.extended_state(), signal: (0, 0, 0) };
        for (register, slot) in Register::GENERAL.into_iter().zip(SLOTS) {
            parked.general[slot as usize] = state.registers[register] as greg_t;
        }
        parked.general[libc::REG_RIP as usize] = state.registers.rip as greg_t;
        parked.general[libc::REG_EFL as usize] = state.registers.rflags() as greg_t;
        PARKED.set(Some(parked));
        // SAFETY: the case is aimed at its own pages, and every way in which it can end is handled.
        unsafe { libc::raise(ENTER) };
        let mut parked = PARKED.take().unwrap();

        let mut registers = Registers::default();
        parked.extended[LEGACY_STATE_SIZE] &= 0b111;
        parked.extended[LEGACY_STATE_SIZE + 1..][..63].fill(0);
        assert!(registers.set_extended_state(&parked.extended));
        for (register, slot) in Register::GENERAL.into_iter().zip(SLOTS) {
            registers[register] = parked.general[slot as usize] as u64;
        }
        registers.rip = parked.general[libc::REG_RIP as usize] as u64;
        registers.set_rflags(parked.general[libc::REG_EFL as usize] as u64);
        let ending = match parked.signal {
            (libc::SIGTRAP, ..) => Ending::Trap,
            (libc::SIGSEGV, libc::SI_KERNEL, _) => Ending::ProtectionFault,
            (libc::SIGSEGV, _, address) => Ending::PageFault(address),
            (libc::SIGBUS, ..) => Ending::StackFault,
            (libc::SIGFPE, ..) => Ending::Arithmetic,
            _ => Ending::Illegal,
        };
        (State { registers, data: self.page(DATA).to_vec() }, ending)
    }
}
