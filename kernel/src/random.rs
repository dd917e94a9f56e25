//! Random bytes: fixed where they only seed a hash table, and unpredictable where they may be a secret.

use sha2::{Digest, Sha256};

use crate::Config;
use crate::errno::Result;
use crate::host::{HostLink, Request};

/// SHA-256 of a key and a counter, which nobody can predict without the key.
#[derive(Clone)]
struct Generator {
    key: [u8; 32],
    counter: u64,
}

impl Generator {
    fn new(seed: &str) -> Generator {
        Generator { key: Sha256::digest(seed).into(), counter: 0 }
    }

    fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(32) {
            let block = Sha256::new().chain_update(self.key).chain_update(self.counter.to_le_bytes()).finalize();
            chunk.copy_from_slice(&block[..chunk.len()]);
            self.counter += 1;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Randomness {
    /// There is none for a guest on the network, where others could exploit even the seed of a hash table.
    fixed: Option<Generator>,
    /// The hexadecimal digits that the user pinned, or that were drawn from the host.
    entropy: Option<String>,
    /// Made on first use.
    secret: Option<Generator>,
}

impl Randomness {
    pub fn new(config: &Config) -> Randomness {
        let chosen = config.entropy.as_deref().or(config.is_pinned().then_some("0"));
        let fixed = (!config.has_network()).then_some(Generator { key: [0; 32], counter: 0 });
        Randomness { fixed, entropy: chosen.map(str::to_ascii_lowercase), secret: None }
    }

    /// Bytes that seed a hash table or an allocator. They are the same in every run, if that is safe.
    pub fn fill_seed(&mut self, host: &mut HostLink, bytes: &mut [u8]) -> Result<()> {
        let Some(fixed) = &mut self.fixed else { return self.fill_secret(host, bytes) };
        fixed.fill(bytes);
        Ok(())
    }

    pub fn fill_secret(&mut self, host: &mut HostLink, bytes: &mut [u8]) -> Result<()> {
        let entropy = match &self.entropy {
            Some(entropy) => entropy,
            None => {
                self.entropy.insert(host.bytes(Request::Entropy)?.iter().map(|byte| format!("{byte:02x}")).collect())
            }
        };
        self.secret.get_or_insert_with(|| Generator::new(entropy)).fill(bytes);
        Ok(())
    }

    /// What to pin in order to repeat this run, if the guest has drawn on it.
    pub fn used_entropy(&self) -> Option<&str> {
        self.secret.as_ref().and(self.entropy.as_deref())
    }
}
