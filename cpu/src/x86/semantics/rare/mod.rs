//! Instructions that need loops or branches, and so are written for a [`Cpu`]. Compiled code calls the interpreter for them.

mod integer;
mod masked;
mod segments;
mod state;
pub mod strings;
mod system;
mod text;
pub mod x87;

use crate::x86::Cpu;
use crate::x86::instruction::{Instruction, Mnemonic, Place};
use crate::x86::ops::{Binary, Step, Width};
use crate::x86::registers::flags::DIRECTION;

pub fn look_up<T: Tier>(i: &Instruction, tier: T) -> Option<T::Output> {
    general(i, tier).or_else(|tier| x87::look_up(i, tier)).ok()
}

/// One row of the tables.
pub trait Rare {
    fn apply(cpu: &mut impl Cpu, i: &Instruction) -> Step;
}

/// A use for a row.
pub trait Tier {
    type Output;

    fn accept<R: Rare>(self) -> Self::Output;
}

/// Defines a lookup from rows of the form `Mnemonics => function(extra arguments);`.
macro_rules! rare_meanings {
    ($name:ident($i:ident):
     $($($mnemonic:ident)|+ $(if $guard:expr)? => $($function:ident)::+ $(($($argument:expr),*))?;)*) => {
        pub(super) fn $name<T: Tier>($i: &Instruction, tier: T) -> Result<T::Output, T> {
            match $i.mnemonic {
                $($(Mnemonic::$mnemonic)|+ $(if $guard)? => {
                    struct Row;
                    impl Rare for Row {
                        fn apply(cpu: &mut impl Cpu, i: &Instruction) -> Step {
                            $($function)::+(cpu, i $($(, $argument)*)?)
                        }
                    }
                    Ok(tier.accept::<Row>())
                })*
                _ => Err(tier),
            }
        }
    };
}
use rare_meanings;

rare_meanings! { general(i):
    Syscall => system::system_call;
    Int3 | Int | Int1 => system::interrupt;
    Cpuid => system::identify;
    Rdtsc => system::read_clock;
    Rdtscp => system::read_clock_and_processor;
    Xgetbv => system::read_enabled_state;
    Clflush => system::flush_line;
    Pushf | Pushfq => system::push_flags;
    Popf | Popfq => system::pop_flags;
    Lahf => system::load_flags;
    Sahf => system::store_flags;
    Cld => system::set_direction(0);
    Std => system::set_direction(DIRECTION);

    Push if i.operands[0].place == Place::Segment => segments::read_register;
    Mov if i.operands[1].place == Place::Segment => segments::read_register;
    Mov | Pop if i.operands[0].place == Place::Segment => segments::write_register;
    Jmp | Call if i.operands[0].place == Place::FarPointer => segments::far_jump_or_call;
    Retf => segments::far_return(false);
    Iret | Iretd | Iretq => segments::far_return(true);
    Lss => segments::load_far_pointer(segments::SS);
    Lfs => segments::load_far_pointer(segments::FS);
    Lgs => segments::load_far_pointer(segments::GS);
    Lar | Lsl | Verr | Verw => segments::inspect;
    Sldt => segments::store_constant(0);
    Str => segments::store_constant(0x40);
    Smsw => segments::store_constant(0x8005_0033);
    Sgdt => segments::store_table(0xffff_ffff_fffe_0000);
    Sidt => segments::store_table(0xffff_ffff_ffff_0000);

    Enter => integer::enter;
    Xlatb => integer::translate;
    Rcl => integer::rotate_through_carry(Binary::RotateLeft);
    Rcr => integer::rotate_through_carry(Binary::RotateRight);
    Crc32 => integer::checksum;
    Pdep => integer::deposit;
    Pext => integer::extract;
    Cmpxchg8b => integer::compare_and_exchange_pair(Width::Dword);
    Cmpxchg16b => integer::compare_and_exchange_pair(Width::Qword);

    Movsb => strings::run(strings::Kind::Move);
    Stosb => strings::run(strings::Kind::Store);
    Lodsb => strings::run(strings::Kind::Load);
    Scasb => strings::run(strings::Kind::Scan);
    Cmpsb => strings::run(strings::Kind::Compare);

    Ldmxcsr | Vldmxcsr => state::load_mxcsr;
    Fxsave | Fxsave64 => state::save_legacy;
    Fxrstor | Fxrstor64 => state::restore_legacy;
    Xsave | Xsave64 => state::save;
    Xrstor | Xrstor64 => state::restore;

    Maskmovq | Maskmovdqu | Vmaskmovdqu => masked::store_bytes;
    Vmaskmovps | Vpmaskmovd => masked::copy(Width::Dword);
    Vmaskmovpd | Vpmaskmovq => masked::copy(Width::Qword);
    Vgatherdps | Vgatherdpd | Vpgatherdd | Vpgatherdq => masked::gather(Width::Dword);
    Vgatherqps | Vgatherqpd | Vpgatherqd | Vpgatherqq => masked::gather(Width::Qword);

    Pcmpistri | Vpcmpistri => text::compare_to_index(None);
    Pcmpestri | Vpcmpestri => text::compare_to_index(Some(Width::Dword));
    Pcmpestri64 | Vpcmpestri64 => text::compare_to_index(Some(Width::Qword));
    Pcmpistrm | Vpcmpistrm => text::compare_to_mask(None);
    Pcmpestrm | Vpcmpestrm => text::compare_to_mask(Some(Width::Dword));
    Pcmpestrm64 | Vpcmpestrm64 => text::compare_to_mask(Some(Width::Qword));
    Mpsadbw | Vmpsadbw => text::sliding_distances;
    Phminposuw | Vphminposuw => text::find_minimum;
}
