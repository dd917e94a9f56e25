//! The options of every command that runs a guest.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use mini64::cpu::{Engine, Level};
use mini64::kernel::{Config, Mount, Path, Timestamp};

#[derive(Args)]
pub struct MachineOptions {
    /// How instructions are executed; the guest cannot tell
    #[arg(long, value_enum, default_value = "auto")]
    engine: EngineName,

    /// Which instructions the processor has; the others are illegal
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "x86-64-v3")]
    cpu: LevelName,

    /// Add a variable to the guest's environment; without a value, pass on your own
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,

    /// Let the guest reach a host file or folder, at the same path or at GUEST; ro makes it read-only
    #[arg(long, value_name = "HOST[:GUEST][:ro]", value_parser = parser(mount))]
    mount: Vec<Mount>,

    /// Take /usr, /lib*, /bin and /sbin from this x86-64 system instead of the host's
    #[arg(long, value_name = "DIR", value_parser = parser(folder))]
    root: Option<Path>,

    /// Switch between threads in another order, which is the same each time for the same N
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,

    /// Let the guest use your network
    #[arg(long)]
    net: bool,

    /// Give up the sandbox and repeatability: use the real clock, environment, file system and network
    #[arg(long)]
    live: bool,

    /// Start the guest's clock at this date, such as 2030-01-01 or 2030-01-01T12:30:00Z [default: now]
    #[arg(long, value_name = "DATE", value_parser = super::date::parse)]
    date: Option<Timestamp>,

    /// Make the guest's random secrets from these digits, so that a run can be repeated
    #[arg(long, value_name = "HEX", value_parser = hexadecimal)]
    entropy: Option<String>,

    /// Make every run the same: pin the date and the secrets, and throw away what the guest writes to files
    #[arg(long, conflicts_with_all = ["net", "live"])]
    pub hermetic: bool,

    /// Stop with status 124 after this many instructions
    #[arg(long, value_name = "N")]
    pub max_instructions: Option<u64>,

    /// Refuse the guest more memory than this, such as 512M or 2G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,

    /// Print each system call and signal
    #[arg(long)]
    pub strace: bool,

    /// Afterwards, print the instruction count and the hashes that identify the run
    #[arg(long)]
    pub stats: bool,

    /// Write the same as JSON
    #[arg(long, value_name = "FILE")]
    pub stats_json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    /// Interpret, and compile hot code
    Auto,
    /// Only interpret
    Interpreter,
    /// Compile all code before it runs, for tests
    Jit,
    /// Fetch, decode and execute one instruction at a time, as a textbook does
    Reference,
}

#[derive(Clone, Copy, ValueEnum)]
enum LevelName {
    /// The baseline, up to SSE2
    #[value(name = "x86-64-v1", alias = "x86-64")]
    V1,
    /// Adds SSE3 to SSE4.2 and popcnt
    #[value(name = "x86-64-v2")]
    V2,
    /// Adds AVX, AVX2, FMA and BMI
    #[value(name = "x86-64-v3")]
    V3,
}

impl MachineOptions {
    /// The processor's level, as `--cpu` spells it.
    pub fn cpu_name(&self) -> String {
        self.cpu.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// For commands that only look or measure. They must give the same result each time, and leave no trace.
    pub fn hermetic_config(&self, arguments: &[OsString]) -> Result<Config> {
        Ok(Config { hermetic: true, ..self.config(arguments)? })
    }

    pub fn config(&self, arguments: &[OsString]) -> Result<Config> {
        let defaults = Config::default();
        let inherited = std::env::vars_os().filter(|_| self.live);
        let inherited = inherited.map(|(name, value)| (name.into_encoded_bytes(), value.into_encoded_bytes()));
        Ok(Config {
            arguments: arguments.iter().map(|argument| argument.as_bytes().to_vec()).collect(),
            environment: inherited.chain(self.env.iter().filter_map(|text| variable(text))).collect(),
            seed: self.seed,
            network: self.net,
            live: self.live,
            user: if self.live { rustix::process::geteuid().as_raw() } else { defaults.user },
            project: Some(path(std::env::current_dir().context("cannot find the current folder")?)),
            root: self.root.clone().or_else(mini64::default_root),
            mounts: self.mount.clone(),
            date: self.date,
            entropy: self.entropy.clone(),
            hermetic: self.hermetic,
            memory_limit: self.max_memory.unwrap_or(defaults.memory_limit),
            engine: match self.engine {
                EngineName::Auto => Engine::Auto,
                EngineName::Interpreter => Engine::Interpreter,
                EngineName::Jit => Engine::Jit,
                EngineName::Reference => Engine::Reference,
            },
            level: match self.cpu {
                LevelName::V1 => Level::V1,
                LevelName::V2 => Level::V2,
                LevelName::V3 => Level::V3,
            },
            ..defaults
        })
    }
}

/// For values that hold paths, which need not be UTF-8.
fn parser<T: Clone + Send + Sync + 'static>(parse: fn(&OsStr) -> Result<T>) -> impl TypedValueParser<Value = T> {
    OsStringValueParser::new().try_map(move |text| parse(&text))
}

fn path(absolute: PathBuf) -> Path {
    Path::new(absolute.as_os_str().as_bytes())
}

fn folder(text: &OsStr) -> Result<Path> {
    let real = std::fs::canonicalize(text)?;
    ensure!(real.is_dir(), "not a folder");
    Ok(path(real))
}

/// A name with no value that the user's own environment lacks too is left out.
fn variable(text: &OsStr) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(<[u8]>::to_vec);
    Some((parts.next()?, parts.next().or_else(|| Some(std::env::var_os(text)?.into_encoded_bytes()))?))
}

fn mount(text: &OsStr) -> Result<Mount> {
    let (text, writable) = text.as_bytes().strip_suffix(b":ro").map_or((text.as_bytes(), true), |rest| (rest, false));
    // GUEST is absolute, which tells its colon from one in a name.
    let split = text.windows(2).position(|pair| pair == b":/");
    let host = OsStr::from_bytes(&text[..split.unwrap_or(text.len())]);
    let real = std::fs::canonicalize(host).map_err(|error| match host.as_bytes().contains(&b':') {
        true => anyhow::anyhow!("{error}; GUEST must begin with a slash"),
        false => error.into(),
    })?;
    ensure!(real.is_dir() || real.is_file(), "only folders and regular files can be mounted");
    let guest = match split {
        Some(colon) => Path::new(&text[colon + 1..]),
        None if text.starts_with(b"/") => Path::new(text),
        // The guest finds it by the same relative path.
        None => Path::new(mini64::kernel::PROJECT).join(text),
    };
    Ok(Mount { host: path(real), guest, writable })
}

fn hexadecimal(text: &str) -> Result<String> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    ensure!(!digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit()), "expected hexadecimal digits");
    Ok(digits.into())
}

fn size(text: &str) -> Result<u64> {
    let (digits, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_uppercase();
    let power =
        ["", "K", "M", "G", "T"].iter().position(|&prefix| prefix == unit.trim_end_matches("IB").trim_end_matches('B'));
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.context("expected a whole number of bytes, or one followed by K, M, G or T")
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_take_binary_units() {
        let sizes = ["4096", "64k", "512M", "2GiB", "1 TB"].map(|text| super::size(text).unwrap());
        assert_eq!(sizes, [4096, 64 << 10, 512 << 20, 2 << 30, 1 << 40]);
        assert!(["", "M", "1.5G", "-1", "3X", "99999999999T"].iter().all(|text| super::size(text).is_err()));
    }
}
