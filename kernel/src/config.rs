//! What the user decides about a machine.

use mini64_cpu::{Engine, Level};

use crate::fs::PROJECT;
use crate::process::{HOME, TOTAL_MEMORY, USER, USER_NAME};
use crate::{Path, Timestamp};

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
    /// The date at which the run starts. Without one it is the host's.
    pub date: Option<Timestamp>,
    /// Hexadecimal digits from which the guest's secrets are made. Without them the host supplies fresh ones.
    pub entropy: Option<String>,
    /// Makes the run repeatable, and harmless. What the guest writes to files stays in memory, late input is waited for,
    /// [`date`](Self::date) defaults to [`Timestamp::HERMETIC`] and [`entropy`](Self::entropy) to `0`. A guest that
    /// has the [`network`](Self::network) can reach others, so for it only the first of these holds.
    pub hermetic: bool,
    /// How many bytes the guest's processes may have mapped together, not counting their first stacks.
    pub memory_limit: u64,
    /// How many bytes of the host's latest replies are kept for clones to replay.
    pub journal_capacity: usize,
    /// How many accesses to shared file mappings are recorded for clones, before those are left behind. Recording
    /// makes each access some hundred times slower.
    pub recorded_accesses: u64,
    /// How instructions are executed.
    pub engine: Engine,
    /// Which instructions the processor has.
    pub level: Level,
    /// Picks the order in which threads run. With zero they take long turns, one after the other.
    pub seed: u64,
    /// Whether Internet sockets are the host's. Sleeping then takes real time, and no random bytes are fixed.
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
            date: None,
            entropy: None,
            hermetic: false,
            memory_limit: TOTAL_MEMORY,
            journal_capacity: 64 << 20,
            recorded_accesses: u64::MAX,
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

const FIXED_ENVIRONMENT: [(&str, &str); 6] = [
    ("PATH", SEARCH_PATH),
    ("HOME", HOME),
    ("PWD", PROJECT),
    ("USER", USER_NAME),
    ("LOGNAME", USER_NAME),
    ("TERM", "xterm"),
];

/// These interpreters would otherwise order their hash tables by a secret. A server needs them to.
const FIXED_SEEDS: [(&str, &str); 2] = [("PYTHONHASHSEED", "0"), ("PERL_HASH_SEED", "0")];

impl Config {
    pub(crate) fn has_network(&self) -> bool {
        self.network || self.live
    }

    /// Whether the run must not depend on when it is made.
    pub(crate) fn is_pinned(&self) -> bool {
        self.hermetic && !self.has_network()
    }

    /// The guest's environment, as `NAME=value` strings.
    pub(crate) fn environment_strings(&self) -> Vec<Vec<u8>> {
        let seeds = FIXED_SEEDS.into_iter().filter(|_| !self.has_network());
        let fixed = FIXED_ENVIRONMENT.into_iter().filter(|_| !self.live).chain(seeds);
        let mut variables = Vec::from_iter(fixed.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        for (name, value) in &self.environment {
            match variables.iter_mut().find(|variable| variable.0 == name) {
                Some(variable) => variable.1 = value,
                None => variables.push((name, value)),
            }
        }
        variables.into_iter().map(|(name, value)| [name, b"=", value].concat()).collect()
    }
}
