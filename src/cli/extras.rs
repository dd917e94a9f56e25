//! What goes with an installed `mini64`: shell completions, manual pages and the example programs.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, Command};
use include_dir::{Dir, include_dir};

use super::{Failure, print_report, say};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/programs");

const COMPLETION_EXAMPLES: &str = "\
Examples:
  mini64 completions bash > ~/.local/share/bash-completion/completions/mini64
  mini64 completions fish > ~/.config/fish/completions/mini64.fish";

#[derive(Args)]
#[command(after_help = COMPLETION_EXAMPLES)]
pub struct CompletionArguments {
    /// The shell that will read them
    shell: clap_complete::Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  mini64 man ~/.local/share/man/man1 && man mini64-run")]
pub struct ManualArguments {
    /// Where the pages go
    folder: PathBuf,
}

#[derive(Args)]
#[command(after_help = "Example:\n  mini64 examples && mini64 stack --at func2 programs/frames/frames.o")]
pub struct ExampleArguments {
    /// The new folder that they go in
    #[arg(default_value = "programs")]
    folder: PathBuf,
}

pub fn completions(arguments: &CompletionArguments, mut command: Command) -> Result<u8, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "mini64", &mut script);
    Ok(print_report(&script).map(|()| 0)?)
}

pub fn manual(ManualArguments { folder }: &ManualArguments, command: Command) -> Result<u8, Failure> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    Ok(written.map(|()| 0).with_context(|| format!("cannot write the pages in {}", folder.display()))?)
}

pub fn examples(ExampleArguments { folder }: &ExampleArguments) -> Result<u8, Failure> {
    let unpack = || {
        ensure!(folder.symlink_metadata().is_err(), "it exists already");
        // The folder gets its name only when it is whole.
        let draft = tempfile::tempdir_in(std::path::absolute(folder)?.with_file_name(""))?;
        std::fs::create_dir(draft.path().join("all"))?;
        EXAMPLES.extract(draft.path().join("all"))?;
        Ok(std::fs::rename(draft.path().join("all"), folder)?)
    };
    unpack().with_context(|| format!("cannot unpack the examples as {}", folder.display()))?;
    say(format_args!("see {}", folder.join("README.md").display()));
    Ok(0)
}
