//! `--perf-map`: the file from which Linux's `perf` learns the names of compiled code.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use mini64::inspect::Program;
use mini64::kernel::Machine;

pub struct PerfMap {
    file: File,
    program: Program,
}

impl PerfMap {
    pub fn create(machine: &mut Machine, program: Program) -> Result<PerfMap> {
        let path = format!("/tmp/perf-{}.map", std::process::id());
        // One from an earlier process with this id is stale, and a link that someone has left must not be followed.
        std::fs::remove_file(&path).ok();
        let file = File::create_new(&path).with_context(|| format!("cannot create {path}"))?;
        machine.take_placements();
        Ok(PerfMap { file, program })
    }

    /// Adds what has been compiled since the last call.
    pub fn update(&mut self, machine: &mut Machine) -> Result<()> {
        let lines = machine.take_placements().into_iter().map(|placement| {
            let (host, name) = (&placement.host, self.program.name_of(machine, &placement));
            format!("{:x} {:x} {name}\n", host.start, host.end - host.start)
        });
        self.file.write_all(String::from_iter(lines).as_bytes()).context("cannot write the perf map")
    }
}
