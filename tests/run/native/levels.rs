//! `--cpu`: a guest finds the processor that was asked for.

use object::{Object, ObjectSymbol};

use super::build;
use crate::support::{ENGINES, run};

#[test]
fn features_and_signal_frames_follow_the_level() {
    const FXSAVE: &str = "xsave 0, parts 3, size 512";
    let folder = build("levels.c", "gcc -static");
    for (level, features, frame) in [
        ("x86-64-v1", "has sse2\nis", FXSAVE),
        ("x86-64-v2", "has sse2 sse4.2 popcnt\nis x86-64-v2", FXSAVE),
        ("x86-64-v3", "has sse2 sse4.2 popcnt avx2 fma bmi2\nis x86-64-v2 x86-64-v3", "xsave 1, parts 7, size 832"),
    ] {
        for engine in ENGINES {
            let outcome = run(&folder, &["--cpu", level, "--engine", engine, "--stats", "./guest"]);
            outcome.failed(0, &format!(" {level}\n"));
            assert_eq!(outcome.stdout, format!("{features}\nsignal 4, {frame}\nchanged to 42\n"), "{engine}");
        }
    }
}

#[test]
fn an_instruction_above_the_level_is_illegal() {
    let folder = build("levels.c", "gcc -static");
    let elf = std::fs::read(folder.path().join("guest")).unwrap();
    let address = object::File::parse(&*elf).unwrap().symbol_by_name("vector").unwrap().address();
    for engine in ENGINES {
        let outcome = run(&folder, &["--cpu", "x86-64-v2", "--engine", engine, "./guest", "avx"]);
        outcome.failed(132, &format!("at {address:#x}: illegal instruction `vpxor %ymm1"));
        outcome.failed(132, "(bytes c5 ed ef d9)");
        run(&folder, &["--engine", engine, "./guest", "avx"]).succeeded();
    }
}
