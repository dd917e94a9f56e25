//! AES, carry-less multiplication and CRC-32C: all arithmetic on polynomials over single bits.

use aes::{Block, hazmat};

use crate::instruction::Instruction;
use crate::interpreter::Cpu;
use crate::ops::{Lanes, Step, Width};
use crate::semantics::operands::{read, write};
use crate::semantics::vector::{binary, unary};

/// The effect of each byte on the remainder, for Castagnoli's polynomial.
const CRC_TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = (value >> 1) ^ ((value & 1) * 0x82f6_3b78);
        step += 1;
    }
    table
};

pub fn checksum(cpu: &mut Cpu, i: &Instruction) -> Step {
    let (previous, data) = (read(cpu, i, 0)?, read(cpu, i, 1)?);
    let bytes = &data.bits.to_le_bytes()[..data.width.bytes()];
    let sum = bytes.iter().fold(previous.bits as u32, |sum, &byte| sum >> 8 ^ CRC_TABLE[usize::from(sum as u8 ^ byte)]);
    write(cpu, i, 0, previous.like(sum.into()))
}

pub fn multiply_without_carries(cpu: &mut Cpu, i: &Instruction) -> Step {
    binary(cpu, i, |_, a, b, _| {
        let a = u128::from(a.lane(Width::Qword, i.immediate as usize & 1).bits);
        let b = b.lane(Width::Qword, i.immediate as usize >> 4 & 1).bits;
        // Four bits at a time, from a table of the multiples of `a`.
        let multiples: [u128; 16] =
            std::array::from_fn(|n| (0..4).fold(0, |sum, bit| sum ^ ((a << bit) * (n as u128 >> bit & 1))));
        (0..16).rev().fold(0, |product, digit| product << 4 ^ multiples[(b >> (4 * digit)) as usize & 15])
    })
}

/// A round of AES, or one of its steps. The library uses the host's own instructions where there are any.
fn step(state: u128, change: impl FnOnce(&mut Block)) -> u128 {
    let mut block = Block::from(state.to_le_bytes());
    change(&mut block);
    u128::from_le_bytes(block.into())
}

pub fn encrypt(state: u128) -> u128 {
    step(state, |block| hazmat::cipher_round(block, &Block::default()))
}

/// The last round does not mix the columns.
pub fn encrypt_last(state: u128) -> u128 {
    step(encrypt(state), hazmat::inv_mix_columns)
}

pub fn decrypt(state: u128) -> u128 {
    step(state, |block| hazmat::equiv_inv_cipher_round(block, &Block::default()))
}

pub fn decrypt_last(state: u128) -> u128 {
    step(decrypt(state), hazmat::mix_columns)
}

#[inline(always)]
pub fn round(cpu: &mut Cpu, i: &Instruction, scramble: fn(u128) -> u128) -> Step {
    binary(cpu, i, |_, state, key, _| scramble(state) ^ key)
}

pub fn unmix_key(cpu: &mut Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, key, _| step(key, hazmat::inv_mix_columns))
}

pub fn expand_key(cpu: &mut Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, key, _| {
        // Where all columns are equal, the last round only substitutes each byte.
        let [low, high] = [1, 3].map(|word| encrypt_last(key.shuffle(Width::Dword, key, |_| word)) as u32);
        let twisted = |word: u32| word.rotate_right(8) ^ i.immediate as u32;
        bytemuck::cast([low, twisted(low), high, twisted(high)])
    })
}
