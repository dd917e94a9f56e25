//! AES and carry-less multiplication: arithmetic on polynomials over single bits. Both tiers call the same helpers.

use aes::{Block, hazmat};

use super::{read_sources, read_vector, write_result};
use crate::x86::instruction::Instruction;
use crate::x86::ops::{Helper, Lanes, Machine, Step, Width};

type Bytes = [u8; 16];

pub fn round<M: Machine>(m: &mut M, i: &Instruction, helper: Helper) -> Step {
    let ([state, _], [key, _]) = read_sources(m, i)?;
    let result = m.compute(helper, state, key);
    write_result(m, i, [result; 2])
}

pub fn derive_key<M: Machine>(m: &mut M, i: &Instruction, helper: Helper) -> Step {
    let [key, _] = read_vector(m, i, 1)?;
    let result = m.compute(helper, key, m.vector_constant(i.immediate.into()));
    write_result(m, i, [result; 2])
}

pub fn multiply_without_carries<M: Machine>(m: &mut M, i: &Instruction) -> Step {
    let ([a, _], [b, _]) = read_sources(m, i)?;
    let factors = a.shuffle(Width::Qword, b, |lane| 2 * lane + (i.immediate as usize >> (4 * lane) & 1));
    let product = m.compute(multiply_lanes, factors, factors);
    write_result(m, i, [product; 2])
}

/// Ordinary multiplication serves where each factor keeps only every fifth bit: the carries fall into the gaps.
extern "C" fn multiply_lanes(product: &mut Bytes, factors: &Bytes) {
    const EVERY_FIFTH: u128 = 0x2108_4210_8421_0842_1084_2108_4210_8421;
    let factors = u128::from_le_bytes(*factors);
    let part = |lane, phase: usize| u128::from(factors.lane(Width::Qword, lane).bits & (EVERY_FIFTH << phase) as u64);
    let with_phase = |phase: usize| {
        (0..5).fold(0, |sum, first| sum ^ (part(0, first) * part(1, (phase + 5 - first) % 5))) & EVERY_FIFTH << phase
    };
    *product = (0..5).map(with_phase).sum::<u128>().to_le_bytes();
}

// The library uses the host's own instructions where there are any.

pub extern "C" fn encrypt(state: &mut Bytes, key: &Bytes) {
    hazmat::cipher_round(state.into(), key.into());
}

pub extern "C" fn decrypt(state: &mut Bytes, key: &Bytes) {
    hazmat::equiv_inv_cipher_round(state.into(), key.into());
}

pub extern "C" fn encrypt_last(state: &mut Bytes, key: &Bytes) {
    last_round(state, key, encrypt, hazmat::inv_mix_columns);
}

pub extern "C" fn decrypt_last(state: &mut Bytes, key: &Bytes) {
    last_round(state, key, decrypt, hazmat::mix_columns);
}

/// The last round does not mix the columns.
fn last_round(state: &mut Bytes, key: &Bytes, round: Helper, unmix: impl Fn(&mut Block)) {
    round(state, &[0; 16]);
    unmix(state.into());
    *state = std::array::from_fn(|byte| state[byte] ^ key[byte]);
}

pub extern "C" fn unmix_key(key: &mut Bytes, _: &Bytes) {
    hazmat::inv_mix_columns(key.into());
}

pub extern "C" fn expand_key(key: &mut Bytes, constant: &Bytes) {
    let words = u128::from_le_bytes(*key);
    // Where all columns are equal, the last round only substitutes each byte.
    let [low, high] = [1, 3].map(|word| {
        let mut columns = words.shuffle(Width::Dword, words, |_| word).to_le_bytes();
        encrypt_last(&mut columns, &[0; 16]);
        u128::from_le_bytes(columns) as u32
    });
    let twisted = |word: u32| word.rotate_right(8) ^ u32::from(constant[0]);
    *key = bytemuck::cast([low, twisted(low), high, twisted(high)]);
}
