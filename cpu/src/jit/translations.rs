//! What the JIT knows about the code of one address space: how it runs, and where it is compiled.

use std::cell::Cell;
use std::collections::BinaryHeap;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::region::Floats;
use super::sites::Habit;
use crate::interpreter::{BlockCache, BlockId};

pub const JUMP_TABLE_SIZE: usize = 1 << 15;
const MAX_TARGETS: usize = 512;

/// The host address of a region's function.
pub type Code = u64;

/// What is known of one block.
#[derive(Clone, Default)]
pub struct Profile {
    /// The region that starts here, or zero.
    pub code: Code,
    /// That region's number of instructions.
    pub size: u16,
    /// The number of that region's first site.
    pub first_site: u32,
    /// How often a region has been grown from here.
    pub versions: u8,
    /// Whether the present one has checks that keep missing.
    pub has_bad_habits: bool,
    /// The most that a region from here may still expect.
    pub floats: Floats,
    /// Whether the host could not compile the region that starts here.
    pub has_failed: bool,
    /// How many regions that contain the block are being compiled.
    pub jobs: u16,
    /// Whether any region contains it.
    pub is_covered: bool,
}

/// Compiled code looks up computed targets in a table of these.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
pub struct JumpEntry {
    pub address: u64,
    pub code: Code,
}

impl JumpEntry {
    /// No branch gets as far as looking for this address, which is not canonical.
    const VACANT: JumpEntry = JumpEntry { address: super::PAUSED, code: 0 };

    /// Targets are seldom closer together than this.
    pub const ALIGNMENT: u64 = 16;
}

pub struct Translations {
    /// The identity of the block cache whose ids these are.
    owner: Weak<()>,
    profiles: FxHashMap<BlockId, Profile>,
    /// Where each block's indirect jump or call went, and about how often.
    targets: FxHashMap<BlockId, Vec<(u64, u32)>>,
    /// The entries of the regions that contain each block.
    dependents: FxHashMap<BlockId, Vec<BlockId>>,
    /// Blocks that are hot enough to compile, each with its heat at some time.
    pub candidates: BinaryHeap<(u32, BlockId)>,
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
            profiles: FxHashMap::default(),
            targets: FxHashMap::default(),
            dependents: FxHashMap::default(),
            candidates: BinaryHeap::new(),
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
        self.profiles.entry(id).or_default()
    }

    pub fn note_target(&mut self, jump: BlockId, target: u64, times: u32) {
        let targets = self.targets.entry(jump).or_default();
        match targets.binary_search_by_key(&target, |&(known, _)| known) {
            Ok(index) => targets[index].1 = targets[index].1.saturating_add(times),
            Err(index) if targets.len() < MAX_TARGETS => targets.insert(index, (target, times)),
            Err(_) => {}
        }
    }

    pub fn targets(&self, jump: BlockId) -> &[(u64, u32)] {
        self.targets.get(&jump).map_or(&[], Vec::as_slice)
    }

    /// Notes that the region at `entry` contains `block`.
    pub fn cover(&mut self, block: BlockId, entry: BlockId) {
        self.profile(block).is_covered = true;
        self.dependents.entry(block).or_default().push(entry);
    }

    pub fn link_address(&mut self, target: u64) -> u64 {
        let code = self.compiled.get(&target).copied().unwrap_or(self.unlinked);
        self.links.entry(target).or_insert_with(|| Rc::new(Cell::new(code))).as_ptr().expose_provenance() as u64
    }

    pub fn jump_table_address(&mut self) -> u64 {
        if self.jump_table.is_empty() {
            // Zeros cost nothing until they are touched, and only address zero could mistake them for its entry.
            self.jump_table = bytemuck::zeroed_slice_box(JUMP_TABLE_SIZE);
            self.set_jump_entry(0, 0);
        }
        self.jump_table.as_ptr().expose_provenance() as u64
    }

    /// The region that starts with block `id`, which is at `address`. Computed branches will find it too.
    #[inline(always)]
    pub fn code_at(&mut self, address: u64, id: BlockId) -> Code {
        if self.jump_entry(address).get().address != address {
            let code = self.profile(id).code;
            self.set_jump_entry(address, code);
        }
        self.jump_entry(address).get().code
    }

    fn jump_entry(&self, address: u64) -> &Cell<JumpEntry> {
        &self.jump_table[(address / JumpEntry::ALIGNMENT) as usize % JUMP_TABLE_SIZE]
    }

    /// Lets computed branches to `address` find `code`, or with zero, stops them.
    fn set_jump_entry(&self, address: u64, code: Code) {
        let entry = if code == 0 { JumpEntry::VACANT } else { JumpEntry { address, code } };
        self.jump_entry(address).set(entry);
    }

    /// Makes `code` the way to run a block, or with zero, the interpreter.
    pub fn set_code(&mut self, entry: BlockId, code: Code, blocks: &BlockCache) {
        let address = blocks[entry].start();
        self.profile(entry).code = code;
        blocks[entry].divert(code != 0);
        let linked = if code == 0 { self.unlinked } else { code };
        self.compiled.insert(address, linked);
        self.links.get(&address).into_iter().for_each(|link| link.set(linked));
        self.set_jump_entry(address, code);
    }

    /// Withdraws the regions that contain a block whose code has changed.
    pub fn invalidate(&mut self, block: BlockId, blocks: &BlockCache) {
        for entry in self.dependents.remove(&block).unwrap_or_default() {
            if self.profile(entry).code != 0 {
                self.set_code(entry, 0, blocks);
            }
        }
    }

    /// Gives all blocks back to the interpreter, before this is dropped.
    pub fn abandon(&self, blocks: &BlockCache) {
        self.profiles.keys().for_each(|&id| blocks[id].divert(false));
    }
}
