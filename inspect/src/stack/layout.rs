//! How a function's frame is laid out at one of its instructions.
//!
//! Everything is measured from the *canonical frame address* (CFA): the value of `rsp` before the call that made the
//! frame. Compilers say how to find it in `.eh_frame`. For code without that, the prologue is read instead.

use std::ops::Range;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Expression, FrameDescriptionEntry, RegisterRule,
    UnwindSection,
};
use iced_x86::{Mnemonic, OpKind, Register};
use mini64_kernel::host::Bytes;
use object::{Object, ObjectSection};

use super::registers::{self, RBP, RETURN_ADDRESS, RSP};
use crate::dwarf::{self, Reader};
use crate::program::Elf;
use crate::ranges::{Ranges, span};
use crate::{Scene, code};

#[derive(Clone)]
pub struct Layout {
    pub cfa: Cfa,
    /// Where the caller's registers are, by their numbers in DWARF. The return address counts as one.
    pub saved: Vec<(u16, Saved)>,
    /// Whether this is not a function's frame but the one that the kernel builds for a signal.
    pub is_signal: bool,
}

#[derive(Clone)]
pub enum Cfa {
    Offset(u16, i64),
    Computed(Expression<Reader>),
}

#[derive(Clone)]
pub enum Saved {
    /// In memory, at this distance from the CFA.
    At(i64),
    AtComputed(Expression<Reader>),
    InRegister(u16),
}

impl Layout {
    /// Right after a call, only the return address is there.
    pub fn at_entry() -> Layout {
        Layout { cfa: Cfa::Offset(RSP, 8), saved: vec![(RETURN_ADDRESS, Saved::At(-8))], is_signal: false }
    }

    /// Whether the function has taken no stack, or has given it all back.
    pub fn is_bare(&self) -> bool {
        matches!(self.cfa, Cfa::Offset(RSP, 8))
    }

    /// After `push %rbp; mov %rsp,%rbp`.
    pub fn with_frame_pointer() -> Layout {
        let saved = vec![(RETURN_ADDRESS, Saved::At(-8)), (RBP, Saved::At(-16))];
        Layout { cfa: Cfa::Offset(RBP, 16), saved, is_signal: false }
    }

    /// When a handler returns, `rsp` points at a `ucontext_t` with all registers of the interrupted code.
    pub fn of_signal() -> Layout {
        const ORDER: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, RBP, 3, 1, 0, 2, RSP, RETURN_ADDRESS];
        let saved = ORDER.into_iter().zip((40..).step_by(8).map(Saved::At)).collect();
        Layout { cfa: Cfa::Offset(RSP, 0), saved, is_signal: true }
    }
}

/// A file's tables of call frame information.
pub struct CallFrames {
    for_exceptions: EhFrame<Reader>,
    for_debuggers: DebugFrame<Reader>,
    bases: BaseAddresses,
    /// Each function's entry, and whether it is in the table for debuggers.
    functions: Ranges<(FrameDescriptionEntry<Reader>, bool)>,
}

impl CallFrames {
    pub fn parse(elf: &Elf, file: &Bytes) -> CallFrames {
        let mut for_exceptions = EhFrame::from(dwarf::section(elf, file, ".eh_frame"));
        let mut for_debuggers = DebugFrame::from(dwarf::section(elf, file, ".debug_frame"));
        for_exceptions.set_address_size(8);
        for_debuggers.set_address_size(8);
        let address = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
        let all = entries(&for_exceptions, &bases)
            .map(|entry| (entry, false))
            .chain(entries(&for_debuggers, &bases).map(|entry| (entry, true)));
        let functions = all.map(|found| (span(found.0.initial_address(), found.0.len()), found)).collect();
        CallFrames { for_exceptions, for_debuggers, bases, functions }
    }

    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.functions.find(address).map(|(range, _)| range.clone())
    }

    fn layout(&self, address: u64) -> Option<Layout> {
        match self.functions.get(address)? {
            (entry, false) => read_layout(&self.for_exceptions, &self.bases, entry, address),
            (entry, true) => read_layout(&self.for_debuggers, &self.bases, entry, address),
        }
    }
}

fn entries<S: UnwindSection<Reader>>(
    table: &S,
    bases: &BaseAddresses,
) -> impl Iterator<Item = FrameDescriptionEntry<Reader>> {
    let mut entries = table.entries(bases);
    std::iter::from_fn(move || entries.next().ok()?).filter_map(|entry| match entry {
        CieOrFde::Fde(partial) => {
            partial.parse(S::cie_from_offset).ok().filter(|entry| entry.initial_address() != 0 && entry.len() != 0)
        }
        CieOrFde::Cie(_) => None,
    })
}

fn read_layout(
    table: &impl UnwindSection<Reader>,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Reader>,
    address: u64,
) -> Option<Layout> {
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(table, bases, &mut context, address).ok()?;
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Cfa::Offset(register.0, *offset),
        CfaRule::Expression(expression) => Cfa::Computed(expression.get(table).ok()?),
    };
    let saved = row.registers().filter(|(register, _)| register.0 <= RETURN_ADDRESS).filter_map(|(register, rule)| {
        let saved = match rule {
            RegisterRule::Offset(offset) => Saved::At(*offset),
            RegisterRule::Expression(expression) => Saved::AtComputed(expression.get(table).ok()?),
            RegisterRule::Register(other) => Saved::InRegister(other.0),
            _ => return None,
        };
        Some((register.0, saved))
    });
    Some(Layout { cfa, saved: saved.collect(), is_signal: false })
}

impl Scene<'_> {
    /// The layout before the instruction that `address` is in.
    pub(crate) fn layout(&self, address: u64) -> Option<Rc<Layout>> {
        let find = || {
            let module = self.program.module_at(address)?;
            module.file.call_frames().layout(module.linked(address)).or_else(|| self.follow_prologue(address))
        };
        self.program.layouts.borrow_mut().entry(address).or_insert_with(|| find().map(Rc::new)).clone()
    }

    /// Follows what the instructions before `address` do to the stack, as if they ran straight through.
    fn follow_prologue(&self, address: u64) -> Option<Layout> {
        let start = self.program.symbol_at(address)?.0.start;
        // How far `rsp` is below the CFA, and the same for `rbp` if it is the frame pointer.
        let (mut depth, mut frame_pointer, mut saved) = (8, None, Layout::at_entry().saved);
        let mut in_body = (depth, frame_pointer, saved.clone());
        for instruction in
            code::decode_range(self.memory, start..address).iter().filter(|each| each.next_ip() <= address)
        {
            let (first, second) = (instruction.op0_register(), instruction.op1_register());
            let immediate = || {
                matches!(instruction.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64)
                    .then(|| instruction.immediate(1) as i64)
            };
            let before = depth;
            match (instruction.mnemonic(), first, second) {
                (Mnemonic::Mov, Register::RBP, Register::RSP) => frame_pointer = Some(depth),
                (Mnemonic::Mov, Register::RSP, Register::RBP) => depth = frame_pointer?,
                (Mnemonic::Sub, Register::RSP, _) => depth += immediate().unwrap_or(0),
                (Mnemonic::Add, Register::RSP, _) => depth -= immediate().unwrap_or(0),
                (Mnemonic::Leave, ..) => depth = frame_pointer? - 8,
                // What follows a return is reached by a jump from the body.
                (Mnemonic::Ret, ..) => (depth, frame_pointer, saved) = in_body.clone(),
                _ if code::is_call(instruction) => {}
                _ => depth -= i64::from(instruction.stack_pointer_increment()),
            }
            let pushed = registers::number(first)
                .filter(|number| instruction.mnemonic() == Mnemonic::Push && registers::is_preserved(*number));
            if let Some(number) = pushed.filter(|&number| saved.iter().all(|(other, _)| *other != number)) {
                saved.push((number, Saved::At(-depth)));
            }
            saved.retain(|(number, place)| {
                *number == RETURN_ADDRESS || matches!(place, Saved::At(offset) if -offset <= depth)
            });
            frame_pointer = frame_pointer.filter(|&distance| distance <= depth);
            if depth > before || instruction.is_jcc_short_or_near() || code::is_call(instruction) {
                in_body = (depth, frame_pointer, saved.clone());
            }
        }
        Some(Layout {
            cfa: frame_pointer.map_or(Cfa::Offset(RSP, depth), |distance| Cfa::Offset(RBP, distance)),
            saved,
            is_signal: false,
        })
    }
}
