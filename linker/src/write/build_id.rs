//! The note that identifies a build: a hash of the hashes of the file's parts, taken while the note holds zeros.

use object::elf;
use twox_hash::XxHash3_128;

use crate::options::{BuildId, Options};

pub type PartHash = [u8; 16];

pub fn hash_part(options: &Options, offset: u64, bytes: &[u8]) -> PartHash {
    let is_hashed = matches!(options.build_id, Some(BuildId::Hash128 | BuildId::Hash160));
    if is_hashed { (XxHash3_128::oneshot(bytes) ^ u128::from(offset)).to_le_bytes() } else { PartHash::default() }
}

/// The note with zeros where a hash will go.
pub fn note(id: &BuildId) -> Vec<u8> {
    note_with(id, &[0; 20])
}

pub fn final_note(id: &BuildId, parts: &[PartHash]) -> Vec<u8> {
    let hash = [0, 1].map(|seed| XxHash3_128::oneshot_with_seed(seed, parts.as_flattened()).to_le_bytes());
    note_with(id, hash.as_flattened())
}

fn note_with(id: &BuildId, hash: &[u8]) -> Vec<u8> {
    const OWNER: &[u8] = b"GNU\0";
    let id = match id {
        BuildId::Hash128 => &hash[..16],
        BuildId::Hash160 => &hash[..20],
        BuildId::Fixed(bytes) => bytes,
    };
    let header = [OWNER.len() as u32, id.len() as u32, elf::NT_GNU_BUILD_ID.0].map(u32::to_le_bytes);
    let mut note = [header.as_flattened(), OWNER, id].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    note
}
