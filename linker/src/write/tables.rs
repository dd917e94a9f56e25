//! The contents of the GOT, the PLT and the tables of dynamic relocations.

use object::{I64, LittleEndian as LE, U64};

use super::{distance, put, put_all};
use crate::dynamic::packed::Packed;
use crate::error::Error;
use crate::input::Rela;
use crate::layout::generated::{ENTRIES_IN_A_PART, RESERVED_SLOTS};
use crate::layout::{Layout, SLOT_SIZE, STUB_SIZE, Table};
use crate::program::SymbolId;
use crate::tables::{DynamicRelocation, Value};

fn evaluate(layout: &Layout, symbol: SymbolId, value: Value) -> u64 {
    let symbol = &layout.contents.program[symbol];
    let address = || layout.address(symbol.place).unwrap_or(0);
    match value {
        Value::Zero => 0,
        Value::Address(addend) => layout.address_plus(symbol, addend).unwrap_or(0),
        Value::Chooser => address(),
        Value::FromThreadPointer => address().wrapping_sub(layout.tls.end),
        Value::FromTlsStart => address().wrapping_sub(layout.tls.start),
        Value::Unknown(addend) => addend as u64,
    }
}

pub fn got(layout: &Layout, bytes: &mut [u8]) {
    let words = layout.contents.tables.got.iter();
    put_all(bytes, words.map(|&(symbol, value)| evaluate(layout, symbol, value).to_le_bytes()));
}

/// `jmp *slot(%rip); push $number; jmp first_stub`. The slot starts out pointing at the `push`, so the first call goes
/// on to the dynamic linker, which looks up the function and stores its address in the slot. That is *lazy binding*.
const STUB: &[u8; STUB_SIZE as usize] = b"\xff\x25\0\0\0\0\x68\0\0\0\0\xe9\0\0\0\0";
const PUSH: usize = 6;
/// `push slots+8(%rip); jmp *slots+16(%rip); nop`: the dynamic linker has put its own argument and address there.
const FIRST_STUB: &[u8; STUB_SIZE as usize] = b"\xff\x35\0\0\0\0\xff\x25\0\0\0\0\x0f\x1f\x40\0";
/// With indirect branch tracking, both the stub and the place that its slot first points at must start with `endbr64`.
/// That is too long for one entry, so the stub is split. `.plt.sec` has `endbr64; jmp *slot(%rip); nop`.
const IBT_CALLED_HALF: &[u8; STUB_SIZE as usize] = b"\xf3\x0f\x1e\xfa\xff\x25\0\0\0\0\x66\x0f\x1f\x44\0\0";
/// `.plt` has `endbr64; push $number; jmp first_stub; nop`.
const IBT_LAZY_HALF: &[u8; STUB_SIZE as usize] = b"\xf3\x0f\x1e\xfa\x68\0\0\0\0\xe9\0\0\0\0\x66\x90";
const ENDBR_SIZE: usize = 4;

/// Fills in the distance to `target` at an offset in a table that starts at `address`.
fn aim(bytes: &mut [u8], address: u64, offset: usize, target: u64) -> Result<(), Error> {
    distance(address + offset as u64 + 4, target, "the procedure linkage table").map(|it| put(bytes, offset, &it))
}

pub fn stubs(layout: &Layout, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
    let mut start = 0;
    if layout.contents.dynamic.is_some() {
        put(bytes, 0, FIRST_STUB);
        aim(bytes, address, 2, layout.got_base + SLOT_SIZE)?;
        aim(bytes, address, 8, layout.got_base + 2 * SLOT_SIZE)?;
        start += STUB.len();
    }
    let is_split = layout.contents.program.has_ibt_stubs();
    for (number, stub) in (0u32..).zip(&layout.contents.tables.stubs) {
        let push = if is_split {
            put(bytes, start, IBT_LAZY_HALF);
            start + ENDBR_SIZE
        } else {
            put(bytes, start, STUB);
            aim(bytes, address, start + 2, layout.site_address(stub.site))?;
            start + PUSH
        };
        put(bytes, push + 1, &number.to_le_bytes());
        aim(bytes, address, push + 6, address)?;
        start += STUB.len();
    }
    Ok(())
}

pub fn second_stubs(layout: &Layout, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
    for (start, stub) in (0..).step_by(STUB.len()).zip(&layout.contents.tables.stubs) {
        put(bytes, start, IBT_CALLED_HALF);
        aim(bytes, address, start + ENDBR_SIZE + 2, layout.site_address(stub.site))?;
    }
    Ok(())
}

pub fn stub_slots(layout: &Layout, bytes: &mut [u8]) {
    let reserved: [u64; RESERVED_SLOTS] = [layout.table(Table::Dynamic).address, 0, 0];
    let reserved = reserved.into_iter().filter(|_| layout.contents.dynamic.is_some());
    let lazy_part = if layout.contents.program.has_ibt_stubs() { 0 } else { PUSH as u64 };
    let numbers = 0..layout.contents.tables.stubs.len() as u32;
    let lazy_parts = numbers.map(|number| layout.stub_in(Table::Stubs, number) + lazy_part);
    put_all(bytes, reserved.chain(lazy_parts).map(u64::to_le_bytes));
}

fn entry(layout: &Layout, relocation: &DynamicRelocation) -> Rela {
    let number = match (relocation.value, &layout.contents.dynamic) {
        (Value::Unknown(_), Some(dynamic)) => dynamic.symbol_numbers[&relocation.symbol],
        _ => 0,
    };
    Rela {
        r_offset: U64::new(LE, layout.site_address(relocation.site)),
        r_info: Rela::r_info(LE, false, number, relocation.kind),
        r_addend: I64::new(LE, evaluate(layout, relocation.symbol, relocation.value) as i64),
    }
}

pub fn relocations(layout: &Layout, part: usize, bytes: &mut [u8]) {
    let tables = &layout.contents.tables;
    let relocations = tables.relative.iter().chain(&tables.other).skip(part * ENTRIES_IN_A_PART);
    put_all(bytes, relocations.map(|relocation| entry(layout, relocation)));
}

pub fn stub_relocations(layout: &Layout, bytes: &mut [u8]) {
    put_all(bytes, layout.contents.tables.stubs.iter().map(|relocation| entry(layout, relocation)));
}

pub fn packed_relocations(layout: &Layout, bytes: &mut [u8]) {
    let words = layout.contents.dynamic.iter().flat_map(|dynamic| &dynamic.packed).map(|packed| match *packed {
        Packed::Address(site) => layout.site_address(site),
        Packed::Bitmap(bits) => bits,
    });
    put_all(bytes, words.map(u64::to_le_bytes));
}
