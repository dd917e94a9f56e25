//! `--stats` and `--stats-json`: the figures that identify a run.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mini64::kernel::{BEHAVIOUR_VERSION, Machine, Printable};
use serde_json::{Value, json};

use super::options::MachineOptions;
use super::print_line;

/// The version of the JSON's layout.
const FORMAT_VERSION: u32 = 1;

/// Where the figures will go.
pub struct Report<'a> {
    as_text: bool,
    json: Option<&'a Path>,
    cpu: String,
}

impl<'a> Report<'a> {
    /// Finds out now, and not after a long run, if the file cannot be written. It is only created afterwards, since
    /// the guest might see it.
    pub fn prepare(options: &'a MachineOptions, words: &[OsString]) -> Result<Report<'a>> {
        let json = options.stats_json.as_deref();
        if let Some(path) = json {
            let real = path.canonicalize().ok().filter(|real| real.is_file());
            let is_input = real.is_some() && words.iter().any(|word| Path::new(word).canonicalize().ok() == real);
            ensure!(!is_input, "{}: it is one of the program's inputs", cannot_write(path));
            let has_folder = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
            ensure!(has_folder && !path.is_dir(), "{}: not a file's name in an existing folder", cannot_write(path));
        }
        Ok(Report { as_text: options.stats, json, cpu: options.cpu_name() })
    }

    pub fn write(&self, machine: &Machine, status: u8) -> Result<()> {
        if !self.as_text && self.json.is_none() {
            return Ok(());
        }
        let mut figures: Vec<(&str, Value)> = vec![
            ("exit", status.into()),
            ("instructions", machine.instructions().into()),
            ("system_calls", machine.system_calls().into()),
            ("digest", format!("{:016x}", machine.digest()).into()),
            ("state", format!("{:016x}", machine.state()).into()),
            ("behaviour", BEHAVIOUR_VERSION.into()),
            ("cpu", self.cpu.as_str().into()),
        ];
        figures.extend(machine.entropy().map(|entropy| ("entropy", entropy.into())));
        for (name, value) in figures.iter().filter(|_| self.as_text) {
            print_line(format_args!("{name:14}{}", value.to_string().trim_matches('"')));
        }
        let Some(path) = self.json else { return Ok(()) };
        let object = Value::from_iter(figures.into_iter().chain([("version", json!(FORMAT_VERSION))]));
        File::create(path)
            .and_then(|mut file| file.write_all(format!("{object:#}\n").as_bytes()))
            .with_context(|| cannot_write(path))
    }
}

/// Whether the JSON goes to standard output, by a name such as `/dev/stdout`.
pub fn needs_stdout(options: &MachineOptions) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    options.stats_json.as_deref().and_then(identity).is_some_and(|json| Some(json) == identity("/dev/stdout".as_ref()))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", Printable(path.as_os_str().as_bytes()))
}
