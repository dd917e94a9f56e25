//! Names, which in ELF are bytes: hashing them once, and showing them safely.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};

/// Bytes with their hash, so that looking them up again costs no more hashing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name<'a> {
    hash: u64,
    pub bytes: &'a [u8],
}

impl<'a> Name<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { hash: foldhash::fast::FixedState::default().hash_one(bytes), bytes }
    }

    /// The name under which a symbol is looked up. `name@@VERSION` is the default version of `name`.
    pub fn of_symbol(bytes: &'a [u8]) -> Self {
        match memchr::memchr(b'@', bytes) {
            Some(at) if bytes[at..].starts_with(b"@@") => Self::new(&bytes[..at]),
            _ => Self::new(bytes),
        }
    }
}

impl Hash for Name<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A map that uses the hash that a [`Name`] already has.
pub type NameMap<'a, Value> = HashMap<Name<'a>, Value, BuildHasherDefault<AlreadyHashed>>;

#[derive(Default)]
pub struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= Name::new(bytes).hash;
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

/// The string that starts `offset` bytes into a table of zero-terminated strings.
pub fn string_at(table: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = table.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// Text that a terminal shows rather than obeys.
pub fn printable(bytes: &[u8]) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    String::from_utf8_lossy(bytes).chars().map(show).collect()
}

/// A symbol's name as its programmer wrote it.
pub fn demangled(symbol: &[u8]) -> String {
    let rust = || Some(format!("{:#}", rustc_demangle::try_demangle(str::from_utf8(symbol).ok()?).ok()?));
    // Without the check, a C function called `f` would be read as the type `float`.
    let cpp = || symbol.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok())?;
    printable(rust().or_else(cpp).as_ref().map_or(symbol, String::as_bytes))
}
