//! Links one program in several ways, for `compare`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use crate::cli::{Failure, status};

/// The median of this many links is reported.
const ROUNDS: usize = 5;
const OWN_LINKER: &str = "mini64-ld";

#[derive(Args)]
pub struct LinkOptions {
    /// Build the programs with this compiler or linker command, which has no -o, for each linker and set of flags
    #[arg(long, value_name = "COMMAND")]
    pub link: Option<String>,

    /// A linker to try, such as mini64-ld, ld.bfd, ld.lld, mold or wild [default: the command's own]
    #[arg(long, value_name = "PROGRAM", requires = "link", value_delimiter = ',')]
    linker: Vec<String>,

    /// A set of flags to try at the end of the command; '' is none
    #[arg(long, value_name = "FLAGS", requires = "link", allow_hyphen_values = true)]
    flags: Vec<String>,
}

/// One way to build the program.
pub struct Build {
    pub name: String,
    /// An executable, or an object to link in memory.
    pub path: PathBuf,
    pub map: Option<PathBuf>,
    pub link_time: Option<Duration>,
}

impl LinkOptions {
    /// The executables go in `folder`.
    pub fn build_all(&self, command: &str, folder: &Path) -> Result<Vec<Build>, Failure> {
        let each = |choices: &[String]| if choices.is_empty() { vec![String::new()] } else { choices.to_vec() };
        let mut builds = Vec::new();
        for linker in each(&self.linker) {
            for flags in each(&self.flags) {
                let name = format!("{} {flags}", if self.linker.len() > 1 || flags.is_empty() { &linker } else { "" });
                let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("plain");
                let built = build(name, &format!("{command} {flags}"), &linker, &folder.join(builds.len().to_string()));
                builds.push(
                    built.map_err(|error| {
                        Failure::new(status::LINK_ERROR, error.context(format!("cannot link {name}")))
                    })?,
                );
            }
        }
        Ok(builds)
    }
}

fn build(name: &str, command: &str, linker: &str, folder: &Path) -> Result<Build> {
    let words = shlex::split(command)
        .filter(|words| !words.is_empty())
        .context("the command is empty, or a quote is not closed")?;
    ensure!(!words.iter().any(|word| word == "-o"), "leave -o out of the command");
    let mut words = Vec::from_iter(words.into_iter().map(OsString::from));
    let program = Path::new(&words[0]).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_linker = program.split(['.', '-']).any(|part| ["ld", "lld", "mold", "wild"].contains(&part));
    std::fs::create_dir(folder)?;
    match linker {
        "" => {}
        _ if is_linker => words[0] = find(linker)?.into(),
        _ => {
            // A compiler runs whatever is called `ld` in the folder that -B names.
            std::os::unix::fs::symlink(find(linker)?, folder.join("ld"))?;
            words.extend(["-B".into(), folder.into()]);
        }
    }
    let (path, map) = (folder.join("program"), folder.join("map"));
    let link = |extra: &[OsString]| {
        // Replacing a file takes longer than making a new one.
        _ = std::fs::remove_file(&path);
        let start = Instant::now();
        let run =
            Command::new(&words[0]).args(&words[1..]).args(extra).arg("-o").arg(&path).stdin(Stdio::null()).output();
        let output = run.with_context(|| format!("cannot run {program}"))?;
        if output.status.success() {
            Ok(start.elapsed())
        } else {
            Err(anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim_end()))
        }
    };
    let mut option = OsString::from("-Map=");
    option.push(&map);
    // Not every linker writes a map.
    let has_map = link(&["-Xlinker".into(), option][usize::from(is_linker)..]).is_ok() && map.exists();
    let mut times = (0..ROUNDS).map(|_| link(&[])).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(Build { name: name.into(), path, map: has_map.then_some(map), link_time: Some(times[ROUNDS / 2]) })
}

fn find(linker: &str) -> Result<PathBuf> {
    let beside = std::env::current_exe()
        .ok()
        .map(|own| own.with_file_name(OWN_LINKER))
        .filter(|path| linker == OWN_LINKER && path.exists());
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let on_path = || std::env::split_paths(&folders).map(|folder| folder.join(linker)).find(|path| path.is_file());
    let found = if linker.contains('/') { Some(linker.into()) } else { beside.or_else(on_path) };
    Ok(std::path::absolute(found.filter(|path| path.is_file()).with_context(|| format!("{linker} is not installed"))?)?)
}
