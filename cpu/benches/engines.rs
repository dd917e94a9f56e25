//! How fast guest instructions are decoded, interpreted, compiled, and run once compiled.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use iced_x86::IcedError;
use iced_x86::code_asm::*;
use mini64_cpu::{AddressSpace, Contents, Engine, Processor, Register, Registers, Rights};

const CODE: u64 = 0x40_0000;
const DATA: u64 = 0x60_0000;
const BLOCKS: u64 = 100;
const BLOCK_LENGTH: u64 = 8;

/// A loop of short blocks with the usual mix: loads, stores, arithmetic and a branch.
fn program() -> Result<Vec<u8>, IcedError> {
    let mut a = CodeAssembler::new(64)?;
    for block in 0..BLOCKS as i32 {
        let mut next = a.create_label();
        a.mov(rax, qword_ptr(rbx + 8 * block))?;
        a.lea(rdx, ptr(rax + rcx * 4 + 3))?;
        a.shr(rdx, 2)?;
        a.xor(ecx, edx)?;
        a.mov(dword_ptr(rbx + 8 * block), ecx)?;
        a.movzx(esi, byte_ptr(rbx + block))?;
        a.cmp(esi, 300)?;
        a.ja(next)?;
        a.set_label(&mut next)?;
        a.zero_bytes()?;
    }
    a.jmp(CODE)?;
    a.assemble(CODE)
}

fn engines(criterion: &mut Criterion) {
    let (code, mut memory) = (program().unwrap(), AddressSpace::new());
    memory.map(CODE..CODE + 0x1_0000, Rights::EXECUTE, Contents::Bytes { bytes: &code, offset: 0 }, "code").unwrap();
    memory.map(DATA..DATA + 0x1000, Rights::WRITE, Contents::Zeros, "data").unwrap();
    let one_turn = BLOCKS * BLOCK_LENGTH;
    // Rewriting the code makes the processor forget it, so that it is decoded or compiled each time.
    for (name, engine, instructions, forgets) in [
        ("decode", Engine::Interpreter, one_turn, true),
        ("interpret", Engine::Interpreter, 1000 * one_turn, false),
        ("compile", Engine::Jit, one_turn, true),
        ("run compiled", Engine::Auto, 1000 * one_turn, false),
    ] {
        let mut processor = Processor::new(engine);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(instructions)).bench_function("instructions", |bencher| {
            bencher.iter(|| {
                let mut registers = Registers::default();
                (registers.rip, registers[Register::Rbx]) = (CODE, DATA);
                if forgets {
                    memory.poke(CODE, &code).unwrap();
                }
                assert_eq!(
                    processor.run(&mut registers, &mut memory, 0, instructions, None).instructions,
                    instructions
                );
            })
        });
    }
}

criterion_group!(benches, engines);
criterion_main!(benches);
