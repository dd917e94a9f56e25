//! The `mini64` command.

mod cli;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use cli::extras;
use cli::inspect::measure::{bench, compare, order};
use cli::inspect::{debug, gdb, pictures, trace};

const EXAMPLES: &str = "\
Examples:
  mini64 examples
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

// Only the chosen command's options are set up, which a short run would otherwise notice.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run an executable, or link objects and archives in memory and run the result
    Run(cli::run::Arguments),
    /// Link objects and archives into an executable; this is mini64-ld, with GNU ld's command line
    #[command(disable_help_flag = true, after_help = "Example:\n  mini64 link -o program start.o main.o libc.a")]
    Link {
        #[arg(value_name = "LD-ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Compile C for x86-64 Linux on any host, and link it with mini64's linker; this takes gcc's command line
    #[command(after_help = "Examples:\n  mini64 cc -O2 -o hello hello.c\n  mini64 cc hello.c -Wl,--explain")]
    Cc {
        #[arg(value_name = "GCC-ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Draw a program's address space at some moment of its run
    Map(pictures::MapArguments),
    /// Draw its stack frames, slot by slot
    Stack(pictures::StackArguments),
    /// Step through it, forwards and backwards
    Debug(debug::Arguments),
    /// Open gdb on it
    Gdb(gdb::Arguments),
    /// Wait for gdb or lldb to connect to it
    Gdbserver(gdb::ServerArguments),
    /// Write a web page that replays its run, line by line
    Trace(trace::Arguments),
    /// Count what its run costs, exactly and repeatably
    Bench(bench::Arguments),
    /// Measure several builds of it side by side
    Compare(compare::Arguments),
    /// List the functions that it runs, for a linker's --symbol-ordering-file
    Order(order::Arguments),
    /// Unpack the example programs
    Examples(extras::ExampleArguments),
    /// Print the completions of these commands for a shell
    Completions(extras::CompletionArguments),
    /// Write a manual page for each of them
    Man(extras::ManualArguments),
}

fn main() -> ExitCode {
    let status = match Arguments::parse().command {
        Command::Run(arguments) => cli::run::run(&arguments),
        Command::Link { arguments } => Ok(mini64::linker::run(arguments)),
        Command::Cc { arguments } => cli::cc::run(&arguments),
        Command::Map(arguments) => pictures::map(&arguments),
        Command::Stack(arguments) => pictures::stack(&arguments),
        Command::Debug(arguments) => debug::run(&arguments),
        Command::Gdb(arguments) => gdb::attach(&arguments),
        Command::Gdbserver(arguments) => gdb::serve(&arguments),
        Command::Trace(arguments) => trace::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Order(arguments) => order::run(&arguments),
        Command::Examples(arguments) => extras::examples(&arguments),
        Command::Completions(arguments) => extras::completions(&arguments, Arguments::command()),
        Command::Man(arguments) => extras::manual(&arguments, Arguments::command()),
    };
    ExitCode::from(status.unwrap_or_else(cli::Failure::report))
}
