//! The choices that concern the dynamic linker.

use object::elf;

/// The choices that concern the dynamic linker. They make no difference to a static executable.
#[derive(Clone, Debug)]
pub struct DynamicOptions {
    /// The program that loads the executable's libraries.
    pub interpreter: Interpreter,
    /// The name under which programs will ask for this library.
    pub soname: Option<Vec<u8>>,
    /// Folders in which the dynamic linker is to look for libraries.
    pub run_paths: Vec<Vec<u8>>,
    /// Record them as `DT_RUNPATH`, which `LD_LIBRARY_PATH` overrides, rather than as `DT_RPATH`.
    pub uses_runpath: bool,
    /// Export all of an executable's symbols, not only those that its libraries mention.
    pub exports_all: bool,
    /// Archives whose symbols are not exported, by file name, or `ALL`.
    pub excluded_archives: Vec<Vec<u8>>,
    /// Which of a library's own definitions it uses even if another module has one too.
    pub symbolic: Symbolic,
    /// Whether a library that the link uses may need symbols that nothing defines. By default only if making a library.
    pub allows_undefined_in_libraries: Option<bool>,
    /// Whether a version script may name symbols that are not defined.
    pub allows_undefined_versions: bool,
    /// Whether read-only sections may need dynamic relocations.
    pub allows_patching_code: bool,
    /// Whether an executable may copy a library's variables.
    pub copies_variables: bool,
    /// Write relative relocations in the compact form that needs glibc 2.36.
    pub packs_relocations: bool,
    /// Add GNU's hash table of symbols.
    pub gnu_hash: bool,
    /// Add the original, slower, hash table of symbols.
    pub sysv_hash: bool,
    /// The function that runs when the output has been loaded.
    pub init: Vec<u8>,
    /// The function that runs before it is unloaded.
    pub fini: Vec<u8>,
    /// The `DF_1_` flags of ELF, such as `DF_1_NOW`, which turns off lazy binding.
    pub flags: u64,
}

/// The program that loads an executable's libraries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interpreter {
    /// glibc's.
    Default,
    /// The one at this path.
    Named(Vec<u8>),
    /// None: the executable relocates itself.
    None,
}

/// Which of a library's own definitions it uses even if another module has one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbolic {
    /// None of those that it exports.
    Nothing,
    /// Its functions.
    Functions,
    /// All but those that a dynamic list names.
    Unlisted,
    /// All.
    All,
}

impl Default for DynamicOptions {
    fn default() -> Self {
        Self {
            interpreter: Interpreter::Default,
            soname: None,
            run_paths: Vec::new(),
            uses_runpath: true,
            exports_all: false,
            excluded_archives: Vec::new(),
            symbolic: Symbolic::Nothing,
            allows_undefined_in_libraries: None,
            allows_undefined_versions: true,
            allows_patching_code: true,
            copies_variables: true,
            packs_relocations: false,
            gnu_hash: true,
            sysv_hash: true,
            init: b"_init".into(),
            fini: b"_fini".into(),
            flags: 0,
        }
    }
}

impl DynamicOptions {
    pub(crate) fn binds_now(&self) -> bool {
        self.flags & elf::DF_1_NOW.0 != 0
    }

    pub(crate) fn routines(&self) -> [&[u8]; 2] {
        [&self.init, &self.fini]
    }

    pub(crate) fn interpreter_path(&self) -> Option<&[u8]> {
        match &self.interpreter {
            Interpreter::Default => Some(b"/lib64/ld-linux-x86-64.so.2"),
            Interpreter::Named(path) => Some(path),
            Interpreter::None => None,
        }
    }
}
