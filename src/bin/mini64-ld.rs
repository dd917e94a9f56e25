//! `mini64-ld`: the linker alone, with GNU ld's command line, for compilers to call.

use std::process::ExitCode;

fn main() -> ExitCode {
    mini64_linker::run(std::env::args_os().skip(1)).into()
}
