//! Shuffles. `tbl` can do any, but must load its indices, so the common ones get instructions of their own.

use super::encoding::{encode, in_lanes};
use super::{Aarch64, VECTOR_LEFT, VECTOR_RIGHT, VECTOR_SPARE};
use crate::jit::backend::Location;
use crate::jit::constants::Constants;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};

/// The shuffles that take one instruction. Lanes are numbered through the first operand and then the second.
#[derive(Clone, Copy)]
enum Pattern {
    /// Interleaves the low or the high halves.
    Zip {
        is_high: bool,
    },
    /// Takes every other lane.
    Unzip {
        is_odd: bool,
    },
    /// Takes consecutive lanes.
    Extract {
        start: usize,
    },
    Broadcast {
        source: usize,
    },
    /// Replaces one lane of the first operand.
    Insert {
        lane: usize,
        source: usize,
    },
}

impl Pattern {
    /// The pattern that `indices` follow, and the width of its lanes. They pick from 32 `bytes`, or from 16 if the two
    /// operands are the same.
    fn find(indices: [u8; 16], bytes: usize) -> Option<(Pattern, Width)> {
        [Qword, Dword, Word, Byte].into_iter().find_map(|width| {
            let size = width.bytes();
            let source = |lane: usize| usize::from(indices[lane * size]) / size;
            let changed = (0..width.lanes()).find(|&lane| source(lane) != lane).unwrap_or(0);
            let candidates = [
                Pattern::Zip { is_high: source(0) != 0 },
                Pattern::Unzip { is_odd: source(0) != 0 },
                Pattern::Extract { start: source(0) % width.lanes() },
                Pattern::Broadcast { source: source(0) },
                Pattern::Insert { lane: changed, source: source(changed) },
            ];
            let index = |pattern: Pattern, byte: usize| pattern.source(width, byte / size) * size + byte % size;
            let fits = |&pattern: &Pattern| (0..16).all(|byte| index(pattern, byte) % bytes == indices[byte].into());
            Some((candidates.into_iter().find(fits)?, width))
        })
    }

    /// Where a lane of the result comes from.
    fn source(self, width: Width, lane: usize) -> usize {
        match self {
            Pattern::Zip { is_high } => lane % 2 * width.lanes() + (usize::from(is_high) * width.lanes() + lane) / 2,
            Pattern::Unzip { is_odd } => 2 * lane + usize::from(is_odd),
            Pattern::Extract { start } => start + lane,
            Pattern::Broadcast { source } => source,
            Pattern::Insert { lane: changed, source } if lane == changed => source,
            Pattern::Insert { .. } => lane,
        }
    }
}

/// Whether `indices` keep the first lane of this width, and take all else from the second operand.
fn keeps_only_first(indices: [u8; 16], width: Width) -> bool {
    (0..).zip(indices).all(|(byte, index)| if usize::from(byte) < width.bytes() { index == byte } else { index >= 16 })
}

impl Aarch64 {
    pub(super) fn shuffle(
        &mut self,
        indices: [u8; 16],
        to: u8,
        first: Location,
        second: Location,
        constants: &mut Constants,
    ) {
        if second == Location::Absent {
            return self.shuffle_one(indices, to, first, constants);
        }
        for (indices, first, second) in [(indices, first, second), (indices.map(|index| index ^ 16), second, first)] {
            if let Some((pattern, width)) = Pattern::find(indices, 32) {
                let operands = self.in_vectors(first, second);
                return self.permute(pattern, width, to, operands);
            }
        }
        self.load_vector(VECTOR_LEFT, first);
        self.load_vector(VECTOR_RIGHT, second);
        self.load_vector(VECTOR_SPARE, constants.place(indices));
        self.emit(encode!(tbl V(to).B16, {V(VECTOR_LEFT).B16 * 2}, V(VECTOR_SPARE).B16));
    }

    /// Indices above 15 give zeros.
    fn shuffle_one(&mut self, indices: [u8; 16], to: u8, vector: Location, constants: &mut Constants) {
        let value = self.in_vector(vector, VECTOR_LEFT);
        match Pattern::find(indices, 16) {
            Some((pattern, width)) => self.permute(pattern, width, to, [value; 2]),
            None if keeps_only_first(indices, Qword) => self.emit(encode!(fmov D(to), D(value))),
            None if keeps_only_first(indices, Dword) => self.emit(encode!(fmov S(to), S(value))),
            None => self.swizzle(to, Location::Vector(value), constants.place(indices)),
        }
    }

    pub(super) fn swizzle(&mut self, to: u8, table: Location, indices: Location) {
        let [table, indices] = self.in_vectors(table, indices);
        self.emit(encode!(tbl V(to).B16, {V(table).B16 * 1}, V(indices).B16));
    }

    fn permute(&mut self, pattern: Pattern, width: Width, to: u8, operands: [u8; 2]) {
        let [left, right] = operands;
        let locate = |source: usize| (operands[source / width.lanes()], (source % width.lanes()) as u32);
        let instruction = match pattern {
            Pattern::Zip { is_high: false } => in_lanes(width, encode!(zip1 V(to).B16, V(left).B16, V(right).B16)),
            Pattern::Zip { is_high: true } => in_lanes(width, encode!(zip2 V(to).B16, V(left).B16, V(right).B16)),
            Pattern::Unzip { is_odd: false } => in_lanes(width, encode!(uzp1 V(to).B16, V(left).B16, V(right).B16)),
            Pattern::Unzip { is_odd: true } => in_lanes(width, encode!(uzp2 V(to).B16, V(left).B16, V(right).B16)),
            Pattern::Extract { start } => {
                let start = (start * width.bytes()) as u32;
                encode!(ext V(to).B16, V(left).B16, V(right).B16, start)
            }
            Pattern::Broadcast { source } => {
                let (vector, source) = locate(source);
                match width {
                    Byte => encode!(dup V(to).B16, V(vector).B[source]),
                    Word => encode!(dup V(to).H8, V(vector).H[source]),
                    Dword => encode!(dup V(to).S4, V(vector).S[source]),
                    Qword => encode!(dup V(to).D2, V(vector).D[source]),
                }
            }
            Pattern::Insert { lane, source } => {
                return self.insert_lane(width, to, Location::Vector(left), lane as u32, locate(source));
            }
        };
        self.emit(instruction);
    }

    /// Makes a copy of `rest` in which `lane` is replaced by the lane `source` of the register `vector`.
    pub(super) fn insert_lane(
        &mut self,
        width: Width,
        to: u8,
        rest: Location,
        lane: u32,
        (mut vector, source): (u8, u32),
    ) {
        if vector == to && rest != Location::Vector(to) {
            self.load_vector(VECTOR_SPARE, Location::Vector(vector));
            vector = VECTOR_SPARE;
        }
        self.load_vector(to, rest);
        self.emit(match width {
            Byte => encode!(ins V(to).B[lane], V(vector).B[source]),
            Word => encode!(ins V(to).H[lane], V(vector).H[source]),
            Dword => encode!(ins V(to).S[lane], V(vector).S[source]),
            Qword => encode!(ins V(to).D[lane], V(vector).D[source]),
        });
    }
}
