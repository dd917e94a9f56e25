//! Integers of 8 to 64 bits that are either numbers or, in the JIT, recipes for numbers.

/// The size of an integer or of a vector's lanes, in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Width {
    Byte = 8,
    Word = 16,
    Dword = 32,
    Qword = 64,
}

impl Width {
    /// The width of `bytes` bytes, or the widest.
    #[inline(always)]
    pub const fn of_size(bytes: usize) -> Width {
        match bytes {
            1 => Width::Byte,
            2 => Width::Word,
            4 => Width::Dword,
            _ => Width::Qword,
        }
    }

    #[inline(always)]
    pub const fn bits(self) -> u64 {
        self as u64
    }

    #[inline(always)]
    pub const fn bytes(self) -> usize {
        self as usize / 8
    }

    #[inline(always)]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline(always)]
    pub const fn doubled(self) -> Width {
        Width::of_size(self.bytes() * 2)
    }

    /// How many lanes of this width fill 128 bits.
    #[inline(always)]
    pub const fn lanes(self) -> usize {
        16 / self.bytes()
    }

    #[inline(always)]
    pub const fn signed(self, value: u64) -> i64 {
        (value << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Not,
    Negate,
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    SwapBytes,
}

/// Arithmetic wraps, and the counts of shifts and rotations are taken modulo the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    MultiplyHigh,
    MultiplyHighSigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    RotateLeft,
    RotateRight,
}

/// As on x86, "below" is unsigned and "less" is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
}

/// What a tier must provide for integers. Truth values are bytes that hold zero or one.
pub trait Bits: Copy {
    /// A constant that can be combined with `self`.
    fn constant(self, width: Width, value: u64) -> Self;
    fn unary(self, operation: Unary, width: Width) -> Self;
    fn binary(self, operation: Binary, width: Width, other: Self) -> Self;
    fn compare(self, comparison: Comparison, width: Width, other: Self) -> Self;
    /// The opposite truth value.
    fn invert(self) -> Self;
    fn select(self, width: Width, if_true: Self, if_false: Self) -> Self;
    fn resize(self, from: Width, to: Width, signed: bool) -> Self;
}

/// Plain numbers, with zeros above their width. This is the definition of each operation.
impl Bits for u64 {
    #[inline(always)]
    fn constant(self, width: Width, value: u64) -> u64 {
        value & width.mask()
    }

    #[inline(always)]
    fn unary(self, operation: Unary, width: Width) -> u64 {
        let unused = 64 - width.bits();
        width.mask()
            & match operation {
                Unary::Not => !self,
                Unary::Negate => self.wrapping_neg(),
                Unary::LeadingZeros => u64::from(self.leading_zeros()) - unused,
                Unary::TrailingZeros => u64::from(self.trailing_zeros()).min(width.bits()),
                Unary::CountOnes => self.count_ones().into(),
                Unary::SwapBytes => self.swap_bytes() >> unused,
            }
    }

    #[inline(always)]
    fn binary(self, operation: Binary, width: Width, other: u64) -> u64 {
        let count = other & (width.bits() - 1);
        let opposite = other.wrapping_neg() & (width.bits() - 1);
        width.mask()
            & match operation {
                Binary::Add => self.wrapping_add(other),
                Binary::Subtract => self.wrapping_sub(other),
                Binary::Multiply => self.wrapping_mul(other),
                Binary::MultiplyHigh => ((u128::from(self) * u128::from(other)) >> width.bits()) as u64,
                Binary::MultiplyHighSigned => {
                    ((i128::from(width.signed(self)) * i128::from(width.signed(other))) >> width.bits()) as u64
                }
                Binary::And => self & other,
                Binary::Or => self | other,
                Binary::Xor => self ^ other,
                Binary::ShiftLeft => self << count,
                Binary::ShiftRight => self >> count,
                Binary::ShiftRightSigned => (width.signed(self) >> count) as u64,
                Binary::RotateLeft => self << count | self >> opposite,
                Binary::RotateRight => self >> count | self << opposite,
            }
    }

    #[inline(always)]
    fn compare(self, comparison: Comparison, width: Width, other: u64) -> u64 {
        u64::from(match comparison {
            Comparison::Equal => self == other,
            Comparison::Below => self < other,
            Comparison::BelowOrEqual => self <= other,
            Comparison::Less => width.signed(self) < width.signed(other),
            Comparison::LessOrEqual => width.signed(self) <= width.signed(other),
        })
    }

    #[inline(always)]
    fn invert(self) -> u64 {
        self ^ 1
    }

    #[inline(always)]
    fn select(self, _: Width, if_true: u64, if_false: u64) -> u64 {
        std::hint::select_unpredictable(self != 0, if_true, if_false)
    }

    #[inline(always)]
    fn resize(self, from: Width, to: Width, signed: bool) -> u64 {
        to.mask() & if signed { from.signed(self) as u64 } else { self }
    }
}

/// An integer of a known width. Rust's operators work on it, with `>>` shifting in zeros.
#[derive(Clone, Copy, Debug)]
pub struct Int<B> {
    pub bits: B,
    pub width: Width,
}

/// The right side of an operation: an integer of the same width, or a plain number.
pub trait Argument<B>: Copy {
    fn bits_like(self, left: Int<B>) -> B;
}

impl<B: Bits> Argument<B> for Int<B> {
    #[inline(always)]
    fn bits_like(self, left: Int<B>) -> B {
        debug_assert_eq!(self.width, left.width);
        self.bits
    }
}

impl<B: Bits> Argument<B> for u64 {
    #[inline(always)]
    fn bits_like(self, left: Int<B>) -> B {
        left.bits.constant(left.width, self)
    }
}

impl<B: Bits> Int<B> {
    /// A constant of the same width.
    #[inline(always)]
    pub fn like(self, value: u64) -> Self {
        Int { bits: value.bits_like(self), ..self }
    }

    #[inline(always)]
    pub fn unary(self, operation: Unary) -> Self {
        Int { bits: self.bits.unary(operation, self.width), ..self }
    }

    #[inline(always)]
    pub fn binary(self, operation: Binary, other: impl Argument<B>) -> Self {
        Int { bits: self.bits.binary(operation, self.width, other.bits_like(self)), ..self }
    }

    #[inline(always)]
    pub fn compare(self, comparison: Comparison, other: impl Argument<B>) -> Self {
        Int { bits: self.bits.compare(comparison, self.width, other.bits_like(self)), width: Width::Byte }
    }

    #[inline(always)]
    pub fn equals(self, other: impl Argument<B>) -> Self {
        self.compare(Comparison::Equal, other)
    }

    #[inline(always)]
    pub fn differs(self, other: impl Argument<B>) -> Self {
        self.equals(other).invert()
    }

    #[inline(always)]
    pub fn below(self, other: impl Argument<B>) -> Self {
        self.compare(Comparison::Below, other)
    }

    #[inline(always)]
    pub fn is_negative(self) -> Self {
        self.compare(Comparison::Less, 0)
    }

    /// Bit number `index`, as a truth value.
    #[inline(always)]
    pub fn bit(self, index: impl Argument<B>) -> Self {
        ((self >> index) & 1).to(Width::Byte)
    }

    /// The opposite truth value.
    #[inline(always)]
    pub fn invert(self) -> Self {
        Int { bits: self.bits.invert(), ..self }
    }

    /// Chooses by this truth value.
    #[inline(always)]
    pub fn select(self, if_true: Self, if_false: impl Argument<B>) -> Self {
        Int { bits: self.bits.select(if_true.width, if_true.bits, if_false.bits_like(if_true)), ..if_true }
    }

    /// Truncates, or extends with zeros.
    #[inline(always)]
    pub fn to(self, width: Width) -> Self {
        self.extend(width, false)
    }

    /// Truncates, or extends with the sign if `signed`.
    #[inline(always)]
    pub fn extend(self, width: Width, signed: bool) -> Self {
        Int { bits: self.bits.resize(self.width, width, signed), width }
    }

    /// All ones if negative, else zero.
    #[inline(always)]
    pub fn sign_fill(self) -> Self {
        self.binary(Binary::ShiftRightSigned, self.width.bits() - 1)
    }

    /// Shifts as x86 does, where a byte or a word can be shifted by up to 31 and so lose every bit.
    #[inline(always)]
    pub fn shift(self, direction: Binary, count: Self) -> Self {
        let width = self.width.max(Width::Dword);
        self.extend(width, direction == Binary::ShiftRightSigned).binary(direction, count.to(width)).to(self.width)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident = $operation:ident),*) => {$(
        impl<B: Bits, A: Argument<B>> std::ops::$name<A> for Int<B> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: A) -> Self {
                self.binary(Binary::$operation, other)
            }
        }
    )*};
}

operators! {
    Add::add = Add, Sub::sub = Subtract, Mul::mul = Multiply, BitAnd::bitand = And, BitOr::bitor = Or,
    BitXor::bitxor = Xor, Shl::shl = ShiftLeft, Shr::shr = ShiftRight
}

impl<B: Bits> std::ops::Not for Int<B> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
