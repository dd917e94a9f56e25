//! Repeatable damage, for tests that have no fuzzer.

/// A generator of numbers that follow from its seed.
pub struct Random(u64);

impl Random {
    /// Any seed will do.
    pub fn new(seed: u64) -> Random {
        Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    /// The next one.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % limit
    }

    /// Changes one place in `bytes`, of which there must be some.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        let extremes = [0, 1, 8, 0x7fff_ffff, 0xffff_ffff, 1 << 46, 1 << 63, u64::MAX - 7, u64::MAX];
        match self.below(20) {
            0 => bytes.truncate(at + 1),
            1..6 => bytes[at] ^= 1 << self.below(8),
            // ELF's fields are aligned, and most hold small numbers.
            6..14 => bytes[at & !1] = self.below(48) as u8,
            _ => {
                let extreme = extremes[self.below(extremes.len())].to_le_bytes();
                bytes[at & !7..].iter_mut().zip(extreme).for_each(|(old, new)| *old = new);
            }
        }
    }
}
