//! The processor model: which instructions exist, and what `cpuid` says about them.

use iced_x86::CpuidFeature::{self, *};

use crate::{EXTENDED_STATE_SIZE, LEGACY_STATE_SIZE};

/// A level of the x86-64 instruction set. Instructions above it are illegal, as on such a processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// The baseline: x87, MMX, SSE and SSE2.
    V1,
    /// Adds SSE3 to SSE4.2, `popcnt`, `cmpxchg16b` and `lahf`.
    V2,
    /// Adds AVX, AVX2, FMA, F16C, BMI1, BMI2, `lzcnt`, `movbe`, `xsave`, ADX, AES and `pclmulqdq`.
    #[default]
    V3,
}

/// The result registers of `cpuid` that hold feature bits.
#[derive(Clone, Copy, PartialEq)]
enum Word {
    BasicEdx,
    BasicEcx,
    StructuredEbx,
    ExtendedEdx,
    ExtendedEcx,
}

/// Each feature, the level that brings it, and its bit. Both `cpuid` and the decoder go by this list.
#[rustfmt::skip]
const FEATURES: [(CpuidFeature, Level, Word, u32); 33] = {
    use {Level::*, Word::*};
    [
        (FPU, V1, BasicEdx, 0), (TSC, V1, BasicEdx, 4), (CX8, V1, BasicEdx, 8), (CMOV, V1, BasicEdx, 15),
        (CLFSH, V1, BasicEdx, 19), (MMX, V1, BasicEdx, 23), (FXSR, V1, BasicEdx, 24), (SSE, V1, BasicEdx, 25),
        (SSE2, V1, BasicEdx, 26), (SYSCALL, V1, ExtendedEdx, 11), (X64, V1, ExtendedEdx, 29),
        (SSE3, V2, BasicEcx, 0), (SSSE3, V2, BasicEcx, 9), (CMPXCHG16B, V2, BasicEcx, 13), (SSE4_1, V2, BasicEcx, 19),
        (SSE4_2, V2, BasicEcx, 20), (POPCNT, V2, BasicEcx, 23), (INTEL8086, V2, ExtendedEcx, 0),
        (PCLMULQDQ, V3, BasicEcx, 1), (FMA, V3, BasicEcx, 12), (MOVBE, V3, BasicEcx, 22), (AES, V3, BasicEcx, 25),
        (XSAVE, V3, BasicEcx, 26), (XSAVE, V3, BasicEcx, 27), (AVX, V3, BasicEcx, 28), (F16C, V3, BasicEcx, 29),
        (BMI1, V3, StructuredEbx, 3), (AVX2, V3, StructuredEbx, 5), (BMI2, V3, StructuredEbx, 8),
        (ADX, V3, StructuredEbx, 19), (LZCNT, V3, ExtendedEcx, 5), (PREFETCHW, V3, ExtendedEcx, 8),
        (RDTSCP, V3, ExtendedEdx, 27),
    ]
};

/// The feature bits of `cpuid` leaf 1 in `edx`, which Linux passes on as `AT_HWCAP`.
pub const HARDWARE_CAPABILITIES: u32 = Level::V1.features(Word::BasicEdx);

/// The C library looks at the features only of vendors that it knows.
const VENDOR: &[u8; 12] = b"AuthenticAMD";
const BRAND: &[u8] = b"mini64 virtual processor";

impl Level {
    pub(super) fn has(self, instruction: &iced_x86::Instruction) -> bool {
        use iced_x86::Mnemonic::{Endbr32, Endbr64, Lahf, Prefetch, Prefetchw, Rdsspd, Rdsspq, Sahf};
        match instruction.mnemonic() {
            Lahf | Sahf => return self >= Level::V2,
            // Processors without these features see no-ops.
            Endbr32 | Endbr64 | Rdsspd | Rdsspq | Prefetch | Prefetchw => return true,
            _ => {}
        }
        instruction.cpuid_features().iter().all(|needed| match needed {
            INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | FPU287 | FPU387 => true,
            CPUID | MULTIBYTENOP | PAUSE | CLDEMOTE | PREFETCHITI => true,
            _ => FEATURES.iter().any(|(feature, level, ..)| feature == needed && *level <= self),
        })
    }

    const fn features(self, wanted: Word) -> u32 {
        let (mut bits, mut index) = (0, 0);
        while index < FEATURES.len() {
            let (_, level, word, bit) = FEATURES[index];
            bits |= ((level as u8 <= self as u8 && word as u8 == wanted as u8) as u32) << bit;
            index += 1;
        }
        bits
    }

    /// What `cpuid` puts in `eax`, `ebx`, `ecx` and `edx`.
    pub fn cpuid(self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let text = |text: &[u8], word: u32| {
            u32::from_le_bytes(std::array::from_fn(|byte| text.get(4 * word as usize + byte).copied().unwrap_or(0)))
        };
        let with_vendor = |last_leaf| [last_leaf, text(VENDOR, 0), text(VENDOR, 2), text(VENDOR, 1)];
        let signature = 0x0000_0f00;
        let size = EXTENDED_STATE_SIZE as u32;
        let no_execute = 1 << 20;
        match (leaf, subleaf) {
            (0, _) => with_vendor(0xd),
            // One logical processor, with cache lines of 64 bytes.
            (1, _) => [signature, 0x0001_0800, self.features(Word::BasicEcx), self.features(Word::BasicEdx)],
            (7, 0) => [0, self.features(Word::StructuredEbx), 0, 0],
            (0xd, 0) if self == Level::V3 => [0b111, size, size, 0],
            (0xd, 2) if self == Level::V3 => [256, LEGACY_STATE_SIZE as u32 + 64, 0, 0],
            (0x8000_0000, _) => with_vendor(0x8000_0008),
            (0x8000_0001, _) => {
                [signature, 0, self.features(Word::ExtendedEcx), self.features(Word::ExtendedEdx) | no_execute]
            }
            (0x8000_0002..=0x8000_0004, _) => [0, 1, 2, 3].map(|word| text(BRAND, (leaf - 0x8000_0002) * 4 + word)),
            // Caches: 32 KiB each for data and instructions, then 512 KiB and 32 MiB.
            (0x8000_0005, _) => [0, 0, 0x2008_0140, 0x2008_0140],
            (0x8000_0006, _) => [0, 0, 0x0200_6140, 0x0100_8140],
            // Addresses have 48 bits.
            (0x8000_0008, _) => [0x3030, 0, 0, 0],
            _ => [0; 4],
        }
    }
}
