//! The `mini64` command.

mod cli;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  mini64 run programs/square/m.o programs/square/sqr.o
  mini64 run --stats ./program input.txt
  mini64 link -o program start.o main.o libc.a";

/// Links, loads and runs x86-64 Linux programs, identically on any host
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an executable, or link objects and archives in memory and run the result
    Run(cli::run::Arguments),
    /// Link objects and archives into an executable; this is mini64-ld, with GNU ld's command line
    #[command(disable_help_flag = true)]
    Link {
        #[arg(value_name = "LD-ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Compile C for x86-64 Linux on any host, and link it with mini64's linker; this takes gcc's command line
    #[command(disable_help_flag = true)]
    Cc {
        #[arg(value_name = "GCC-ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    ExitCode::from(match Arguments::parse().command {
        Command::Run(arguments) => cli::run::run(&arguments).unwrap_or_else(cli::Failure::report),
        Command::Cc { arguments } => cli::cc::run(&arguments).unwrap_or_else(cli::Failure::report),
        Command::Link { arguments } => mini64::linker::run(arguments),
    })
}
