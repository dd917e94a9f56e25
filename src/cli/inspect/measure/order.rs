//! `mini64 order`.

use std::path::PathBuf;

use clap::Args;
use mini64::inspect::cost::Counter;
use mini64::inspect::text::{Line, counted};
use mini64::kernel::host::Overlay;

use super::measure;
use crate::cli::inspect::{Subject, style};
use crate::cli::output::OutputFile;
use crate::cli::{Failure, explain, host, print_bytes, say};

const AFTER_HELP: &str = "\
It lists the functions that ran, so that a linker can put them together. Compile with
-ffunction-sections, since a linker can only move whole sections.

Example:
  mini64 order -o order.txt ./program typical-input.txt
  mini64 cc *.o -Wl,--symbol-ordering-file=order.txt -o ordered
  mini64 compare ./program ./ordered -- other-input.txt";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Write the list here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(Arguments { output, subject }: &Arguments) -> Result<u8, Failure> {
    let (output, guest) = (OutputFile::check_any(output, &subject.words)?, subject.guest()?);
    say("what the program writes to files is thrown away");
    let (host, captured) = Overlay::new(Box::new(host::native())).host();
    let measured = measure(&guest, None, &subject.machine, host)?;
    print_bytes(&captured.take());
    explain::ending(&measured.machine, &guest.name, &measured.ending);
    let symbols = measured.profile.symbol_order();
    if symbols.len() <= 1 {
        return Err(
            anyhow::anyhow!("{} has no symbols for its functions; it may have been stripped", guest.name).into()
        );
    }
    match output {
        Some(file) => file.write(symbols.join("\n") + "\n")?,
        None => style::print(symbols.iter().map(Line::plain))?,
    }
    let pages = counted(measured.profile.total[Counter::CodePages], "page");
    say(format_args!("{} ran, and the run used {pages} of code", counted(symbols.len() as u64, "function")));
    Ok(measured.status())
}
