//! The state of one guest thread.

pub(crate) mod extended;
pub(crate) mod flags;
pub(crate) mod x87;

use std::ops::{Index, IndexMut};

pub use extended::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE};

/// A 64-bit integer register. The first sixteen are in the order of their encoding.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Register {
    Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15,
    /// The base of the `fs` segment: the thread pointer.
    FsBase,
    /// The base of the `gs` segment.
    GsBase,
    /// Stands for the missing base or index of an address, and must stay zero.
    Zero,
}

impl Register {
    /// The general-purpose registers.
    pub const GENERAL: [Register; 16] = {
        use Register::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };

    pub(crate) const COUNT: usize = Register::Zero as usize + 1;
}

/// Everything that a thread's instructions can see apart from memory. Index it with a [`Register`].
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Registers {
    pub(crate) integer: [u64; Register::COUNT],
    pub(crate) flags: flags::Flags,
    /// The address of the next instruction.
    pub rip: u64,
    /// The control and status register of SSE.
    pub mxcsr: u32,
    /// `ymm0` to `ymm15`, each as its low half (`xmm`) and its high half.
    pub vector: [[u128; 2]; 16],
    pub(crate) x87: x87::X87,
}

/// Round to nearest, with every exception masked.
pub(crate) const DEFAULT_MXCSR: u32 = 0x1f80;

impl Default for Registers {
    /// The registers of a new Linux process.
    fn default() -> Self {
        Self {
            flags: flags::Flags::default(),
            integer: [0; Register::COUNT],
            rip: 0,
            mxcsr: DEFAULT_MXCSR,
            vector: [[0; 2]; 16],
            x87: x87::X87::default(),
        }
    }
}

impl Registers {
    /// The value of `rflags`.
    pub fn rflags(&self) -> u64 {
        self.flags.bits()
    }

    /// Sets the bits of `rflags` that user code can change.
    pub fn set_rflags(&mut self, bits: u64) {
        self.flags.set_bits(bits);
    }

    /// Every register as little-endian bytes: the same on every host and engine, for hashing.
    pub fn to_bytes(&self) -> Vec<u8> {
        let integers = self.integer[..Register::Zero as usize].iter().copied().chain([self.rip, self.rflags()]);
        integers.flat_map(u64::to_le_bytes).chain(self.extended_state()).collect()
    }
}

impl PartialEq for Registers {
    fn eq(&self, other: &Self) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl Index<Register> for Registers {
    type Output = u64;

    #[inline(always)]
    fn index(&self, register: Register) -> &u64 {
        &self.integer[register as usize]
    }
}

impl IndexMut<Register> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.integer[register as usize]
    }
}
