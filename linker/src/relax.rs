//! Relaxation: replacing cautious instructions with direct ones of the same length.
//!
//! A compiler allows for a symbol being in some shared library, so it loads addresses from the global offset table
//! and calls `__tls_get_addr` to find thread-local variables. The linker often knows better. Some of this is required:
//! glibc's `libc.a` has no `__tls_get_addr`, and a static position-independent executable runs start-up code before
//! its table has been filled in.

use std::slice;

use object::{LittleEndian as LE, elf};

use crate::diagnose::Trouble;
use crate::input::Rela;
use crate::input::section::{SHF_LARGE, Section};
use crate::program::Program;
use crate::relocate::{Base, Fixup, Formula, Hole, Target};
use crate::tables::SlotKind;

/// Improves `fixup` if it can. It may use up one of the relocations that follow.
#[inline]
pub fn relax(
    fixup: &mut Fixup,
    section: &Section,
    following: &mut slice::Iter<Rela>,
    program: &Program,
) -> Result<(), Trouble> {
    let code = section.data;
    match fixup.kind {
        elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX if program.options.relax => {
            got_load(fixup, code, program)
        }
        // Only an executable's thread-local variables are known to lie next to the thread pointer.
        _ if program.options.is_shared() => {}
        elf::R_X86_64_GOTTPOFF if !fixup.symbol.is_preemptible => initial_exec(fixup, code),
        elf::R_X86_64_TLSGD => general_dynamic(fixup, code, following)?,
        elf::R_X86_64_TLSLD => {
            tls_get_addr_call(fixup, code, following, &LOCAL_DYNAMIC)?;
            (fixup.formula, fixup.hole) = (Formula(Target::Nothing, Base::Zero), Hole::Either(0));
        }
        // Code adds these to the base that has just become the thread pointer.
        elf::R_X86_64_DTPOFF32 | elf::R_X86_64_DTPOFF64 if section.is_code() => fixup.formula = FROM_THREAD_POINTER,
        elf::R_X86_64_GOTPC32_TLSDESC | elf::R_X86_64_TLSDESC_CALL => descriptor(fixup, code)?,
        _ => {}
    }
    Ok(())
}

const FROM_THREAD_POINTER: Formula = Formula(Target::Symbol, Base::ThreadPointer);
/// For a variable of a shared library: the dynamic linker puts its distance from the thread pointer into a slot.
const THROUGH_SLOT: Formula = Formula(Target::Slot(SlotKind::ThreadOffset), Base::Place);

/// The hole is the last four bytes of its instruction, and the processor counts distances from the end.
const TO_END_OF_INSTRUCTION: i64 = 4;

fn got_load(fixup: &mut Fixup, code: &[u8], program: &Program) {
    // A fixed address or a large section may be out of reach of a 32-bit distance.
    let symbol = fixup.symbol;
    let is_far = !symbol.place.moves() || (program.has_large_sections && program.lies_in(symbol, SHF_LARGE));
    if is_far || symbol.is_preemptible {
        return;
    }
    let direct: &[u8] = match code[..fixup.offset] {
        _ if fixup.addend != -TO_END_OF_INSTRUCTION => return,
        [.., 0x8b, _] => &[0x8d],          // mov slot(%rip), %reg  ->  lea symbol(%rip), %reg
        [.., 0xff, 0x15] => &[0x67, 0xe8], // call *slot(%rip)      ->  addr32 call symbol
        [.., 0xff, 0x25] => &[0x90, 0xe9], // jmp *slot(%rip)       ->  nop; jmp symbol
        _ => return,
    };
    fixup.rewrite = (fixup.offset - 2, direct);
    fixup.formula = Formula(Target::Symbol, Base::Place);
}

/// The opcode and register of a 64-bit instruction of the form `op hole(%rip), %reg`.
fn rip_relative(before_hole: &[u8]) -> Option<(u8, usize)> {
    match *before_hole {
        [.., rex @ (0x48 | 0x4c), opcode, modrm] if modrm & 0xc7 == 0x05 => {
            Some((opcode, usize::from((rex & 4) << 1 | modrm >> 3 & 7)))
        }
        _ => None,
    }
}

/// The first three bytes of `op $constant, %reg`, for each of the sixteen registers.
const fn with_constant(opcode: u8) -> [[u8; 3]; 16] {
    let mut encodings = [[0; 3]; 16];
    let mut register = 0;
    while register < 16 {
        encodings[register as usize] = [0x48 | register >> 3, opcode, 0xc0 | register & 7];
        register += 1;
    }
    encodings
}

static MOV_CONSTANT: [[u8; 3]; 16] = with_constant(0xc7);
static ADD_CONSTANT: [[u8; 3]; 16] = with_constant(0x81);

fn use_constant(fixup: &mut Fixup, instruction: &'static [u8; 3]) {
    fixup.rewrite = (fixup.offset - 3, instruction);
    fixup.formula = FROM_THREAD_POINTER;
    fixup.addend = fixup.addend.wrapping_add(TO_END_OF_INSTRUCTION);
}

/// The code loads a variable's distance from the thread pointer out of the table. That distance is a constant.
fn initial_exec(fixup: &mut Fixup, code: &[u8]) {
    match rip_relative(&code[..fixup.offset]) {
        Some((0x8b, register)) => use_constant(fixup, &MOV_CONSTANT[register]),
        Some((0x03, register)) => use_constant(fixup, &ADD_CONSTANT[register]),
        _ => {}
    }
}

/// `lea descriptor(%rip), %rax; call *(%rax)` returns that same distance, so it becomes `mov $distance, %rax; nop`.
fn descriptor(fixup: &mut Fixup, code: &[u8]) -> Result<(), Trouble> {
    let (before, after) = code.split_at(fixup.offset);
    match (fixup.kind, rip_relative(before), after) {
        (elf::R_X86_64_GOTPC32_TLSDESC, Some((0x8d, _)), _) if fixup.symbol.is_preemptible => {
            (fixup.rewrite, fixup.formula) = ((fixup.offset - 2, &[0x8b][..]), THROUGH_SLOT);
        }
        (elf::R_X86_64_GOTPC32_TLSDESC, Some((0x8d, register)), _) => use_constant(fixup, &MOV_CONSTANT[register]),
        (elf::R_X86_64_TLSDESC_CALL, _, [0xff, 0x10, ..]) => fixup.rewrite = (fixup.offset, &[0x66, 0x90]),
        _ => return Err(Trouble::UnknownTlsCode),
    }
    Ok(())
}

/// One of the ways in which the ABI lets code call `__tls_get_addr`: `lea hole(%rip), %rdi`, then a call.
struct Call {
    before_hole: &'static [u8],
    after_hole: &'static [u8],
    replacement: &'static [u8],
}

const LEA: &[u8] = b"\x48\x8d\x3d";
const PADDED_LEA: &[u8] = b"\x66\x48\x8d\x3d";

/// `mov %fs:0, %rax; lea hole(%rax), %rax`. The large code model's longer call leaves room for a `nop` too.
const ADD_CONSTANT_OFFSET: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x8d\x80\0\0\0\0\x66\x0f\x1f\x44\0\0";
/// The same with `add hole(%rip), %rax`.
const ADD_LOADED_OFFSET: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x03\x05\0\0\0\0\x66\x0f\x1f\x44\0\0";
const HOLE_IN_ADDITION: usize = 12;

/// Calls that ask for the address of one variable: direct, through the table, and in the large code model.
const GENERAL_DYNAMIC: [Call; 3] = [
    Call { before_hole: PADDED_LEA, after_hole: b"\x66\x66\x48\xe8", replacement: ADD_CONSTANT_OFFSET.split_at(16).0 },
    Call { before_hole: PADDED_LEA, after_hole: b"\x66\x48\xff\x15", replacement: ADD_CONSTANT_OFFSET.split_at(16).0 },
    Call { before_hole: LEA, after_hole: b"\x48\xb8", replacement: ADD_CONSTANT_OFFSET },
];

fn general_dynamic(fixup: &mut Fixup, code: &[u8], following: &mut slice::Iter<Rela>) -> Result<(), Trouble> {
    tls_get_addr_call(fixup, code, following, &GENERAL_DYNAMIC)?;
    let (start, replacement) = fixup.rewrite;
    fixup.offset = start + HOLE_IN_ADDITION;
    if fixup.symbol.is_preemptible {
        (fixup.rewrite, fixup.formula) = ((start, &ADD_LOADED_OFFSET[..replacement.len()]), THROUGH_SLOT);
    } else {
        (fixup.formula, fixup.addend) = (FROM_THREAD_POINTER, fixup.addend.wrapping_add(TO_END_OF_INSTRUCTION));
    }
    Ok(())
}

/// Calls that ask for a base for all the variables. Each becomes padding and `mov %fs:0, %rax`.
const LOCAL_DYNAMIC: [Call; 3] = [
    Call { before_hole: LEA, after_hole: b"\xe8", replacement: b"\x66\x66\x66\x64\x48\x8b\x04\x25\0\0\0\0" },
    Call { before_hole: LEA, after_hole: b"\xff\x15", replacement: b"\x66\x66\x66\x66\x64\x48\x8b\x04\x25\0\0\0\0" },
    Call {
        before_hole: LEA,
        after_hole: b"\x48\xb8",
        replacement: b"\x66\x66\x66\x66\x2e\x0f\x1f\x84\0\0\0\0\0\x64\x48\x8b\x04\x25\0\0\0\0",
    },
];

fn tls_get_addr_call(
    fixup: &mut Fixup,
    code: &[u8],
    following: &mut slice::Iter<Rela>,
    forms: &[Call],
) -> Result<(), Trouble> {
    let hole_end = fixup.offset + 4;
    let (before, after) = (&code[..fixup.offset], code.get(hole_end..).unwrap_or_default());
    let call = forms.iter().find(|call| before.ends_with(call.before_hole) && after.starts_with(call.after_hole));
    let call = call.ok_or(Trouble::UnknownTlsCode)?;
    // The next relocation is for `__tls_get_addr`, which is no longer called.
    let callee = (hole_end + call.after_hole.len()) as u64;
    following.next().filter(|next| next.r_offset.get(LE) == callee).ok_or(Trouble::UnknownTlsCode)?;
    let start = fixup.offset - call.before_hole.len();
    code.get(start..start + call.replacement.len()).ok_or(Trouble::Corrupt)?;
    fixup.rewrite = (start, call.replacement);
    Ok(())
}
