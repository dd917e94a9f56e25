//! What the user decides about a machine.

use mini64_cpu::{Engine, Level};

use crate::Path;
use crate::fs::PROJECT;
use crate::process::{HOME, TOTAL_MEMORY, USER, USER_NAME};

/// A host file or folder that the guest can reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// Where it is on the host, with no symbolic link on the way.
    pub host: Path,
    /// Where the guest finds it.
    pub guest: Path,
    /// Whether the guest may change it.
    pub writable: bool,
}

/// How a machine is set up. By default the guest reaches no host file but those that its arguments name.
#[derive(Clone, Debug)]
pub struct Config {
    /// `argv`, from the program's own name on.
    pub arguments: Vec<Vec<u8>>,
    /// Names and values that are added to the fixed environment, or replace its own.
    pub environment: Vec<(Vec<u8>, Vec<u8>)>,
    /// The host folder that is the guest's `/project`. It is writable, and the guest starts there.
    pub project: Option<Path>,
    /// The root of an x86-64 system, from which `/usr`, `/lib` and the like are mounted read-only.
    pub root: Option<Path>,
    /// Further mounts. A later one covers an earlier one.
    pub mounts: Vec<Mount>,
    /// Hexadecimal digits from which the guest's secrets are made. Without them the host supplies fresh ones.
    pub entropy: Option<String>,
    /// How many bytes the guest's processes may have mapped together, not counting their first stacks.
    pub memory_limit: u64,
    /// How many bytes of the host's latest replies are kept for clones to replay.
    pub journal_capacity: usize,
    /// How instructions are executed.
    pub engine: Engine,
    /// Which instructions the processor has.
    pub level: Level,
    /// Picks the order in which threads run. With zero they take long turns, one after the other.
    pub seed: u64,
    /// Whether Internet sockets are the host's. The clock then starts from the real date, and sleeping takes real time.
    pub network: bool,
    /// Gives up repeatability and the sandbox. The guest has the host's clock, network and whole file system, starts
    /// in [`project`](Self::project) under its real name, and has no variables but [`environment`](Self::environment).
    pub live: bool,
    /// The guest's user id and group id.
    pub user: u32,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            arguments: Vec::new(),
            environment: Vec::new(),
            project: None,
            root: None,
            mounts: Vec::new(),
            entropy: None,
            memory_limit: TOTAL_MEMORY,
            journal_capacity: 64 << 20,
            engine: Engine::default(),
            level: Level::default(),
            seed: 0,
            network: false,
            live: false,
            user: USER,
        }
    }
}

/// Where a program is looked for if its name has no slash.
pub(crate) const SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const FIXED_ENVIRONMENT: [(&str, &str); 8] = [
    ("PATH", SEARCH_PATH),
    ("HOME", HOME),
    ("PWD", PROJECT),
    ("USER", USER_NAME),
    ("LOGNAME", USER_NAME),
    ("TERM", "xterm"),
    // These interpreters would otherwise order their hash tables by a secret.
    ("PYTHONHASHSEED", "0"),
    ("PERL_HASH_SEED", "0"),
];

impl Config {
    /// The guest's environment, as `NAME=value` strings.
    pub(crate) fn environment_strings(&self) -> Vec<Vec<u8>> {
        let mut variables = FIXED_ENVIRONMENT.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec();
        if self.live {
            variables.clear();
        }
        for (name, value) in &self.environment {
            match variables.iter_mut().find(|variable| variable.0 == name) {
                Some(variable) => variable.1 = value,
                None => variables.push((name, value)),
            }
        }
        variables.into_iter().map(|(name, value)| [name, b"=", value].concat()).collect()
    }
}
