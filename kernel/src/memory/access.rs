//! Copying arguments out of the guest and results into it. A bad pointer is `EFAULT`.
//!
//! Most of Linux's structures are sequences of little-endian 64-bit words on x86-64, and are handled as such.

use mini64_cpu::{Access, AddressSpace, MemoryFault, PAGE_SIZE};
use mini64_loader::STACK_SIZE;

use crate::Errno;
use crate::errno::{Result, require};
use crate::fs::PATH_MAX;
use crate::kernel::Kernel;

impl From<MemoryFault> for Errno {
    fn from(_: MemoryFault) -> Errno {
        Errno::EFAULT
    }
}

/// Two 32-bit fields as the word that they fill.
pub(crate) fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

pub(crate) fn as_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Reads strings out of a guest's memory.
pub(crate) struct Reader<'a> {
    space: &'a AddressSpace,
    read: fn(&AddressSpace, u64, &mut [u8]) -> std::result::Result<(), MemoryFault>,
}

impl<'a> Reader<'a> {
    fn for_guest(space: &'a AddressSpace) -> Reader<'a> {
        Reader { space, read: AddressSpace::load }
    }

    /// Its reads are no part of the run, so a clone need not repeat them.
    pub fn for_tracer(space: &'a AddressSpace) -> Reader<'a> {
        Reader { space, read: AddressSpace::read }
    }

    fn word(&self, address: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        (self.read)(self.space, address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// The bytes before the next zero, or the first `limit` of them.
    pub fn string(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        const STEP: u64 = PAGE_SIZE / 16;
        let mut string = Vec::new();
        while string.len() < limit {
            // An aligned step never reaches into the next page, which need not be there.
            let (start, at) = (string.len(), address.wrapping_add(string.len() as u64));
            string.resize(limit.min(start + (STEP - at % STEP) as usize), 0);
            (self.read)(self.space, at, &mut string[start..])?;
            if let Some(length) = string[start..].iter().position(|&byte| byte == 0) {
                string.truncate(start + length);
                break;
            }
        }
        Ok(string)
    }

    /// The strings of a list such as `argv`, which ends with a null pointer. A null list is empty.
    pub fn strings(&self, list: u64) -> Result<Vec<Vec<u8>>> {
        const LONGEST: usize = 32 * PAGE_SIZE as usize;
        let (mut strings, mut size) = (Vec::new(), 0);
        while list != 0
            && let address @ 1.. = self.word(list.wrapping_add(8 * strings.len() as u64))?
        {
            let string = self.string(address, LONGEST)?;
            size += string.len() as u64 + 9;
            require(string.len() < LONGEST && size <= STACK_SIZE / 4, Errno::E2BIG)?;
            strings.push(string);
        }
        Ok(strings)
    }
}

impl Kernel {
    pub fn load_bytes<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory().space.load(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn load_words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.memory().space.load(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    /// Loads through a pointer that may be null.
    pub fn load_optional<const N: usize>(&self, address: u64) -> Result<Option<[u64; N]>> {
        (address != 0).then(|| self.load_words(address)).transpose()
    }

    pub fn load_string(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        Reader::for_guest(&self.memory().space).string(address, limit)
    }

    pub fn load_strings(&self, list: u64) -> Result<Vec<Vec<u8>>> {
        Reader::for_guest(&self.memory().space).strings(list)
    }

    pub fn load_vector(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory().space.load(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn load_int(&self, address: u64) -> Result<i32> {
        self.load_bytes(address).map(i32::from_le_bytes)
    }

    pub fn load_path(&self, address: u64) -> Result<Vec<u8>> {
        Some(self.load_string(address, PATH_MAX)?).filter(|path| path.len() < PATH_MAX).ok_or(Errno::ENAMETOOLONG)
    }

    pub fn store_bytes(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.memory_mut().space.write(address, bytes)?)
    }

    pub fn store_words(&mut self, address: u64, words: &[u64]) -> Result<()> {
        self.store_bytes(address, &as_bytes(words))
    }

    /// Stores through a pointer that may be null.
    pub fn store_optional(&mut self, address: u64, words: &[u64]) -> Result<()> {
        if address == 0 { Ok(()) } else { self.store_words(address, words) }
    }

    /// How many of the `length` bytes at `address` come before the first that does not permit `access`.
    pub fn accessible(&self, address: u64, length: u64, access: Access) -> u64 {
        self.memory().space.check(address, length, access).err().map_or(length, |fault| fault.address - address)
    }
}
