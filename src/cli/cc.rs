//! `mini64 cc`: a C compiler for x86-64 Linux, whatever the host is, with mini64's linker.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use mini64::linker::RUNTIME;

use super::{Failure, status};

/// In order of preference. Each is asked what it compiles for, since `gcc` on an ARM host is for ARM.
const COMPILERS: [&str; 5] = [
    "gcc",
    "x86_64-linux-gnu-gcc",
    "x86_64-unknown-linux-gnu-gcc",
    "x86_64-linux-musl-gcc",
    "x86_64-unknown-linux-musl-gcc",
];

macro_rules! headers {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../programs/libc/include/", $name)))),*] };
}

/// Those of the built-in C library.
const HEADERS: [(&str, &str); 4] = headers!["math.h", "stdio.h", "stdlib.h", "string.h"];

/// With any of these, the compiler stops before linking.
const NOT_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
/// Without any of these the result is static, so that it runs on any host as it is.
const KINDS_OF_OUTPUT: [&str; 5] = ["-static", "-static-pie", "-pie", "-shared", "-r"];

/// Compilers run a program called `ld`, and this one is mini64's.
const LINKER_SCRIPT: &str = "#!/bin/sh\nexec \"$MINI64\" link \"$@\"\n";

/// Returns the compiler's exit status.
pub fn run(arguments: &[OsString]) -> Result<u8, Failure> {
    let has_any = |options: &[&str]| arguments.iter().any(|argument| options.iter().any(|option| argument == option));
    let tools = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut command = match COMPILERS.into_iter().find(|name| is_for_x86_64_linux(name)) {
        Some(name) => Command::new(name),
        None => clang(tools.path()).context("cannot unpack the built-in headers")?,
    };
    command.args(arguments);
    // Asked only for its version or the like, a compiler would take what is added here as something to link.
    if !has_any(&NOT_LINKING) && arguments.iter().any(|argument| Path::new(argument).is_file() || argument == "-") {
        add_linker(&mut command, tools.path(), !has_any(&["-nostdlib"])).context("cannot set up the linker")?;
        command.args((!has_any(&KINDS_OF_OUTPUT)).then_some("-static"));
    }
    // Ctrl-C reaches the compiler too, and the folder is removed once that has ended.
    ctrlc::set_handler(|| ()).context("cannot leave Ctrl-C to the compiler")?;
    let ending = command.status().map_err(|error| {
        let advice = "install gcc for x86-64 Linux (on Debian, gcc-x86-64-linux-gnu) or clang";
        Failure::new(status::NOT_FOUND, anyhow!("cannot run {}: {error}; {advice}", command.get_program().display()))
    })?;
    Ok(ending.code().map_or_else(|| status::KILLED + ending.signal().unwrap_or(0) as u8, |code| code as u8))
}

fn is_for_x86_64_linux(compiler: &str) -> bool {
    let target = Command::new(compiler).arg("-dumpmachine").output().map(|output| output.stdout).unwrap_or_default();
    target.starts_with(b"x86_64-") && String::from_utf8_lossy(&target).contains("linux")
}

/// Clang can compile for any target, but brings no C library for it.
fn clang(tools: &Path) -> Result<Command> {
    HEADERS.into_iter().try_for_each(|(name, text)| fs::write(tools.join(name), text))?;
    let mut command = Command::new("clang");
    command.args(["--target=x86_64-linux-gnu", "-nostdlibinc", "-fno-pie", "-isystem"]).arg(tools);
    Ok(command)
}

fn add_linker(command: &mut Command, tools: &Path, wants_library: bool) -> Result<()> {
    let linker = tools.join("ld");
    fs::write(&linker, LINKER_SCRIPT)?;
    fs::set_permissions(&linker, fs::Permissions::from_mode(0o700))?;
    command.env("MINI64", std::env::current_exe()?);
    if command.get_program() != "clang" {
        command.arg("-B").arg(tools);
        return Ok(());
    }
    let [start, library] = ["start.o", "libc.a"].map(|name| tools.join(name));
    fs::write(&start, RUNTIME[0].bytes)?;
    fs::write(&library, RUNTIME[1].bytes)?;
    // The library has its mathematics built in.
    fs::write(tools.join("libm.a"), "!<arch>\n")?;
    let mut choice = OsString::from("--ld-path=");
    choice.push(linker);
    command.arg(choice).args(["-nostdlib", "-L"]).arg(tools);
    // The user's `-x c` must not apply to these.
    command.args(["-x", "none"]).args(wants_library.then_some([start, library]).into_iter().flatten());
    Ok(())
}
