//! Tests: the comparisons that set the host's flags, and the jumps that need none.

use super::encoding::{Condition, encode, in_precision, sized};
use super::integer::extension;
use super::operands::{IMMEDIATE_LIMIT, is_mask};
use super::{Aarch64, LEFT, RIGHT};
use crate::jit::backend::{Location, Operands};
use crate::jit::ir::{Relation, Test};
use crate::x86::ops::Comparison;
use crate::x86::ops::Width::{self, Byte, Dword, Qword, Word};

/// Whether all that `test` asks is whether `left` is zero.
fn is_zero_test(test: Test, left: Location, right: Location) -> bool {
    match test.relation {
        Relation::Integer(Comparison::Equal) => right == Location::Constant(0),
        Relation::Disjoint => left == right,
        _ => false,
    }
}

impl Aarch64 {
    pub(super) fn jump_on_test(&mut self, test: Test, [left, right, ..]: Operands, target: u64) {
        if test.width < Dword || !is_zero_test(test, left, right) {
            let holds = self.compare(test, left, right);
            return self.jump_if(holds, target);
        }
        let value = self.in_register(left, LEFT);
        let distance = self.distance_to(target);
        let instruction = match test.is_inverted {
            false => encode!(cbz W(value), distance),
            true => encode!(cbnz W(value), distance),
        };
        self.emit(sized(test.width, instruction));
    }

    /// Sets the host's flags, and returns the condition that holds if the test does.
    pub(super) fn compare(&mut self, test: Test, left: Location, right: Location) -> Condition {
        let width = test.width;
        let holds = match test.relation {
            _ if width < Dword && is_zero_test(test, left, right) => {
                self.test_bits(width, left, Location::Constant(u64::MAX));
                Condition::EQUAL
            }
            Relation::Integer(Comparison::Less) if right == Location::Constant(0) => {
                self.test_bits(width, left, Location::Constant(1 << (width.bits() - 1)));
                Condition::NOT_EQUAL
            }
            Relation::Disjoint => {
                self.test_bits(width, left, right);
                Condition::EQUAL
            }
            Relation::Integer(comparison) => {
                let signed = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
                self.compare_integers(width, signed, left, right);
                condition_of(comparison)
            }
            Relation::Float(comparison) => {
                let [left, right] = self.in_vectors(left, right);
                self.emit(in_precision(width, encode!(fcmp S(left), S(right))));
                condition_of(comparison)
            }
        };
        holds.inverted_if(test.is_inverted)
    }

    /// Sets the zero flag if the two have no set bit in common.
    pub(super) fn test_bits(&mut self, width: Width, left: Location, right: Location) {
        let left = self.in_register(left, LEFT);
        if let Location::Constant(number) = right {
            let mask = number & width.mask();
            if is_mask(mask, width) {
                return self.emit(match width {
                    Qword => encode!(tst X(left), mask),
                    _ => encode!(tst W(left), mask as u32),
                });
            }
        }
        let mut mask = self.in_register_or_zero(right, width, RIGHT);
        if width < Dword && !matches!(right, Location::Constant(_)) {
            self.emit(extension(RIGHT, Dword, mask, width, false));
            mask = RIGHT;
        }
        self.emit(sized(width, encode!(tst W(left), W(mask))));
    }

    /// Bytes and words are compared as 32 bits, so they must be extended in the way that suits the comparison.
    pub(super) fn compare_integers(&mut self, width: Width, signed: bool, left: Location, mut right: Location) {
        let mut left = self.in_register(left, LEFT);
        if width < Dword {
            self.emit(extension(LEFT, Dword, left, width, signed));
            left = LEFT;
        }
        if let Location::Constant(number) = right {
            let number = if signed || width >= Dword { width.signed(number) } else { (number & width.mask()) as i64 };
            if number.unsigned_abs() < IMMEDIATE_LIMIT.into() {
                let magnitude = number.unsigned_abs() as u32;
                let instruction = match number {
                    0.. => encode!(cmp WSP(left), magnitude),
                    _ => encode!(cmn WSP(left), magnitude),
                };
                return self.emit(sized(width, instruction));
            }
            right = Location::Constant(number as u64 & width.mask());
        }
        let right = self.in_register(right, RIGHT);
        self.emit(match (width, signed) {
            (Byte, false) => encode!(cmp WSP(left), W(right), uxtb),
            (Byte, true) => encode!(cmp WSP(left), W(right), sxtb),
            (Word, false) => encode!(cmp WSP(left), W(right), uxth),
            (Word, true) => encode!(cmp WSP(left), W(right), sxth),
            _ => sized(width, encode!(cmp W(left), W(right))),
        });
    }
}

fn condition_of(comparison: Comparison) -> Condition {
    match comparison {
        Comparison::Equal => Condition::EQUAL,
        Comparison::Below => Condition::LOWER,
        Comparison::BelowOrEqual => Condition::LOWER_OR_SAME,
        Comparison::Less => Condition::LESS,
        Comparison::LessOrEqual => Condition::LESS_OR_EQUAL,
    }
}
