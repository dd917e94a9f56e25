//! Builds integer operations. Constants are folded on the way, and narrow operations are widened to 32 bits.

use super::{Graph, Kind, NONE, Relation, Test, Value};
use crate::x86::ops::Width::{Byte, Dword, Qword};
use crate::x86::ops::{Binary, Bits, Comparison, Unary, Width};

impl Graph {
    pub fn constant(&mut self, value: u64) -> Value {
        self.push_narrow(Kind::Constant(value), [], 64 - u64::from(value.leading_zeros()))
    }

    pub fn as_constant(&self, value: Value, width: Width) -> Option<u64> {
        if let Kind::Constant(number) = self[value].kind { Some(number & width.mask()) } else { None }
    }

    fn bits(&self, value: Value) -> u64 {
        self[value].bits.into()
    }

    pub fn resize(&mut self, value: Value, from: Width, to: Width, signed: bool) -> Value {
        if let Some(number) = self.as_constant(value, from) {
            return self.constant(number.resize(from, to, signed));
        }
        if to <= from {
            let Kind::Insert(width) = self[value].kind else { return value };
            return if to <= width { self[value].operands[1] } else { value };
        }
        if self.bits(value) + u64::from(signed) <= from.bits() {
            return value;
        }
        if let (Kind::Sum { width: Qword, shift, displacement }, [base, index, ..]) = self.anonymous(value)
            && from == Dword
            && !signed
        {
            return self.push_narrow(Kind::Sum { width: Dword, shift, displacement }, [base, index], 32);
        }
        let to = if signed { to.max(Dword) } else { Dword };
        self.push_narrow(Kind::Extend { from, to, signed }, [value], if signed { to } else { from }.bits())
    }

    pub fn unary(&mut self, operation: Unary, width: Width, value: Value) -> Value {
        if let Some(number) = self.as_constant(value, width) {
            return self.constant(number.unary(operation, width));
        }
        let host_width = width.max(Dword);
        let is_count = matches!(operation, Unary::LeadingZeros | Unary::TrailingZeros | Unary::CountOnes);
        let apply = |graph: &mut Graph, value| {
            graph.push_narrow(Kind::Unary(operation, host_width), [value], if is_count { 7 } else { host_width.bits() })
        };
        let spare = host_width.bits() - width.bits();
        if spare == 0 || matches!(operation, Unary::Not | Unary::Negate) {
            return apply(self, value);
        }
        let mut value = self.resize(value, width, Dword, false);
        if operation == Unary::TrailingZeros {
            value = self.with_constant(Binary::Or, Dword, value, 1 << width.bits());
        }
        let result = apply(self, value);
        match operation {
            Unary::LeadingZeros => self.with_constant(Binary::Subtract, Dword, result, spare),
            Unary::SwapBytes => self.with_constant(Binary::ShiftRight, Dword, result, spare),
            _ => result,
        }
    }

    pub fn with_constant(&mut self, operation: Binary, width: Width, left: Value, right: u64) -> Value {
        let right = self.constant(right & width.mask());
        self.binary(operation, width, left, right)
    }

    pub fn binary(&mut self, operation: Binary, width: Width, left: Value, right: Value) -> Value {
        use Binary::*;
        let constant = self.as_constant(right, width);
        match (self.as_constant(left, width), constant) {
            (Some(left), Some(right)) => return self.constant(left.binary(operation, width, right)),
            (Some(_), None) if matches!(operation, Add | Multiply | And | Or | Xor) => {
                return self.binary(operation, width, right, left);
            }
            _ => {}
        }
        let host_width = width.max(Dword);
        match (operation, constant) {
            (Add | Subtract | Or | Xor, Some(0)) | (Multiply, Some(1)) => left,
            (And | Multiply, Some(0)) => right,
            (And, Some(mask)) if u64::from(mask.trailing_ones()) >= self.bits(left).min(width.bits()) => left,
            (And | Or, _) if left == right => left,
            (Xor | Subtract, _) if left == right => self.constant(0),
            (Add, _) => self.add(width, left, right),
            (Subtract, Some(number)) => self.with_constant(Add, width, left, number.wrapping_neg()),
            (ShiftLeft | ShiftRight | ShiftRightSigned, _) => self.shift(operation, width, left, right),
            (RotateLeft | RotateRight, _) => self.rotate(operation, width, left, right),
            (MultiplyHigh | MultiplyHighSigned, _) if width < Qword => {
                let [left, right] =
                    [left, right].map(|factor| self.resize(factor, width, Qword, operation != MultiplyHigh));
                let product = self.binary(Multiply, Qword, left, right);
                self.with_constant(ShiftRight, Qword, product, width.bits())
            }
            _ => {
                if operation == Or
                    && width == Qword
                    && let Some(inserted) = self.as_insertion(left, right)
                {
                    return inserted;
                }
                let bits = match operation {
                    And => self.bits(left).min(self.bits(right)),
                    Or | Xor => self.bits(left).max(self.bits(right)),
                    _ => 64,
                };
                self.push_narrow(Kind::Binary(operation, host_width), [left, right], bits.min(host_width.bits()))
            }
        }
    }

    /// Writing `al` or `ax` arrives here as clearing the low bits and adding the new ones.
    fn as_insertion(&mut self, rest: Value, new: Value) -> Option<Value> {
        let (Kind::Binary(Binary::And, Qword), [old, mask, ..]) = self.anonymous(rest) else { return None };
        let mask = self.as_constant(mask, Qword)?;
        let width =
            [Byte, Width::Word].into_iter().find(|width| mask == !width.mask() && self.bits(new) <= width.bits())?;
        let new = match self.anonymous(new) {
            (Kind::Extend { from, signed: false, .. }, [narrow, ..]) if from == width => narrow,
            _ => new,
        };
        Some(self.push_narrow(Kind::Insert(width), [old, new], self.bits(old).max(width.bits())))
    }

    /// Gathers the parts of an address into one node, as `lea` does.
    fn add(&mut self, width: Width, left: Value, right: Value) -> Value {
        let host_width = width.max(Dword);
        let bits = host_width.bits();
        let scaled = |graph: &Graph, value| match graph.anonymous(value) {
            (Kind::Binary(Binary::ShiftLeft, Qword), [index, count, ..]) => {
                graph.as_constant(count, Byte).filter(|&count| count <= 3).map(|count| (index, count as u8))
            }
            _ => None,
        };
        let sum = |shift, displacement| Kind::Sum { width: host_width, shift, displacement };
        let Some(number) = self.as_constant(right, width) else {
            let (index, shift) = scaled(self, right).unwrap_or((right, 0));
            return self.push_once(sum(shift, 0), left, index, bits);
        };
        let Ok(displacement) = i32::try_from(width.signed(number)) else {
            return self.push_narrow(Kind::Binary(Binary::Add, Qword), [left, right], 64);
        };
        if let (Kind::Sum { width: Qword, shift, displacement: earlier }, [base, index, ..]) = self.anonymous(left)
            && let Some(total) = earlier.checked_add(displacement)
        {
            return self.push_once(sum(shift, total), base, index, bits);
        }
        match scaled(self, left) {
            Some((index, shift)) => self.push_once(sum(shift, displacement), NONE, index, bits),
            None => self.push_once(sum(0, displacement), left, NONE, bits),
        }
    }

    /// Splits an address into a value and a constant, which the access itself can add.
    pub fn split_address(&mut self, address: Value) -> (Value, i32) {
        match self.anonymous(address) {
            (Kind::Sum { width: Qword, displacement, .. }, [base, NONE, ..]) => (base, displacement),
            (Kind::Sum { width: Qword, shift, displacement }, [base, index, ..]) => {
                (self.push_once(Kind::Sum { width: Qword, shift, displacement: 0 }, base, index, 64), displacement)
            }
            _ => (address, 0),
        }
    }

    /// The earliest value from which `value` differs by a known amount, and that amount.
    pub fn root_of(&self, mut value: Value) -> (Value, i64) {
        let mut distance = 0;
        while let (Kind::Sum { width: Qword, displacement, .. }, [base, NONE, ..]) =
            (self[value].kind, self[value].operands)
        {
            distance += i64::from(displacement);
            value = base;
        }
        (value, distance)
    }

    fn shift(&mut self, direction: Binary, width: Width, value: Value, count: Value) -> Value {
        let host_width = width.max(Dword);
        let mut count = count;
        if let Some(number) = self.as_constant(count, width) {
            if number % width.bits() == 0 {
                return value;
            }
            count = self.constant(number % width.bits());
        } else if width < Dword {
            count = self.with_constant(Binary::And, Dword, count, width.bits() - 1);
        } else {
            // Both hosts take the count modulo the width by themselves.
            loop {
                count = match self.anonymous(count) {
                    (Kind::Extend { .. }, [narrow, ..]) => narrow,
                    (Kind::Binary(Binary::And, _), [whole, mask, ..])
                        if self.as_constant(mask, Byte) == Some(width.bits() - 1) =>
                    {
                        whole
                    }
                    _ => break,
                };
            }
        }
        let value = match direction {
            Binary::ShiftLeft => value,
            _ => self.resize(value, width, host_width, direction == Binary::ShiftRightSigned),
        };
        let bits = match direction {
            Binary::ShiftRight => {
                self.bits(value).min(host_width.bits()).saturating_sub(self.as_constant(count, Byte).unwrap_or(0))
            }
            _ => host_width.bits(),
        };
        self.push_narrow(Kind::Binary(direction, host_width), [value, count], bits)
    }

    fn rotate(&mut self, direction: Binary, width: Width, value: Value, count: Value) -> Value {
        let opposite = self.unary(Unary::Negate, width, count);
        let (left_count, right_count) =
            if direction == Binary::RotateLeft { (count, opposite) } else { (opposite, count) };
        if let Some(number) = self.as_constant(right_count, width).filter(|_| width >= Dword) {
            let count = self.constant(number % width.bits());
            return self.push_narrow(Kind::Binary(Binary::RotateRight, width), [value, count], width.bits());
        }
        let upper = self.shift(Binary::ShiftLeft, width, value, left_count);
        let lower = self.shift(Binary::ShiftRight, width, value, right_count);
        self.binary(Binary::Or, width, upper, lower)
    }

    pub fn compare(&mut self, comparison: Comparison, width: Width, left: Value, right: Value) -> Value {
        let constant = self.as_constant(right, width);
        match (self.as_constant(left, width), constant) {
            (Some(left), Some(right)) => return self.constant(left.compare(comparison, width, right)),
            (_, Some(0)) if comparison == Comparison::Below => return self.constant(0),
            _ => {}
        }
        let (relation, operands) = match self.anonymous(left) {
            (Kind::Binary(Binary::And, inner), [a, b, ..])
                if comparison == Comparison::Equal && constant == Some(0) && width <= inner =>
            {
                (Relation::Disjoint, [a, b])
            }
            _ => (Relation::Integer(comparison), [left, right]),
        };
        self.truth(Test { relation, width, is_inverted: false }, operands)
    }

    pub fn truth(&mut self, test: Test, operands: [Value; 2]) -> Value {
        self.push_narrow(Kind::Truth(test), operands, 1)
    }

    /// The test that holds if the truth value `condition` is one, so that a branch can make it itself.
    pub fn test_of(&mut self, condition: Value) -> (Test, [Value; 2]) {
        match (self[condition].kind, self[condition].operands) {
            (Kind::Truth(test), [left, right, ..]) => (test, [left, right]),
            _ => (Test { relation: Relation::Disjoint, width: Byte, is_inverted: true }, [condition; 2]),
        }
    }

    /// A value whose low byte is not zero just if the truth value `condition` is one. A shift's count is such a value.
    pub fn nonzero_if(&self, condition: Value) -> Value {
        let [left, right, ..] = self[condition].operands;
        let differs =
            |width| Kind::Truth(Test { relation: Relation::Integer(Comparison::Equal), width, is_inverted: true });
        let is_count = self.bits(left) <= 8 && self.as_constant(right, Qword) == Some(0);
        if is_count && [Dword, Qword].map(differs).contains(&self[condition].kind) { left } else { condition }
    }

    pub fn invert(&mut self, condition: Value) -> Value {
        if let Some(number) = self.as_constant(condition, Byte) {
            return self.constant(number ^ 1);
        }
        let (test, operands) = self.test_of(condition);
        self.truth(test.inverted(), operands)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        if let Some(number) = self.as_constant(condition, Byte) {
            return if number == 0 { if_false } else { if_true };
        }
        let (test, [left, right]) = self.test_of(condition);
        self.push_narrow(
            Kind::Select(test),
            [left, right, if_true, if_false],
            self.bits(if_true).max(self.bits(if_false)),
        )
    }

    /// The value of `left + right` or `left - right`, if this instruction has put that in a guest register.
    pub fn named_result(&self, operation: Binary, width: Width, left: Value, right: Value) -> Option<Value> {
        let number = self.as_constant(right, width).map(|number| width.signed(number));
        let added = number.map(|number| if operation == Binary::Add { number } else { number.wrapping_neg() });
        let (root, distance) = self.root_of(left);
        let is_result = |node: &super::Node| match node.kind {
            Kind::Sum { width: Qword, displacement, .. }
                if node.is_named && width == Qword && node.operands[1] == NONE =>
            {
                let (own_root, own_distance) = self.root_of(node.operands[0]);
                own_root == root && added == Some(own_distance + i64::from(displacement) - distance)
            }
            _ if !node.is_named || node.operands[0] != left => false,
            Kind::Sum { width: own, displacement, .. } if node.operands[1] == NONE => {
                own == width && added == Some(displacement.into())
            }
            Kind::Sum { width: own, shift: 0, displacement: 0 } => {
                own == width && operation == Binary::Add && node.operands[1] == right
            }
            kind => kind == Kind::Binary(operation, width) && node.operands[1] == right,
        };
        let index = self.nodes[self.instruction_start..].iter().position(is_result)?;
        Some(Value((self.instruction_start + index) as u16))
    }

    /// The operands, if `value` is the result of `test`.
    pub fn as_masked(&self, value: Value) -> Option<[Value; 2]> {
        let (Kind::Binary(Binary::And, _), [left, right, ..]) = self.anonymous(value) else { return None };
        Some([left, right])
    }
}
