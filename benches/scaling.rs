//! Gives mini64 ten times as much of one thing, and prints in Markdown how its time and memory grow.
//!
//! `cargo bench --bench scaling -- [NAME...]` runs all of them, or those named.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod timing;

use std::fs;
use std::path::Path;

use anyhow::Result;
use timing::{Figures, MINI64, duration, is_wanted, measure, median};

const CASES: [(&str, usize); 5] =
    [("objects", 2000), ("symbols", 50_000), ("mappings", 20_000), ("threads", 400), ("entries", 5000)];

fn main() -> Result<()> {
    println!("| Of what | How many | Time | Memory | Time for ten times as many | Memory |\n|---|--:|--:|--:|--:|--:|");
    for (name, count) in CASES.into_iter().filter(|(name, _)| is_wanted(name)) {
        let (few, many) = (time(name, count)?, time(name, 10 * count)?);
        print!("| {name} | {count} | {} | {:.0} MB ", duration(few.seconds), few.megabytes);
        println!("| {:.1}x | {:.1}x |", many.seconds / few.seconds, many.megabytes / few.megabytes);
    }
    Ok(())
}

fn time(name: &str, count: usize) -> Result<Figures> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let command = prepare(folder.path(), name, count)?;
    let words = Vec::from_iter([MINI64].into_iter().chain(command.split(' ')));
    Ok(median((0..3).map(|_| Ok(measure(folder.path(), &words)?.0)).collect::<Result<_>>()?))
}

/// Makes the input, and returns mini64's arguments.
fn prepare(folder: &Path, name: &str, count: usize) -> Result<String> {
    let function = |n| format!(".section .text.f{n},\"ax\"\n.globl f{n}\nf{n}: call f{}\n", n / 2);
    let assemble = |output: &str, text: String| {
        fs::write(folder.join("source.s"), text)?;
        measure(folder, &["as", "-o", output, "source.s"])
    };
    match name {
        "objects" => {
            assemble("first.o", function(0))?;
            assemble("other.o", "here: call f0\n.data\n.quad here\n".into())?;
            (0..count).try_for_each(|n| fs::copy(folder.join("other.o"), folder.join(format!("{n}.o"))).map(drop))?;
            fs::write(folder.join("list"), String::from_iter((0..count).map(|n| format!("{n}.o\n"))))?;
            Ok("link -e f0 first.o @list".into())
        }
        "symbols" => assemble("first.o", (0..count).map(function).collect()).map(|_| "link -e f0 first.o".into()),
        _ => {
            measure(
                folder,
                &[
                    "gcc",
                    "-O1",
                    "-static",
                    "-o",
                    "many",
                    concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/many.c"),
                ],
            )?;
            Ok(format!("run ./many {name} {count}"))
        }
    }
}
