//! `--stats` and `--stats-json`: the figures that identify a run.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use mini64::kernel::{BEHAVIOUR_VERSION, Machine};
use serde_json::{Value, json};

use super::options::MachineOptions;
use super::output::OutputFile;
use super::{date, print_line};

/// The version of the JSON's layout.
pub const FORMAT_VERSION: u32 = 1;

/// Where the figures will go.
pub struct Report<'a> {
    as_text: bool,
    json: Option<OutputFile<'a>>,
    cpu: String,
    is_hermetic: bool,
}

impl<'a> Report<'a> {
    pub fn prepare(options: &'a MachineOptions, words: &[OsString]) -> Result<Report<'a>> {
        let json = OutputFile::check_any(&options.stats_json, words)?;
        Ok(Report { as_text: options.stats, json, cpu: options.cpu_name(), is_hermetic: options.hermetic })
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
        let pins = pinned_inputs(machine)?;
        figures.extend(pins.iter().map(|(name, value)| (*name, value.as_str().into())));
        if machine.clues().input_was_late {
            figures.push(("late_input", true.into()));
        }
        if !pins.is_empty() {
            let options = pins.iter().map(|(name, value)| format!("--{name} {value}"));
            // Pinned secrets must not come to be used on real files.
            let options = self.is_hermetic.then(|| "--hermetic".into()).into_iter().chain(options);
            figures.push(("repeat", Vec::from_iter(options).join(" ").into()));
        }
        for (name, value) in figures.iter().filter(|_| self.as_text) {
            print_line(format_args!("{name:14}{}", value.to_string().trim_matches('"')));
        }
        let Some(file) = &self.json else { return Ok(()) };
        let object = Value::from_iter(figures.into_iter().chain([("version", json!(FORMAT_VERSION))]));
        file.write(format!("{object:#}\n"))
    }
}

/// The inputs that the run has used and that an option can pin, each under its option's name.
fn pinned_inputs(machine: &Machine) -> Result<Vec<(&'static str, String)>> {
    let date = machine.date().map(date::show).transpose()?.map(|date| ("date", date));
    let entropy = machine.entropy().map(|entropy| ("entropy", entropy.into()));
    Ok(date.into_iter().chain(entropy).collect())
}

/// Whether the JSON goes to standard output, by a name such as `/dev/stdout`.
pub fn needs_stdout(options: &MachineOptions) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    options.stats_json.as_deref().and_then(identity).is_some_and(|json| Some(json) == identity("/dev/stdout".as_ref()))
}
