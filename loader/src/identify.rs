//! Says what a file is when it is not what we can run.

use object::elf;

use crate::Error;

/// Files that people try to run, by their first bytes.
const SIGNATURES: [(&[u8], &str); 13] = [
    (b"\xcf\xfa\xed\xfe", "a Mach-O file, for macOS"),
    (b"\xce\xfa\xed\xfe", "a Mach-O file, for macOS"),
    (b"\xca\xfe\xba\xbe\0\0\0\x02", "a universal Mach-O file, for macOS"),
    (b"\xca\xfe\xba\xbe", "a Java class or a universal Mach-O file"),
    (b"MZ", "a PE file, for Windows"),
    (b"\0asm", "a WebAssembly module"),
    (b"!<arch>\n", "an archive of object files, which must be linked first"),
    (b"!<thin>\n", "an archive of object files, which must be linked first"),
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a zip archive"),
];

/// Checks the first 20 bytes, which every kind of ELF file lays out alike.
pub(crate) fn check(bytes: &[u8]) -> Result<(), Error> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::Foreign(describe_other(bytes)));
    }
    let Some(header) = bytes.first_chunk::<{ size_of::<elf::FileHeader32<object::LittleEndian>>() }>() else {
        return Err(Error::Truncated { size: bytes.len() as u64, needed: 64 });
    };
    let (is_64_bit, is_big_endian) = (header[4] == 2, header[5] == 2);
    let field = |at: usize| {
        let pair = [header[at], header[at + 1]];
        if is_big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
    };
    let description = match (field(16), machine_name(field(18))) {
        (_, machine) if machine != "x86-64" || !is_64_bit || is_big_endian => {
            format!("a {}-bit ELF file for {machine}", if is_64_bit { 64 } else { 32 })
        }
        (1, _) => "an object file, which must be linked first".into(),
        (2 | 3, _) if header[7] == 9 => "an executable for FreeBSD".into(),
        (2 | 3, _) => return Ok(()),
        (4, _) => "a core dump".into(),
        (other, _) => format!("an ELF file of unknown type {other}"),
    };
    Err(Error::Foreign(description))
}

fn machine_name(number: u16) -> String {
    let name = match number {
        3 => "x86 (i386)",
        8 => "MIPS",
        20 | 21 => "PowerPC",
        22 => "s390",
        40 => "ARM",
        62 => "x86-64",
        183 => "ARM (AArch64)",
        243 => "RISC-V",
        258 => "LoongArch",
        _ => return format!("processor type {number}"),
    };
    name.into()
}

fn describe_other(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(512)];
    if let Some(script) = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).strip_prefix(b"#!") {
        let line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
        return format!("a script for {}", line.trim_ascii().escape_ascii());
    }
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
        Some((_, description)) => description,
        None if start.is_empty() => "an empty file",
        None if start.iter().all(is_text) => "a text file",
        None => "data in an unknown format",
    }
    .into()
}
