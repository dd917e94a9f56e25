//! Bounds on floating-point values, which make most checks of them needless.
//!
//! Nearly all numbers in programs are zero or of moderate size. From operands like that, several operations in a row
//! can neither overflow nor underflow. So a value is checked when it is first used, and results only when their bounds
//! have grown too wide. A region that keeps meeting other numbers is compiled again, with a check on each result.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Block, InstructionData, Opcode, Type, Value};

use super::Emitter;
use super::ir::emit;
use crate::x86::float::Format;
use crate::x86::float::sse::Kind;

/// Each lane of a value is zero, or lies between two powers of two, whose exponents these are.
#[derive(Clone, Copy)]
pub struct Magnitude {
    least: i32,
    greatest: i32,
    /// Each is also a multiple of this power, and so is any sum of them.
    grain: i32,
}

/// What a path knows of a value, when that is seen as lanes of this many bits.
pub type Bound = (Value, u32, Magnitude);

impl Magnitude {
    fn between(least: i32, greatest: i32, format: Format) -> Magnitude {
        Magnitude { least, greatest, grain: least - format.precision as i32 }
    }

    /// A quarter of all exponents.
    fn moderate(format: Format) -> Magnitude {
        let reach = (format.max_exponent() + 1) / 4;
        Magnitude::between(1 - reach, 1 + reach, format)
    }

    fn either(self, other: Magnitude) -> Magnitude {
        Magnitude {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            grain: self.grain.min(other.grain),
        }
    }

    fn sum(self, other: Magnitude) -> Magnitude {
        let Magnitude { greatest, grain, .. } = self.either(other);
        Magnitude { least: grain, greatest: greatest + 1, grain }
    }

    /// That of a result, unless it might not be a normal number. Rounding never crosses a power of two.
    fn of_result(kind: Kind, operands: &[Magnitude], format: Format) -> Option<Magnitude> {
        let between = |least, greatest| Magnitude::between(least, greatest, format);
        let result = match (kind, operands) {
            (Kind::Add(_), &[a, b]) => a.sum(b),
            (Kind::Multiply, [a, b]) => between(a.least + b.least, a.greatest + b.greatest),
            (Kind::Divide, [a, b]) => between(a.least - b.greatest, a.greatest - b.least),
            (Kind::SquareRoot, [a]) => between(a.least >> 1, (a.greatest + 1) >> 1),
            (Kind::MultiplyAdd { .. }, &[a, b, c]) => {
                Magnitude { least: a.least + b.least, greatest: a.greatest + b.greatest, grain: a.grain + b.grain }
                    .sum(c)
            }
            _ => return None,
        };
        (result.least > format.min_exponent() && result.greatest <= format.max_exponent()).then_some(result)
    }
}

fn format_of(kind: Type) -> Format {
    Format::of_size(kind.lane_type().bytes() as usize)
}

impl Emitter<'_> {
    /// Makes sure that an arithmetic operation raises nothing but "inexact". Returns the magnitude of its result.
    pub fn bound_result(&mut self, kind: Kind, operands: &[Value], surprise: Block) -> Magnitude {
        let (ir, format) = (self.ir, format_of(self.ir.type_of(operands[0])));
        let known = |emitter: &Self| {
            let magnitudes: Option<Vec<_>> = operands.iter().map(|&operand| emitter.magnitude(operand)).collect();
            Magnitude::of_result(kind, &magnitudes?, format)
        };
        self.require_moderate(operands, |magnitude| magnitude.is_none(), surprise);
        if known(self).is_none() {
            let limit = Magnitude::moderate(format);
            let is_wider = |known: Magnitude| known.grain < limit.grain || known.greatest > limit.greatest;
            self.require_moderate(operands, |magnitude| magnitude.is_none_or(is_wider), surprise);
        }
        let undefined = match kind {
            Kind::Divide => Some((FloatCC::UnorderedOrEqual, operands[1])),
            Kind::SquareRoot => Some((FloatCC::LessThan, operands[0])),
            _ => None,
        };
        if let Some((code, operand)) = undefined {
            let code = if code != FloatCC::LessThan && ir.type_of(operand).is_vector() { FloatCC::Equal } else { code };
            self.unless_any(&[emit!(ir, fcmp(code, operand, self.zero_like(operand)))], surprise);
        }
        known(self).expect("no operation takes moderate numbers out of range")
    }

    pub fn bound_integer(&mut self, converted: Value) {
        self.note_magnitude(converted, Magnitude { least: 0, greatest: 63, grain: 0 });
    }

    pub fn note_magnitude(&mut self, value: Value, magnitude: Magnitude) {
        self.path.bounds.push((self.ir.uncast(value), self.ir.type_of(value).lane_bits(), magnitude));
    }

    pub fn magnitude(&self, value: Value) -> Option<Magnitude> {
        self.magnitude_as(value, self.ir.type_of(value).lane_bits())
    }

    /// Lanes keep their bounds when they are moved about.
    fn magnitude_as(&self, value: Value, bits: u32) -> Option<Magnitude> {
        let (ir, value) = (self.ir, self.ir.uncast(value));
        if let Some(&(.., known)) = self.path.bounds.iter().rev().find(|bound| (bound.0, bound.1) == (value, bits)) {
            return Some(known);
        }
        let both = |[a, b]: [Value; 2]| Some(self.magnitude_as(a, bits)?.either(self.magnitude_as(b, bits)?));
        let keeps_lanes = ir.type_of(value).lane_bits() >= bits;
        match ir.definition(value)? {
            InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, .. }
            | InstructionData::Unary { opcode: Opcode::ScalarToVector, arg }
                if keeps_lanes =>
            {
                self.magnitude_as(arg, bits)
            }
            InstructionData::Shuffle { args: [a, b], imm, .. } => {
                let (function, size) = (ir.function.borrow(), bits as usize / 8);
                let pattern = function.dfg.immediates[imm].as_slice();
                let is_whole =
                    |lane: &[u8]| (0..size).all(|n| usize::from(lane[n]) == usize::from(lane[0]) / size * size + n);
                pattern
                    .chunks(size)
                    .all(is_whole)
                    .then(|| if a == b { self.magnitude_as(a, bits) } else { both([a, b]) })?
            }
            _ => None,
        }
    }

    /// Checks the operands whose magnitudes are `chosen`.
    fn require_moderate(&mut self, operands: &[Value], chosen: impl Fn(Option<Magnitude>) -> bool, surprise: Block) {
        let (ir, mut strays) = (self.ir, Vec::new());
        for &operand in operands {
            if !chosen(self.magnitude(operand)) {
                continue;
            }
            let (kind, format) = (ir.type_of(operand), format_of(ir.type_of(operand)));
            let (moderate, position) = (Magnitude::moderate(format), format.precision - 1);
            self.note_magnitude(operand, moderate);
            // Less the least one, a moderate exponent has zeros in its top two bits.
            let least = (moderate.least + format.max_exponent()) as u64;
            let top_two = 3 * (moderate.greatest - moderate.least) as u64;
            let bits = ir.cast(operand, kind.as_int());
            if kind.is_vector() {
                let raised = emit!(ir, isub(bits, self.pattern(operand, least << position)));
                let stray = emit!(ir, band(raised, self.pattern(operand, top_two << position)));
                let is_zero = emit!(ir, fcmp(FloatCC::Equal, operand, self.zero_like(operand)));
                strays.push(emit!(ir, band_not(stray, is_zero)));
                continue;
            }
            let (bits, done, maybe_zero) = (ir.int(bits), ir.next_block(), ir.cold_block());
            let (context, sums) = (ir.context_at_hand(), ir.sums.borrow().len());
            let stray = ((bits >> u64::from(position)) - least) & top_two;
            ir.branch(stray.value(), (maybe_zero, &[]), (done, &[]));
            ir.block.set(maybe_zero);
            ir.rejoin((bits + bits).equals(0).value(), (done, &[]), surprise);
            ir.sums.borrow_mut().truncate(sums);
            ir.continue_in(done, context);
        }
        if let Some(any) = strays.into_iter().reduce(|a, b| emit!(ir, bor(a, b))) {
            self.unless_any(&[emit!(ir, vany_true(any))], surprise);
        }
    }

    fn zero_like(&self, value: Value) -> Value {
        self.ir.cast(self.pattern(value, 0), self.ir.type_of(value))
    }
}
