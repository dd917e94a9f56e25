//! The x87 register stack, which the MMX registers share.

/// Every exception masked, 64-bit precision, round to nearest.
pub const DEFAULT_CONTROL: u16 = 0x037f;
const TOP_SHIFT: u32 = 11;
const EXCEPTIONS: u16 = 0x3f;
/// The "error summary" and "busy" bits, which tell of an unmasked exception.
const PENDING: u16 = 0x8080;

/// The compiler likes to load 32 bits at once, and hosts stall if only a part of those was just stored. Hence the order of
/// the fields, and the width of `occupied`.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct X87 {
    /// The 80-bit registers by physical number. `st(i)` is number `top + i`.
    pub physical: [u128; 8],
    /// One bit for each physical register that is not empty.
    pub occupied: u32,
    pub top: u8,
    /// The status word without `top` and the bits derived from the exception flags.
    pub status: u16,
    pub control: u16,
}

impl Default for X87 {
    fn default() -> Self {
        Self { physical: [0; 8], occupied: 0, top: 0, control: DEFAULT_CONTROL, status: 0 }
    }
}

impl X87 {
    /// The physical number of `st(depth)`.
    #[inline(always)]
    pub fn number(&self, depth: u8) -> usize {
        usize::from(self.top.wrapping_add(depth) & 7)
    }

    /// `st(depth)`, unless it is empty.
    #[inline(always)]
    pub fn get(&self, depth: u8) -> Option<u128> {
        (self.occupied >> self.number(depth) & 1 == 1).then(|| self.physical[self.number(depth)])
    }

    #[inline(always)]
    pub fn set(&mut self, depth: u8, value: u128) {
        self.physical[self.number(depth)] = value;
        self.occupied |= 1 << self.number(depth);
    }

    #[inline(always)]
    pub fn push(&mut self, value: u128) {
        self.top = self.number(7) as u8;
        self.set(0, value);
    }

    #[inline(always)]
    pub fn pop(&mut self, count: u8) {
        for _ in 0..count {
            self.occupied &= !(1 << self.number(0));
            self.top = self.number(1) as u8;
        }
    }

    /// Replaces the bits of the status word that are in `mask`.
    #[inline(always)]
    pub fn set_status_bits(&mut self, mask: u16, bits: u16) {
        self.status = self.status & !mask | bits;
    }

    #[inline(always)]
    pub fn has_pending_exception(&self) -> bool {
        self.status & !self.control & EXCEPTIONS != 0
    }

    pub fn status_word(&self) -> u16 {
        self.status | u16::from(self.top) << TOP_SHIFT | if self.has_pending_exception() { PENDING } else { 0 }
    }

    pub fn set_status_word(&mut self, word: u16) {
        self.top = (word >> TOP_SHIFT) as u8 & 7;
        self.status = word & !(7 << TOP_SHIFT | PENDING);
    }

    pub fn set_control_word(&mut self, word: u16) {
        self.control = word & 0x1f3f | 0x40;
    }
}
