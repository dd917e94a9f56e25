//! Seeded operands that favour the edges.

/// SplitMix64. The recorded results depend on this exact sequence.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.bits() % limit
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn integer(&mut self) -> u64 {
        let near = self.below(5).wrapping_sub(2);
        match self.below(8) {
            0 => near,
            1 => self.below(70),
            2 => (1u64 << self.pick(&[7, 8, 15, 16, 31, 32, 63])).wrapping_add(near),
            3 => (1u64 << self.below(64)).wrapping_neg().wrapping_add(near),
            4 => self.bits() >> self.below(64),
            _ => self.bits(),
        }
    }

    /// A float with `exponent_bits` and `fraction_bits`, the leading one left out.
    fn float(&mut self, exponent_bits: u64, fraction_bits: u64) -> u128 {
        let (top, bias) = ((1 << exponent_bits) - 1, (1 << (exponent_bits - 1)) - 1);
        let exponent: u64 = match self.below(16) {
            0 | 1 => 0,
            2 => top,
            3 => self.pick(&[1, 2, top - 1, top - 2]),
            4 => self.below(top),
            5 => self.pick(&[bias / 2, bias / 2 + 1, bias + bias / 2, bias + bias / 2 + 1]),
            6 => bias + self.pick(&[14, 15, 16, 23, 30, 31, 32, 52, 59, 62, 63, 64, 127, 128, 1023, 1024]),
            7 => bias.wrapping_sub(self.pick(&[14, 15, 24, 25, 126, 127, 149, 150, 1022, 1023, 1074, 1075])),
            8 => (bias + self.below(140)).wrapping_sub(70),
            _ => bias + self.below(8) - 3,
        };
        let fraction = match self.below(8) {
            0 | 1 => 0,
            2 => u64::MAX << self.below(4),
            3 => 1 << self.below(fraction_bits),
            4 => self.bits() << self.below(fraction_bits),
            _ => self.bits(),
        };
        let sign_and_exponent = self.below(2) << exponent_bits | exponent & top;
        u128::from(sign_and_exponent) << fraction_bits | u128::from(fraction & ((1 << fraction_bits) - 1))
    }

    /// An 80-bit float. A few have an integer bit that contradicts their exponent.
    pub fn extended(&mut self) -> u128 {
        let packed = self.float(15, 63);
        let integer_bit = (packed >> 63 & 0x7fff != 0) != self.one_in(40);
        packed >> 63 << 64 | u128::from(integer_bit) << 63 | packed & (u128::MAX >> 65)
    }

    /// 128 bits in one of eight styles. Operands of the same style often have equal lanes.
    pub fn vector(&mut self, style: u64) -> u128 {
        let lane_bits = [32, 64, 16, 8, 16, 32, 64, 128][style as usize];
        (0..128 / lane_bits).fold(0, |vector, lane| {
            let value = match style {
                0 => self.float(8, 23),
                1 => self.float(11, 52),
                2 => self.float(5, 10),
                7 => self.extended(),
                _ if self.one_in(3) => u128::from(self.pick(&[0, 1, 0x41, 0x7f, 0x80u8])) << (lane_bits - 8),
                _ => self.integer().into(),
            };
            vector | (value & u128::MAX >> (128 - lane_bits)) << (lane * lane_bits)
        })
    }
}
