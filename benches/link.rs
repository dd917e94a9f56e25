//! Times links in memory: a lecture example against the tiny C library, and a program against the system's glibc.

use std::fs;
use std::process::Command;

use criterion::{Criterion, criterion_group, criterion_main};
use mini64_linker::{Input, Options, link, link_with_runtime};

const SQUARE: [Input; 2] = [
    Input { name: "m.o", bytes: include_bytes!("../programs/square/m.o") },
    Input { name: "sqr.o", bytes: include_bytes!("../programs/square/sqr.o") },
];

fn tiny_library(criterion: &mut Criterion) {
    criterion.bench_function("link/tiny-libc", |bencher| bencher.iter(|| link_with_runtime(&SQUARE).unwrap()));
}

/// One of the files that an x86-64 gcc adds to a static link.
fn system_file(name: &str) -> Option<Vec<u8>> {
    let path = Command::new("x86_64-linux-gnu-gcc").arg(format!("-print-file-name={name}")).output().ok()?.stdout;
    fs::read(String::from_utf8(path).ok()?.trim_end()).ok()
}

fn glibc(criterion: &mut Criterion) {
    // The libraries need each other, so libc.a comes twice.
    let names =
        ["crt1.o", "crti.o", "crtbeginT.o", "libc.a", "libgcc.a", "libgcc_eh.a", "libc.a", "crtend.o", "crtn.o"];
    let Some(files) = names.into_iter().map(system_file).collect::<Option<Vec<_>>>() else {
        return eprintln!("skipped link/glibc: it needs x86_64-linux-gnu-gcc and a static glibc");
    };
    let system = names.iter().zip(&files).map(|(name, bytes)| Input { name, bytes });
    let inputs: Vec<_> = SQUARE.into_iter().chain(system).collect();
    for (name, gc_sections) in [("link/glibc", false), ("link/glibc-gc-sections", true)] {
        let options = Options { gc_sections, ..Options::default() };
        criterion.bench_function(name, |bencher| bencher.iter(|| link(&inputs, &options).unwrap()));
    }
}

criterion_group!(benches, tiny_library, glibc);
criterion_main!(benches);
