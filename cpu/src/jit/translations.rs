//! What the JIT knows about the code of one address space: how it runs, and where it is compiled.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::sites::Habit;
use crate::interpreter::{BlockCache, BlockId};
use crate::ops::{Bits, Int, Width};

pub const JUMP_TABLE_SIZE: usize = 4096;
const MAX_TARGETS: usize = 512;

/// The host address of a region's function.
pub type Code = u64;

/// What has been seen of one block. The interpreter reads this for each block that it runs, so it is small.
#[derive(Clone, Default)]
pub struct Profile {
    /// The region that starts here, or zero.
    pub code: Code,
    /// That region's number of instructions.
    pub size: u16,
    /// The number of that region's first site.
    pub first_site: u32,
    /// How much would be gained by compiling a region that starts here.
    pub heat: u32,
    /// How often the block fell through, and how often it branched.
    pub exits: [u32; 2],
    pub is_candidate: bool,
    /// Whether the host could not compile the region that starts here.
    pub has_failed: bool,
    /// Whether the block's bytes are no longer what was decoded.
    pub has_changed: bool,
    /// How many regions that contain the block are being compiled.
    pub jobs: u16,
    /// Whether any region contains it.
    pub is_covered: bool,
}

/// Compiled code looks up computed targets in a table of these.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct JumpEntry {
    pub address: u64,
    pub code: Code,
}

impl JumpEntry {
    /// No branch gets as far as looking for this address, which is not canonical.
    const VACANT: JumpEntry = JumpEntry { address: super::PAUSED, code: 0 };

    /// Functions are mostly aligned to 16 bytes.
    pub fn hash<B: Bits>(address: Int<B>) -> Int<B> {
        (address >> 4) ^ address
    }
}

pub struct Translations {
    /// The identity of the block cache whose ids these are.
    owner: Weak<()>,
    profiles: Vec<Profile>,
    /// Where each block's indirect jump went.
    targets: FxHashMap<BlockId, Vec<u64>>,
    /// The entries of the regions that contain each block.
    dependents: FxHashMap<BlockId, Vec<BlockId>>,
    /// Blocks that are hot enough to compile.
    pub candidates: Vec<BlockId>,
    /// Memory accesses that a slot of their own does not serve, by instruction address.
    pub habits: FxHashMap<u64, Habit>,
    /// The words through which compiled code calls and jumps to fixed addresses. They never move.
    links: FxHashMap<u64, Rc<Cell<Code>>>,
    /// What a link points to while there is no region.
    pub unlinked: Code,
    compiled: FxHashMap<u64, Code>,
    jump_table: Box<[Cell<JumpEntry>]>,
}

impl Translations {
    pub fn new(blocks: &BlockCache) -> Self {
        Self {
            owner: Rc::downgrade(&blocks.identity),
            profiles: Vec::new(),
            targets: FxHashMap::default(),
            dependents: FxHashMap::default(),
            candidates: Vec::new(),
            habits: FxHashMap::default(),
            links: FxHashMap::default(),
            unlinked: 0,
            compiled: FxHashMap::default(),
            jump_table: Box::default(),
        }
    }

    pub fn owner(&self) -> &Weak<()> {
        &self.owner
    }

    pub fn belongs_to(&self, blocks: &BlockCache) -> bool {
        self.owner.as_ptr() == Rc::as_ptr(&blocks.identity)
    }

    #[inline(always)]
    pub fn profile(&mut self, id: BlockId) -> &mut Profile {
        if id.0 as usize >= self.profiles.len() {
            self.add_profiles(id);
        }
        &mut self.profiles[id.0 as usize]
    }

    #[cold]
    fn add_profiles(&mut self, id: BlockId) {
        self.profiles.resize_with(id.0 as usize + 64, Profile::default);
    }

    pub fn note_target(&mut self, jump: BlockId, target: u64) {
        let targets = self.targets.entry(jump).or_default();
        if targets.len() < MAX_TARGETS && !targets.contains(&target) {
            targets.push(target);
        }
    }

    pub fn targets(&self, jump: BlockId) -> &[u64] {
        self.targets.get(&jump).map_or(&[], Vec::as_slice)
    }

    /// Notes that the region at `entry` contains `block`.
    pub fn cover(&mut self, block: BlockId, entry: BlockId) {
        self.profile(block).is_covered = true;
        self.dependents.entry(block).or_default().push(entry);
    }

    /// Guesses how often a jump goes to each of its targets, from how often those have run.
    pub fn shares_of(&mut self, targets: impl Iterator<Item = u64>, blocks: &BlockCache) -> Vec<f32> {
        let mut runs =
            |target| blocks.get(target).map_or([0; 2], |id| self.profile(id).exits).map(|count| count as f32);
        let counts: Vec<f32> = targets.map(|target| runs(target).iter().sum::<f32>() + 1.0).collect();
        let total: f32 = counts.iter().sum();
        counts.into_iter().map(|count| count / total).collect()
    }

    pub fn link_address(&mut self, target: u64) -> u64 {
        let code = self.compiled.get(&target).copied().unwrap_or(self.unlinked);
        self.links.entry(target).or_insert_with(|| Rc::new(Cell::new(code))).as_ptr().expose_provenance() as u64
    }

    pub fn jump_table_address(&mut self) -> u64 {
        if self.jump_table.is_empty() {
            self.jump_table = vec![Cell::new(JumpEntry::VACANT); JUMP_TABLE_SIZE].into();
        }
        self.jump_table.as_ptr().expose_provenance() as u64
    }

    /// Lets computed branches to `address` find `code`, or with zero, stops them.
    pub fn set_jump_entry(&self, address: u64, code: Code) {
        let hash = JumpEntry::hash(Int { bits: address, width: Width::Qword }).bits;
        let entry = if code == 0 { JumpEntry::VACANT } else { JumpEntry { address, code } };
        self.jump_table[hash as usize % JUMP_TABLE_SIZE].set(entry);
    }

    /// Makes `code` the way to run the block at `address`, or with zero, the interpreter.
    pub fn set_code(&mut self, entry: BlockId, address: u64, code: Code) {
        self.profile(entry).code = code;
        let linked = if code == 0 { self.unlinked } else { code };
        self.compiled.insert(address, linked);
        self.links.get(&address).into_iter().for_each(|link| link.set(linked));
        self.set_jump_entry(address, code);
    }

    /// Withdraws the regions that contain a block whose code has changed.
    pub fn invalidate(&mut self, block: BlockId, blocks: &BlockCache) {
        self.profile(block).has_changed = true;
        for entry in self.dependents.remove(&block).unwrap_or_default() {
            if self.profile(entry).code != 0 {
                self.set_code(entry, blocks[entry].start, 0);
            }
        }
    }
}
