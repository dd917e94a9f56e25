//! The short way to a machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::kernel::host::{Host, NativeHost};
use crate::kernel::{Path, Program};
use crate::{Config, Machine, StartError};

/// Where Debian's and Ubuntu's cross packages install x86-64 libraries.
const CROSS_SYSROOT: &str = "/usr/x86_64-linux-gnu";

/// The x86-64 system whose programs and libraries a guest gets unless told otherwise: the host's own if it is one,
/// and else a cross-compiler's, if that is installed.
pub fn default_root() -> Option<Path> {
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Some(Path::ROOT);
    }
    std::fs::canonicalize(CROSS_SYSROOT).ok().map(|folder| Path::new(folder.as_os_str().as_bytes()))
}

/// Sets up a [`Machine`]. The guest can read the [`default_root`] and the files that its arguments name, and can
/// write to nothing but a fresh `/tmp`. It gets the real date and fresh secrets.
#[derive(Clone, Debug)]
pub struct Builder {
    elf: Option<Vec<u8>>,
    /// All the other settings, such as mounts, the engine and the seed.
    pub config: Config,
}

impl Builder {
    /// For the executable or script at a path, or by that name along the guest's `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Builder {
        Builder { elf: None, config: Config { root: default_root(), ..Config::default() } }.argument(program)
    }

    /// For an executable that is in no file, such as the [`linker`](crate::linker)'s output.
    pub fn in_memory(name: impl AsRef<OsStr>, elf: Vec<u8>) -> Builder {
        Builder { elf: Some(elf), ..Builder::new(name) }
    }

    /// Adds an argument.
    pub fn argument(mut self, argument: impl AsRef<OsStr>) -> Builder {
        self.config.arguments.push(argument.as_ref().as_bytes().into());
        self
    }

    /// Adds a variable to the guest's environment.
    pub fn variable(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Builder {
        self.config.environment.push((name.as_ref().as_bytes().into(), value.as_ref().as_bytes().into()));
        self
    }

    /// Makes every run the same, and harmless: see [`Config::hermetic`].
    pub fn hermetic(mut self) -> Builder {
        self.config.hermetic = true;
        self
    }

    /// Loads the program, with this process's standard streams as the guest's.
    pub fn start(&self) -> Result<Machine, StartError> {
        self.start_on(Box::new(NativeHost::default()))
    }

    /// Loads the program on another host, such as an [`Overlay`](crate::kernel::host::Overlay)'s.
    pub fn start_on(&self, host: Box<dyn Host>) -> Result<Machine, StartError> {
        let name = self.config.arguments.first().map_or(&[][..], Vec::as_slice);
        Machine::start(self.elf.as_deref().map_or(Program::File(name), Program::Bytes), &self.config, host)
    }
}
