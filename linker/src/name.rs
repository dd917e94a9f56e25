//! Names, which in ELF are bytes: hashing them once, and showing them safely.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Bytes with their hash, so that looking them up again costs no more hashing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name<'a> {
    pub hash: u32,
    pub bytes: &'a [u8],
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        hasher.write(bytes);
        let hash = hasher.finish();
        Self { hash: (hash ^ hash >> 32) as u32, bytes }
    }

    /// A symbol's name, from the start of `text` to a zero or the end, and whether it has a version.
    #[inline]
    pub fn of_symbol(text: &'a [u8]) -> (Self, bool) {
        let (plain, rest) = text.split_at(memchr::memchr2(0, b'@', text).unwrap_or(text.len()));
        if !rest.starts_with(b"@") {
            return (Self::new(plain), false);
        }
        let bytes = until_zero(text);
        let version = split_version(bytes).1.unwrap_or_default();
        (Self { hash: Self::new(plain).hash_with(version), bytes }, true)
    }

    /// The hash of this name with a version after it.
    pub fn hash_with(self, version: &[u8]) -> u32 {
        self.hash ^ Name::new(version).hash.rotate_left(16)
    }

    /// Whether `other` names the same symbol. `name@VERSION` and `name@@VERSION` do.
    #[inline]
    pub fn means(self, other: &[u8]) -> bool {
        self.bytes == other || split_version(self.bytes) == split_version(other)
    }
}

/// For `name@@VERSION`, the plain name of which it is the default version.
pub fn default_for(symbol: &[u8]) -> Option<&[u8]> {
    let (name, suffix) = symbol.split_at(memchr::memchr(b'@', symbol)?);
    suffix.starts_with(b"@@").then_some(name)
}

/// Splits `name@VERSION` or `name@@VERSION` into the name and the version.
pub fn split_version(symbol: &[u8]) -> (&[u8], Option<&[u8]>) {
    let Some(at) = memchr::memchr(b'@', symbol) else { return (symbol, None) };
    let version = &symbol[at + 1..];
    (&symbol[..at], Some(version.strip_prefix(b"@").unwrap_or(version)))
}

/// Finds a name's position in a list that is kept elsewhere. An entry is eight bytes, so many fit in the cache.
#[derive(Default)]
pub struct NameIndex(HashTable<(u32, u32)>);

impl NameIndex {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(HashTable::with_capacity(capacity))
    }

    /// The table uses both ends of a 64-bit hash.
    fn widen(hash: u32) -> u64 {
        u64::from(hash) * 0x1_0000_0001
    }

    #[inline]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        self.0.find(Self::widen(hash), |entry| entry.0 == hash && is_it(entry.1)).map(|&(_, position)| position)
    }

    /// The position of a name. If it has none yet, it gets `next`.
    #[inline]
    pub fn find_or_add(&mut self, hash: u32, next: u32, is_it: impl Fn(u32) -> bool) -> u32 {
        match self.0.entry(Self::widen(hash), |entry| entry.0 == hash && is_it(entry.1), |entry| Self::widen(entry.0)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => entry.insert((hash, next)).get().1,
        }
    }
}

/// The string that starts `offset` bytes into a table of zero-terminated strings.
pub fn string_at(table: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = table.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// The text before the first zero, if there is one.
pub fn until_zero(text: &[u8]) -> &[u8] {
    string_at(text, 0).unwrap_or(text)
}

/// Text that a terminal shows rather than obeys.
pub fn printable(bytes: &[u8]) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    String::from_utf8_lossy(bytes).chars().map(show).collect()
}

/// A symbol's name as its programmer wrote it.
pub fn demangled(symbol: &[u8]) -> String {
    let (symbol, version) = symbol.split_at(split_version(symbol).0.len());
    let rust = || Some(format!("{:#}", rustc_demangle::try_demangle(str::from_utf8(symbol).ok()?).ok()?));
    // Without the check, a C function called `f` would be read as the type `float`.
    let cpp = || symbol.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok())?;
    printable(rust().or_else(cpp).as_ref().map_or(symbol, String::as_bytes)) + &printable(version)
}

/// The demangled name without parameters: `f` for `f(int)`.
pub fn without_parameters(demangled: &str) -> &str {
    demangled.split('(').next().unwrap_or(demangled)
}

/// Builds a table of zero-terminated strings, which starts with the empty one.
pub struct StringTable(pub Vec<u8>);

impl Default for StringTable {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl StringTable {
    /// Returns where the string is.
    pub fn add(&mut self, string: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(string);
        self.0.push(0);
        offset
    }
}
