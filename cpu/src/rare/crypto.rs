//! AES, carry-less multiplication and CRC-32C: all arithmetic on polynomials over single bits.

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

/// Multiplies four bytes at once by two, in AES's field.
const fn doubled(bytes: u32) -> u32 {
    ((bytes & 0x7f7f_7f7f) << 1) ^ ((bytes >> 7 & 0x0101_0101) * 0x1b)
}

/// AES's substitution and its inverse. It takes a byte's inverse in the field, then mixes its bits.
const SUBSTITUTIONS: [[u8; 256]; 2] = {
    // The powers of 3 are all bytes but zero, and the inverse of 3^n is 3^(255 - n).
    let mut powers = [1u8; 256];
    let mut n = 1;
    while n < 256 {
        powers[n] = powers[n - 1] ^ doubled(powers[n - 1] as u32) as u8;
        n += 1;
    }
    let mut tables = [[0x63; 256], [0; 256]];
    while n > 0 {
        n -= 1;
        let x = powers[255 - n];
        let mixed = x ^ x.rotate_left(1) ^ x.rotate_left(2) ^ x.rotate_left(3) ^ x.rotate_left(4) ^ 0x63;
        (tables[0][powers[n] as usize], tables[1][mixed as usize]) = (mixed, powers[n]);
    }
    tables
};

/// Substitutes each byte, after moving row `r` of the 4 by 4 state by `r * distance` columns.
fn shift_and_substitute(state: u128, distance: usize, table: &[u8; 256]) -> u128 {
    let bytes = state.to_le_bytes();
    u128::from_le_bytes(std::array::from_fn(|at| table[usize::from(bytes[(at + at % 4 * 4 * distance) % 16])]))
}

fn map_columns(state: u128, change: impl Fn(u32) -> u32) -> u128 {
    bytemuck::cast(bytemuck::cast::<u128, [u32; 4]>(state).map(change))
}

fn mix(state: u128) -> u128 {
    map_columns(state, |c| doubled(c ^ c.rotate_right(8)) ^ c.rotate_right(8) ^ c.rotate_right(16) ^ c.rotate_right(24))
}

/// Mixing four times changes nothing, and mixing twice is this simple.
fn unmix(state: u128) -> u128 {
    mix(map_columns(state, |column| column ^ doubled(doubled(column ^ column.rotate_right(16)))))
}

pub fn encrypt_last(state: u128) -> u128 {
    shift_and_substitute(state, 1, &SUBSTITUTIONS[0])
}

pub fn encrypt(state: u128) -> u128 {
    mix(encrypt_last(state))
}

pub fn decrypt_last(state: u128) -> u128 {
    shift_and_substitute(state, 3, &SUBSTITUTIONS[1])
}

pub fn decrypt(state: u128) -> u128 {
    unmix(decrypt_last(state))
}

pub fn round(cpu: &mut Cpu, i: &Instruction, scramble: fn(u128) -> u128) -> Step {
    binary(cpu, i, |_, state, key, _| scramble(state) ^ key)
}

pub fn unmix_key(cpu: &mut Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, key, _| unmix(key))
}

pub fn expand_key(cpu: &mut Cpu, i: &Instruction) -> Step {
    unary(cpu, i, |_, key, _| {
        let [_, low, _, high]: [u32; 4] = bytemuck::cast(shift_and_substitute(key, 0, &SUBSTITUTIONS[0]));
        let twisted = |word: u32| word.rotate_right(8) ^ i.immediate as u32;
        bytemuck::cast([low, twisted(low), high, twisted(high)])
    })
}
