//! 128-bit vectors, seen as lanes of integers.

use bytemuck::cast;

use super::{Binary, Bits, Int, Width};

/// An operation between the matching lanes of two vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanewise {
    Add,
    AddSaturating,
    AddSaturatingSigned,
    Subtract,
    SubtractSaturating,
    SubtractSaturatingSigned,
    Multiply,
    Minimum,
    MinimumSigned,
    Maximum,
    MaximumSigned,
    /// The mean, rounded up.
    Average,
    /// The comparisons give all ones or all zeros.
    Equal,
    Greater,
    And,
    /// The left side is inverted first.
    AndNot,
    Or,
    Xor,
}

/// What a tier must provide for vectors.
pub trait Lanes: Copy {
    type Bits: Bits;

    fn lanewise(self, operation: Lanewise, width: Width, other: Self) -> Self;
    /// Shifts each lane by `count`, modulo the width.
    fn shift(self, direction: Binary, width: Width, count: Int<Self::Bits>) -> Self;
    /// Lane `n` of the result is lane `source(n)` of `self` followed by `other`.
    fn shuffle(self, width: Width, other: Self, source: impl Fn(usize) -> usize) -> Self;
    /// Picks a byte for each byte of `indices`; zero for those above 15.
    fn swizzle(self, indices: Self) -> Self;
    /// Extends the lanes of the low or the `high` 64 bits to twice their width.
    fn widen(self, width: Width, signed: bool, high: bool) -> Self;
    /// Squeezes the signed lanes of both vectors into half their width, saturating.
    fn narrow(self, width: Width, signed: bool, other: Self) -> Self;
    /// The top bit of each lane, gathered into 32 bits.
    fn signs(self, width: Width) -> Int<Self::Bits>;
    fn lane(self, width: Width, index: usize) -> Int<Self::Bits>;
    fn with_lane(self, index: usize, value: Int<Self::Bits>) -> Self;
}

/// Evaluates `$body` with `$unsigned` and `$signed` naming the lane types of `$width`, and `$count` their number.
macro_rules! typed {
    ($width:expr, $unsigned:ident, $signed:ident, $count:ident => $body:expr) => {
        match $width {
            Width::Byte => typed!(u8, i8, 16; $unsigned, $signed, $count => $body),
            Width::Word => typed!(u16, i16, 8; $unsigned, $signed, $count => $body),
            Width::Dword => typed!(u32, i32, 4; $unsigned, $signed, $count => $body),
            Width::Qword => typed!(u64, i64, 2; $unsigned, $signed, $count => $body),
        }
    };
    ($u:ty, $s:ty, $n:literal; $unsigned:ident, $signed:ident, $count:ident => $body:expr) => {{
        type $unsigned = $u;
        #[allow(dead_code)]
        type $signed = $s;
        const $count: usize = $n;
        #[allow(clippy::unnecessary_cast)]
        $body
    }};
}

/// Plain vectors. This is the definition of each operation.
impl Lanes for u128 {
    type Bits = u64;

    #[inline(always)]
    fn lanewise(self, operation: Lanewise, width: Width, other: u128) -> u128 {
        typed!(width, U, S, N => {
            #[inline(always)]
            fn zip(left: u128, right: u128, combine: impl Fn(U, U) -> U) -> u128 {
                let (left, right): ([U; N], [U; N]) = (cast(left), cast(right));
                cast::<[U; N], _>(std::array::from_fn(|lane| combine(left[lane], right[lane])))
            }
            match operation {
                Lanewise::Add => zip(self, other, U::wrapping_add),
                Lanewise::AddSaturating => zip(self, other, U::saturating_add),
                Lanewise::AddSaturatingSigned => zip(self, other, |a, b| (a as S).saturating_add(b as S) as U),
                Lanewise::Subtract => zip(self, other, U::wrapping_sub),
                Lanewise::SubtractSaturating => zip(self, other, U::saturating_sub),
                Lanewise::SubtractSaturatingSigned => zip(self, other, |a, b| (a as S).saturating_sub(b as S) as U),
                Lanewise::Multiply => zip(self, other, U::wrapping_mul),
                Lanewise::Minimum => zip(self, other, U::min),
                Lanewise::MinimumSigned => zip(self, other, |a, b| (a as S).min(b as S) as U),
                Lanewise::Maximum => zip(self, other, U::max),
                Lanewise::MaximumSigned => zip(self, other, |a, b| (a as S).max(b as S) as U),
                Lanewise::Average => zip(self, other, |a, b| (a | b) - ((a ^ b) >> 1)),
                Lanewise::Equal => zip(self, other, |a, b| if a == b { U::MAX } else { 0 }),
                Lanewise::Greater => zip(self, other, |a, b| if a as S > b as S { U::MAX } else { 0 }),
                Lanewise::And => self & other,
                Lanewise::AndNot => !self & other,
                Lanewise::Or => self | other,
                Lanewise::Xor => self ^ other,
            }
        })
    }

    fn shift(self, direction: Binary, width: Width, count: Int<u64>) -> u128 {
        let count = count.bits as u32;
        typed!(width, U, S, N => {
            let lanes: [U; N] = cast(self);
            cast(match direction {
                Binary::ShiftLeft => lanes.map(|lane| lane.wrapping_shl(count)),
                Binary::ShiftRight => lanes.map(|lane| lane.wrapping_shr(count)),
                _ => lanes.map(|lane| (lane as S).wrapping_shr(count) as U),
            })
        })
    }

    #[inline(always)]
    fn shuffle(self, width: Width, other: u128, source: impl Fn(usize) -> usize) -> u128 {
        typed!(width, U, S, N => {
            let both: [U; 2 * N] = cast([self, other]);
            let mut lanes = [0; N];
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = both[source(lane) % (2 * N)];
            }
            cast(lanes)
        })
    }

    fn swizzle(self, indices: u128) -> u128 {
        let bytes = self.to_le_bytes();
        cast(indices.to_le_bytes().map(|index| bytes.get(usize::from(index)).copied().unwrap_or(0)))
    }

    fn widen(self, width: Width, signed: bool, high: bool) -> u128 {
        let first = if high { width.lanes() / 2 } else { 0 };
        from_lanes(width.doubled(), |lane| self.lane(width, first + lane).extend(Width::Qword, signed).bits)
    }

    fn narrow(self, width: Width, signed: bool, other: u128) -> u128 {
        let half = Width::of_size(width.bytes() / 2);
        let largest = (half.mask() >> u8::from(signed)) as i64;
        let smallest = if signed { !largest } else { 0 };
        from_lanes(half, |lane| {
            let source = if lane < width.lanes() { self } else { other };
            width.signed(source.lane(width, lane % width.lanes()).bits).clamp(smallest, largest) as u64
        })
    }

    #[inline(always)]
    fn signs(self, width: Width) -> Int<u64> {
        let bits = match width {
            // The multiplication moves the top bit of each byte to its place in the highest byte.
            Width::Byte => {
                let gather = |half: u64| (half & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56;
                gather(self as u64) | gather((self >> 64) as u64) << 8
            }
            _ => (0..width.lanes()).map(|lane| self.lane(width, lane).is_negative().bits << lane).sum(),
        };
        Int { bits, width: Width::Dword }
    }

    #[inline(always)]
    fn lane(self, width: Width, index: usize) -> Int<u64> {
        Int { bits: (self >> (index as u64 * width.bits())) as u64 & width.mask(), width }
    }

    #[inline(always)]
    fn with_lane(self, index: usize, value: Int<u64>) -> u128 {
        let position = index as u64 * value.width.bits();
        self & !(u128::from(value.width.mask()) << position) | u128::from(value.bits) << position
    }
}

#[inline(always)]
fn from_lanes(width: Width, lane: impl Fn(usize) -> u64) -> u128 {
    typed!(width, U, S, N => cast::<[U; N], _>(std::array::from_fn(|index| lane(index) as U)))
}
