//! `rflags`.

#[derive(Clone, Debug, Default)]
pub(crate) struct Flags(u64);

impl Flags {
    pub fn bits(&self) -> u64 {
        self.0 | 0x202
    }

    pub fn set_bits(&mut self, bits: u64) {
        self.0 = bits;
    }
}
