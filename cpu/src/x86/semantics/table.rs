//! The common integer instructions.

use super::bits::Change;
use super::{Forms, Meaning, SIGNED, Tier, UNSIGNED, arithmetic, bits, control, meanings, moves, shifts};
use crate::x86::instruction::{Instruction, Mnemonic};
use crate::x86::ops::Binary::*;
use crate::x86::ops::Width::*;
use crate::x86::ops::{Condition, Machine, Step, Unary};

meanings! {
    Mov | Movnti [Pair] => moves::copy(UNSIGNED);
    Movzx [Narrower] => moves::copy(UNSIGNED);
    Movsx | Movsxd [Narrower] => moves::copy(SIGNED);
    Lea [Address] => moves::load_address;
    Xchg => moves::exchange;
    Bswap => moves::swap_bytes(0);
    Movbe => moves::swap_bytes(1);
    Cbw => moves::widen_accumulator(Byte);
    Cwde => moves::widen_accumulator(Word);
    Cdqe [Bare] => moves::widen_accumulator(Dword);
    Cwd => moves::spread_sign(Word);
    Cdq [Bare] => moves::spread_sign(Dword);
    Cqo [Bare] => moves::spread_sign(Qword);
    Push [Single] => moves::push;
    Pop [Single] => moves::pop;
    Leave => moves::leave;
    Cmovo | Cmovno | Cmovb | Cmovae | Cmove | Cmovne | Cmovbe | Cmova | Cmovs | Cmovns | Cmovp | Cmovnp | Cmovl
        | Cmovge | Cmovle | Cmovg [MoveIf] => moves::copy_if;
    Seto | Setno | Setb | Setae | Sete | Setne | Setbe | Seta | Sets | Setns | Setp | Setnp | Setl | Setge | Setle
        | Setg [SetIf] => moves::set_if;
    // With one processor, fences have nothing to do.
    Nop | Reservednop | Pause | Endbr32 | Endbr64 | Rdsspd | Rdsspq | Lfence | Mfence | Sfence | Cldemote
        | Prefetchit0 | Prefetchit1 [Ignored] => moves::nothing;
    Prefetch | Prefetchw | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 [Ignored] => moves::prefetch;

    Add [Pair] => arithmetic::combine(Add);
    Sub [Pair] => arithmetic::combine(Subtract);
    And [Pair] => arithmetic::combine(And);
    Or [Pair] => arithmetic::combine(Or);
    Xor [Pair] => arithmetic::combine(Xor);
    Cmp [Pair] => arithmetic::compare(Subtract);
    Test [Pair] => arithmetic::compare(And);
    Inc [Single] => arithmetic::step(Add);
    Dec [Single] => arithmetic::step(Subtract);
    Neg [Single] => arithmetic::negate;
    Not [Single] => arithmetic::invert;
    Adc [Source] => arithmetic::add_with_carry;
    Sbb [Source] => arithmetic::subtract_with_borrow;
    Adcx => arithmetic::add_through(Condition::Below);
    Adox => arithmetic::add_through(Condition::Overflow);
    Xadd => arithmetic::exchange_and_add;
    Cmpxchg => arithmetic::compare_and_exchange;
    Mul [Single] => arithmetic::multiply(UNSIGNED);
    Imul [Product] => arithmetic::multiply(SIGNED);
    Mulx => arithmetic::multiply_without_flags;
    Div [Single] => arithmetic::divide(UNSIGNED);
    Idiv [Single] => arithmetic::divide(SIGNED);
    Clc => arithmetic::set_carry(false);
    Stc => arithmetic::set_carry(true);
    Cmc => arithmetic::invert_carry;

    Shl | Sal [Shift] => shifts::shift(ShiftLeft);
    Shr [Shift] => shifts::shift(ShiftRight);
    Sar [Shift] => shifts::shift(ShiftRightSigned);
    Rol [Shift] => shifts::rotate(RotateLeft);
    Ror [Shift] => shifts::rotate(RotateRight);
    Shlx [Triple] => shifts::without_flags(ShiftLeft);
    Shrx [Triple] => shifts::without_flags(ShiftRight);
    Sarx [Triple] => shifts::without_flags(ShiftRightSigned);
    Rorx [Triple] => shifts::without_flags(RotateRight);
    Shld => shifts::shift_double(ShiftLeft);
    Shrd => shifts::shift_double(ShiftRight);

    Bt [Source] => bits::test(Change::Keep);
    Bts => bits::test(Change::Set);
    Btr => bits::test(Change::Clear);
    Btc => bits::test(Change::Flip);
    Bsf => bits::scan(Unary::TrailingZeros);
    Bsr => bits::scan(Unary::LeadingZeros);
    Tzcnt [Source] => bits::count_zeros(Unary::TrailingZeros);
    Lzcnt => bits::count_zeros(Unary::LeadingZeros);
    Popcnt => bits::count_ones;
    Andn => bits::and_not;
    Blsr => bits::with_predecessor(And);
    Blsmsk => bits::with_predecessor(Xor);
    Blsi => bits::isolate_lowest;
    Bzhi => bits::clear_high;
    Bextr => bits::extract_field;

    Jmp [Single] => control::jump;
    Jo | Jno | Jb | Jae | Je | Jne | Jbe | Ja | Js | Jns | Jp | Jnp | Jl | Jge | Jle | Jg [JumpIf]
        => control::jump_if;
    Call [Single] => control::call;
    Ret [Bare] => control::return_to_caller;
    Jrcxz | Jecxz => control::jump_if_no_count;
    Loop => control::count_down(None);
    Loope => control::count_down(Some(Condition::Equal));
    Loopne => control::count_down(Some(Condition::NotEqual));
}
