//! `--stats` and `--stats-json`: the figures that identify a run.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use mini64::kernel::{BEHAVIOUR_VERSION, Machine};
use serde_json::{Value, json};

use super::options::MachineOptions;
use super::output::OutputFile;
use super::print_line;

/// The version of the JSON's layout.
pub const FORMAT_VERSION: u32 = 1;

/// Where the figures will go.
pub struct Report<'a> {
    as_text: bool,
    json: Option<OutputFile<'a>>,
    cpu: String,
}

impl<'a> Report<'a> {
    pub fn prepare(options: &'a MachineOptions, words: &[OsString]) -> Result<Report<'a>> {
        let json = OutputFile::check_any(&options.stats_json, words)?;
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
        let Some(file) = &self.json else { return Ok(()) };
        let object = Value::from_iter(figures.into_iter().chain([("version", json!(FORMAT_VERSION))]));
        file.write(format!("{object:#}\n"))
    }
}

/// Whether the JSON goes to standard output, by a name such as `/dev/stdout`.
pub fn needs_stdout(options: &MachineOptions) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    options.stats_json.as_deref().and_then(identity).is_some_and(|json| Some(json) == identity("/dev/stdout".as_ref()))
}
