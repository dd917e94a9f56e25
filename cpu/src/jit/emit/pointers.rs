//! Checks that outlast a merge.
//!
//! A register that has passed a check on most ways into a merge need not be checked after it. The other edges make that
//! same check instead, and only if the code after the merge turns out to rely on it.

use cranelift_codegen::ir::Value;

use super::Emitter;
use super::state::Path;
use super::symbol::Term;
use crate::Register;
use crate::jit::cell::{Cell, RegisterSet};

/// The least share of a merge's runs that must bring a check along.
const LEAST_SHARE: f32 = 0.7;

/// Says that a register, less `distance`, is a base that passes the check with this index.
#[derive(Clone, Copy, PartialEq)]
pub struct Pointer {
    pub register: Register,
    pub distance: i64,
    pub site: usize,
}

impl<'a> Emitter<'a> {
    /// What a path knows of a register. If it has that from the merge where it began, this also gives what was known there.
    fn pointer_in(&self, path: &Path, register: Register) -> Option<(Pointer, Option<Pointer>)> {
        let Some(Term { value, offset }) = path.term_in(register) else {
            let inherited = self.heads[path.head?].pointers.iter().find(|known| known.register == register)?;
            return Some((*inherited, Some(*inherited)));
        };
        let here = |distance: i64, site| Pointer { register, distance: distance.wrapping_add(offset as i64), site };
        match path.pointers.iter().find(|known| Some(known.0) == value) {
            Some(&(_, inherited)) if self.slot_checked_for(path, value?).is_none_or(|site| site == inherited.site) => {
                Some((here(inherited.distance, inherited.site), Some(inherited)))
            }
            _ => Some((here(0, self.slot_checked_for(path, value?)?), None)),
        }
    }

    /// The pointers that most of these weighted paths into a merge agree on, in registers that are not `excluded`.
    pub fn common_pointers(&self, paths: &[(&Path, f32)], excluded: RegisterSet) -> Vec<Pointer> {
        let total: f32 = paths.iter().map(|(_, weight)| weight).sum();
        let Some((hottest, _)) = paths.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { return Vec::new() };
        let mut common: Vec<Pointer> = Vec::new();
        let registers = Register::GENERAL.into_iter().chain([Register::FsBase]);
        for register in registers.filter(|&register| excluded & Cell::Register(register).bit() == 0) {
            let Some((pointer, _)) = self.pointer_in(hottest, register) else { continue };
            let agrees = |path| self.pointer_in(path, register).is_some_and(|(own, _)| own == pointer);
            let agreeing: f32 = paths.iter().filter(|(path, _)| agrees(path)).map(|(_, weight)| weight).sum();
            // A slot holds one range, so it can vouch for only one register.
            if agreeing >= LEAST_SHARE * total && common.iter().all(|other| other.site != pointer.site) {
                common.push(pointer);
            }
        }
        common
    }

    /// Called when the path first reads a register.
    pub fn inherit_pointer(&mut self, cell: Cell, value: Value) {
        let pointers = self.path.head.iter().flat_map(|&head| &self.heads[head].pointers);
        self.path
            .pointers
            .extend(pointers.filter(|known| Cell::Register(known.register) == cell).map(|&known| (value, known)));
    }

    /// Has the edges into the merge where the path began make sure of one of its pointers.
    pub fn rely_on(&mut self, pointer: Pointer) {
        let head = self.path.head.expect("pointers are inherited from a merge");
        if !self.heads[head].relied_on.contains(&pointer) {
            self.heads[head].relied_on.push(pointer);
        }
    }

    /// Ends an edge into a merge that relies on a pointer.
    pub fn provide_pointer(&mut self, wanted: Pointer) {
        match self.pointer_in(&self.path, wanted.register) {
            Some((own, inherited)) if own == wanted => inherited.into_iter().for_each(|pointer| self.rely_on(pointer)),
            _ => {
                let base = self.int(Cell::Register(wanted.register)) - wanted.distance as u64;
                self.check(base, self.first_site + wanted.site);
            }
        }
    }
}
