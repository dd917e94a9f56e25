//! The floating-point and vector registers in memory, as `fxsave` and `xsave` lay them out.

use super::x87::X87;
use super::{DEFAULT_MXCSR, Registers};

/// The size of an `fxsave` image.
pub const LEGACY_STATE_SIZE: usize = 512;
/// The size of an `xsave` image: an `fxsave` image, a header, and the high halves of the `ymm` registers.
pub const EXTENDED_STATE_SIZE: usize = 832;

pub(crate) const MXCSR_AT: usize = 24;
pub(crate) const MXCSR_BITS: u32 = 0xffff;
pub(crate) const STACK_AT: usize = 32;
pub(crate) const LOW_HALVES_AT: usize = 160;
pub(crate) const HIGH_HALVES_AT: usize = 576;

/// The parts of the state, as the bits of `xcr0` and of an `xsave` header name them.
pub(crate) mod part {
    pub const X87: u8 = 1;
    pub const SSE: u8 = 2;
    pub const AVX: u8 = 4;
    pub const ALL: u8 = X87 | SSE | AVX;
}

impl Registers {
    /// The x87, SSE and AVX state as `xsave` stores it.
    pub fn extended_state(&self) -> [u8; EXTENDED_STATE_SIZE] {
        let mut image = [0; EXTENDED_STATE_SIZE];
        let mut put = |at: usize, bytes: &[u8]| image[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, &self.x87.control.to_le_bytes());
        put(2, &self.x87.status_word().to_le_bytes());
        put(4, &[self.x87.occupied as u8]);
        put(MXCSR_AT, &self.mxcsr.to_le_bytes());
        put(MXCSR_AT + 4, &MXCSR_BITS.to_le_bytes());
        put(LEGACY_STATE_SIZE, &[part::ALL]);
        for depth in 0..8 {
            put(STACK_AT + 16 * usize::from(depth), &self.x87.physical[self.x87.number(depth)].to_le_bytes());
        }
        for (number, [low, high]) in self.vector.iter().enumerate() {
            put(LOW_HALVES_AT + 16 * number, &low.to_le_bytes());
            put(HIGH_HALVES_AT + 16 * number, &high.to_le_bytes());
        }
        image
    }

    /// Loads an `xsave` image, resetting the parts that its header leaves out. Returns false and
    /// changes nothing if the image has reserved bits set.
    pub fn set_extended_state(&mut self, image: &[u8; EXTENDED_STATE_SIZE]) -> bool {
        self.restore_parts(image, part::ALL)
    }

    /// Resets the x87, SSE and AVX state, as on entry to a signal handler.
    pub fn reset_extended_state(&mut self) {
        (self.x87, self.vector, self.mxcsr) = (X87::default(), [[0; 2]; 16], DEFAULT_MXCSR);
    }

    pub(crate) fn restore_parts(&mut self, image: &[u8; EXTENDED_STATE_SIZE], wanted: u8) -> bool {
        let field = |at: usize| u128::from_le_bytes(std::array::from_fn(|index| image[at + index]));
        let mxcsr = if wanted & (part::SSE | part::AVX) != 0 { field(MXCSR_AT) as u32 } else { self.mxcsr };
        let header = field(LEGACY_STATE_SIZE);
        if mxcsr & !MXCSR_BITS != 0 || header > part::ALL.into() || field(LEGACY_STATE_SIZE + 16) as u64 != 0 {
            return false;
        }
        let present = header as u8 & wanted;
        self.mxcsr = mxcsr;
        if present & part::X87 != 0 {
            self.x87.set_control_word(field(0) as u16);
            self.x87.set_status_word(field(2) as u16);
            self.x87.occupied = image[4].into();
            for depth in 0..8 {
                self.x87.physical[self.x87.number(depth)] = field(STACK_AT + 16 * usize::from(depth)) << 48 >> 48;
            }
        } else if wanted & part::X87 != 0 {
            self.x87 = X87::default();
        }
        for (half, (part, at)) in [(part::SSE, LOW_HALVES_AT), (part::AVX, HIGH_HALVES_AT)].into_iter().enumerate() {
            for number in (0..16).filter(|_| wanted & part != 0) {
                self.vector[number][half] = if present & part != 0 { field(at + 16 * number) } else { 0 };
            }
        }
        true
    }
}
