//! The registers as gdb sees them: a description in XML, and their bytes in that order.

use std::fmt::Write;
use std::ops::Range;
use std::sync::LazyLock;

use gdbstub::arch::Arch;
use mini64_cpu::{EXTENDED_STATE_SIZE, Register, Registers};

pub enum X86_64 {}

impl Arch for X86_64 {
    type Usize = u64;
    type Registers = Packed;
    type BreakpointKind = usize;
    type RegId = ();

    fn target_description_xml() -> Option<&'static str> {
        static XML: LazyLock<String> = LazyLock::new(description);
        Some(&XML)
    }
}

/// Where a register's value is.
enum Source {
    Integer(Register),
    Rip,
    Flags,
    Constant(u64),
    /// Bytes of the `xsave` image.
    Extended(Range<usize>),
    /// `xsave` keeps one bit for each x87 register, and gdb expects two.
    Tags,
}

struct Described {
    feature: &'static str,
    name: String,
    bytes: usize,
    kind: &'static str,
    source: Source,
}

const CORE: &str = "org.gnu.gdb.i386.core";
const SSE: &str = "org.gnu.gdb.i386.sse";
/// Where the `xsave` image has the x87 registers, `xmm0`, the mask of its parts, and the high half of `ymm0`.
const X87_OFFSET: usize = 32;
const XMM_OFFSET: usize = 160;
const PARTS_OFFSET: usize = 512;
const YMM_OFFSET: usize = 576;

static ALL: LazyLock<Vec<Described>> = LazyLock::new(|| {
    use Register::*;
    let mut all = Vec::new();
    let mut add = |feature, name: &str, bytes, kind, source| {
        all.push(Described { feature, name: name.into(), bytes, kind, source })
    };
    let slot =
        |start: usize, index: usize, size: usize| Source::Extended(start + 16 * index..start + 16 * index + size);
    for register in [Rax, Rbx, Rcx, Rdx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15] {
        let kind = if matches!(register, Rbp | Rsp) { "data_ptr" } else { "int64" };
        add(CORE, &format!("{register:?}").to_lowercase(), 8, kind, Source::Integer(register));
    }
    add(CORE, "rip", 8, "code_ptr", Source::Rip);
    add(CORE, "eflags", 4, "eflags", Source::Flags);
    for (name, selector) in [("cs", 0x33), ("ss", 0x2b), ("ds", 0), ("es", 0), ("fs", 0), ("gs", 0)] {
        add(CORE, name, 4, "int32", Source::Constant(selector));
    }
    (0..8).for_each(|index| add(CORE, &format!("st{index}"), 10, "i387_ext", slot(X87_OFFSET, index, 10)));
    add(CORE, "fctrl", 4, "int", Source::Extended(0..2));
    add(CORE, "fstat", 4, "int", Source::Extended(2..4));
    add(CORE, "ftag", 4, "int", Source::Tags);
    ["fiseg", "fioff", "foseg", "fooff", "fop"]
        .into_iter()
        .for_each(|name| add(CORE, name, 4, "int", Source::Constant(0)));
    (0..16).for_each(|index| add(SSE, &format!("xmm{index}"), 16, "vec128", slot(XMM_OFFSET, index, 16)));
    add(SSE, "mxcsr", 4, "int", Source::Extended(24..28));
    add("org.gnu.gdb.i386.linux", "orig_rax", 8, "int", Source::Constant(u64::MAX));
    add("org.gnu.gdb.i386.segments", "fs_base", 8, "int", Source::Integer(FsBase));
    add("org.gnu.gdb.i386.segments", "gs_base", 8, "int", Source::Integer(GsBase));
    (0..16).for_each(|index| {
        add("org.gnu.gdb.i386.avx", &format!("ymm{index}h"), 16, "uint128", slot(YMM_OFFSET, index, 16))
    });
    all
});

fn description() -> String {
    let flags = [(0, "CF"), (2, "PF"), (4, "AF"), (6, "ZF"), (7, "SF"), (8, "TF"), (9, "IF"), (10, "DF"), (11, "OF")];
    let flags =
        String::from_iter(flags.map(|(bit, name)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#)));
    let lanes = [
        ("float", "ieee_single", 4),
        ("double", "ieee_double", 2),
        ("int8", "int8", 16),
        ("int16", "int16", 8),
        ("int32", "int32", 4),
        ("int64", "int64", 2),
    ];
    let vectors = String::from_iter(
        lanes.map(|(name, kind, count)| format!(r#"<vector id="v{count}_{name}" type="{kind}" count="{count}"/>"#)),
    );
    let fields = String::from_iter(
        lanes.map(|(name, _, count)| format!(r#"<field name="v{count}_{name}" type="v{count}_{name}"/>"#)),
    );

    let mut xml = String::from(
        r#"<?xml version="1.0"?><target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>"#,
    );
    for registers in ALL.chunk_by(|a, b| a.feature == b.feature) {
        let types = match registers[0].feature {
            CORE => format!(r#"<flags id="eflags" size="4">{flags}</flags>"#),
            SSE => format!(r#"{vectors}<union id="vec128">{fields}<field name="uint128" type="uint128"/></union>"#),
            _ => String::new(),
        };
        _ = write!(xml, r#"<feature name="{}">{types}"#, registers[0].feature);
        for Described { name, bytes, kind, .. } in registers {
            _ = write!(xml, r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, 8 * bytes);
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

/// All registers, one after the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn of(registers: &Registers) -> Packed {
        let (image, mut bytes) = (registers.extended_state(), Vec::new());
        for register in ALL.iter() {
            let end = bytes.len() + register.bytes;
            match &register.source {
                Source::Integer(name) => bytes.extend(registers[*name].to_le_bytes()),
                Source::Rip => bytes.extend(registers.rip.to_le_bytes()),
                Source::Flags => bytes.extend(registers.rflags().to_le_bytes()),
                Source::Constant(value) => bytes.extend(value.to_le_bytes()),
                Source::Extended(range) => bytes.extend(&image[range.clone()]),
                Source::Tags => bytes.extend(
                    (0..8)
                        .filter(|index| image[4] >> index & 1 == 0)
                        .map(|index| 3u16 << (2 * index))
                        .sum::<u16>()
                        .to_le_bytes(),
                ),
            }
            bytes.resize(end, 0);
        }
        Packed(bytes)
    }

    /// Returns whether the values are possible ones.
    pub fn store(&self, registers: &mut Registers) -> bool {
        let (mut image, mut rest): ([u8; EXTENDED_STATE_SIZE], _) = (registers.extended_state(), &self.0[..]);
        for register in ALL.iter() {
            let Some(bytes) = rest.split_off(..register.bytes) else { return false };
            let number = bytes.iter().take(8).rfold(0, |number, &byte| number << 8 | u64::from(byte));
            match &register.source {
                Source::Integer(name) => registers[*name] = number,
                Source::Rip => registers.rip = number,
                Source::Flags => registers.set_rflags(number),
                Source::Constant(_) => {}
                Source::Extended(range) => image[range.clone()].copy_from_slice(&bytes[..range.len()]),
                Source::Tags => {
                    image[4] = (0..8).filter(|index| number >> (2 * index) & 3 != 3).map(|index| 1 << index).sum()
                }
            }
        }
        image[PARTS_OFFSET] = 0b111;
        registers.set_extended_state(&image)
    }
}

impl gdbstub::arch::Registers for Packed {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        let mut registers = Registers::default();
        self.store(&mut registers);
        registers.rip
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.into();
        Ok(())
    }
}
