//! The time from an executable's bytes to an address space that is ready to run.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use mini64::linker::{Input, link_with_runtime};
use mini64::loader::{Executable, Image, Invocation, load};

fn loading(criterion: &mut Criterion) {
    let square = [
        Input { name: "m.o", bytes: include_bytes!("../programs/square/m.o") },
        Input { name: "sqr.o", bytes: include_bytes!("../programs/square/sqr.o") },
    ];
    let mut programs = vec![("square", link_with_runtime(&square).unwrap().elf)];
    // A static glibc program of about 2 MB.
    match std::fs::read("/bin/busybox") {
        Ok(elf) if Executable::parse(&elf).is_ok() => programs.push(("busybox", elf)),
        _ => eprintln!("skipped load/busybox: there is no x86-64 /bin/busybox"),
    }
    let mut group = criterion.benchmark_group("load");
    for (name, elf) in &programs {
        let invocation =
            Invocation { path: name.as_bytes(), arguments: &[name.as_bytes().into()], ..Invocation::default() };
        group.throughput(Throughput::Bytes(elf.len() as u64)).bench_function(*name, |bencher| {
            bencher.iter(|| {
                let executable = Executable::parse(black_box(elf)).unwrap();
                load(Image { executable: &executable, name }, None, &invocation).unwrap()
            })
        });
    }
}

criterion_group!(benches, loading);
criterion_main!(benches);
