//! A finished system call as one line, in the manner of `strace`.

use super::argument::Sort;
use super::memory::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE,
};
use super::paths::AT_FDCWD;
use super::{names, table};
use crate::Signal;
use crate::file::flags::*;
use crate::fs::PATH_MAX;
use crate::kernel::Kernel;
use crate::memory::Reader;
use crate::process::State;
use crate::wait::{Outcome, Unfinished};

/// How much of a buffer is shown.
const PREVIEW: u64 = 32;

macro_rules! named {
    ($($name:ident),*) => { &[$(($name, stringify!($name))),*] };
}

pub(super) fn line(kernel: &Kernel, number: u64, arguments: [u64; 6], outcome: Outcome) -> String {
    let name = names::name(number);
    let sorts = table::signature(number).map_or(&[Sort::Pointer; 6][..], |(_, sorts)| sorts);
    let shown = sorts.iter().zip(arguments).enumerate().map(|(index, (&sort, value))| match (sort, outcome) {
        (Sort::Given, _) => buffer(kernel, value, arguments[index + 1]),
        (Sort::Filled, Ok(length)) => buffer(kernel, value, length),
        _ => argument(kernel, sort, value),
    });
    let result = match outcome {
        _ if kernel.thread().state == State::Exited => "?".into(),
        Ok(address) if ["brk", "mmap", "mremap"].contains(&&*name) => format!("{address:#x}"),
        Ok(value) => (value as i64).to_string(),
        Err(Unfinished::Failed(error)) => format!("-1 {error:?} ({error})"),
        Err(_) => "? (interrupted by a signal)".into(),
    };
    format!("{name}({}) = {result}", shown.collect::<Vec<_>>().join(", "))
}

fn argument(kernel: &Kernel, sort: Sort, value: u64) -> String {
    let (int, bits) = (value as i32, value as u32);
    let reader = Reader::for_tracer(&kernel.memory().space);
    match sort {
        Sort::At if int == AT_FDCWD => "AT_FDCWD".into(),
        Sort::Int | Sort::At => int.to_string(),
        Sort::Long => (value as i64).to_string(),
        Sort::Size => value.to_string(),
        Sort::Length => bits.to_string(),
        Sort::Flags => flags(bits, &[], "0"),
        Sort::Mode => format!("0{:o}", bits & 0xffff),
        Sort::Signal => Signal::new(int).map_or_else(|_| int.to_string(), |signal| format!("{signal:?}")),
        Sort::OpenFlags => {
            let access = flags(bits & O_ACCMODE, named![O_WRONLY, O_RDWR], "O_RDONLY");
            let names = named![
                O_CREAT,
                O_EXCL,
                O_NOCTTY,
                O_TRUNC,
                O_APPEND,
                O_NONBLOCK,
                O_LARGEFILE,
                O_DIRECTORY,
                O_NOFOLLOW,
                O_CLOEXEC,
                O_PATH
            ];
            format!("{access}|{}", flags(bits & !O_ACCMODE, names, "")).trim_end_matches('|').into()
        }
        Sort::Protection => flags(bits, named![PROT_READ, PROT_WRITE, PROT_EXEC], "PROT_NONE"),
        Sort::MapFlags => {
            flags(bits, named![MAP_SHARED, MAP_PRIVATE, MAP_FIXED, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE], "0")
        }
        Sort::Text => reader.string(value, PATH_MAX).map_or_else(|_| pointer(value), |text| quoted(&text)),
        Sort::Texts => reader.strings(value).map_or_else(
            |_| pointer(value),
            |texts| format!("[{}]", texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", ")),
        ),
        Sort::Pointer | Sort::Given | Sort::Filled => pointer(value),
    }
}

fn flags(bits: u32, names: &[(u32, &str)], none: &str) -> String {
    let unnamed = names.iter().fold(bits, |rest, (bit, _)| rest & !bit);
    let mut parts: Vec<String> =
        names.iter().filter(|(bit, _)| bits & bit != 0).map(|(_, name)| name.to_string()).collect();
    parts.extend((unnamed != 0).then(|| format!("{unnamed:#x}")));
    if parts.is_empty() { none.into() } else { parts.join("|") }
}

fn buffer(kernel: &Kernel, address: u64, length: u64) -> String {
    let mut bytes = vec![0; length.min(PREVIEW) as usize];
    match kernel.memory().space.read(address, &mut bytes) {
        Ok(()) => quoted(&bytes) + if length > PREVIEW { "..." } else { "" },
        Err(_) => pointer(address),
    }
}

fn pointer(address: u64) -> String {
    if address == 0 { "NULL".into() } else { format!("{address:#x}") }
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii())
}
