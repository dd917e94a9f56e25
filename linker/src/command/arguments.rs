//! GNU ld's command line. It is parsed by hand because order matters in it, and long options may have one dash or two.
//!
//! This file has the grammar, and the options that concern inputs. `switches.rs` has the rest.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{env, vec};

use super::{as_path, response};
use crate::dynamic::Interpreter;
use crate::input::{Mode, Origin};
use crate::name::printable;
use crate::options::{Options, OutputKind};

pub enum Request {
    Help,
    Version,
    Link(Box<Arguments>),
}

#[derive(Default)]
pub struct Arguments {
    pub options: Options,
    pub operands: Vec<Operand>,
    pub output: PathBuf,
    pub folders: Vec<Vec<u8>>,
    pub default_folders: bool,
    /// Where to look for the libraries that shared libraries need. Each may be several, with colons between them.
    pub dependency_folders: Vec<Vec<u8>>,
    pub sysroot: Vec<u8>,
    pub response_files: Vec<PathBuf>,
    pub map_file: Option<PathBuf>,
    pub why_extract_file: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub fatal_warnings: bool,
    pub hides_warnings: bool,
    pub show_version: bool,
    pub forks: bool,
}

#[derive(Clone)]
pub enum Operand {
    File(PathBuf, Mode),
    /// A file after `-b binary`.
    Data(PathBuf),
    Library(Vec<u8>, Mode),
    Group(Vec<Operand>),
    Text(TextKind, PathBuf, Mode),
}

/// The text files that options name.
#[derive(Clone, Copy)]
pub enum TextKind {
    Script,
    VersionScript,
    DynamicList,
    SymbolOrder,
}

impl Arguments {
    /// A leading `=` or `$SYSROOT` in a path stands for the sysroot.
    pub fn in_sysroot(&self, path: &[u8]) -> PathBuf {
        match path.strip_prefix(b"=").or_else(|| path.strip_prefix(b"$SYSROOT")) {
            Some(rest) => as_path(&[&self.sysroot, rest].concat()).into(),
            None => as_path(path).into(),
        }
    }

    /// All the files that the link writes.
    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.output].into_iter().chain(&self.map_file).chain(&self.why_extract_file).chain(&self.dependency_file)
    }
}

pub fn parse(arguments: impl Iterator<Item = Vec<u8>>) -> Result<Request, String> {
    let (words, response_files) = response::expand(arguments)?;
    // Compilers pass these along with everything else that they would pass, whether or not it could be honoured.
    let asks = |option: &[u8]| {
        words.iter().any(|word| word.strip_prefix(b"-").is_some_and(|w| w == option || w == &option[1..]))
    };
    if asks(b"-help") {
        return Ok(Request::Help);
    } else if asks(b"-version") {
        return Ok(Request::Version);
    }
    let arguments = Arguments {
        output: "a.out".into(),
        default_folders: true,
        forks: true,
        response_files,
        ..Arguments::default()
    };
    let mut parser = Parser { words: words.into_iter(), arguments, ..Parser::default() };
    let mut options = Options::default();
    while let Some(word) = parser.words.next() {
        if word.starts_with(b"-") {
            parser.option(&word, &mut options).map_err(|reason| format!("{}: {reason}", printable(&word)))?;
        } else if parser.takes_raw_data {
            parser.arguments.operands.push(Operand::Data(as_path(&word).into()));
        } else {
            parser.arguments.operands.push(Operand::File(as_path(&word).into(), parser.mode));
        }
    }
    parser.arguments.options = options;
    parser.finish()
}

/// Whether a word with one dash is a long option, though it could be read as a short one with its value: `-unique` is
/// not `-u nique`. GNU ld takes any abbreviation of a long option in that way.
fn is_long_in_gnu_ld(name: &str) -> bool {
    const LOOKALIKES: &str = "build-id eh-frame-hdr embedded-relocs emit-relocs enable-new-dtags \
        enable-non-contiguous-regions-warnings end-group entry error-handling-script error-unresolved-symbols \
        exclude-libs export-dynamic hash-size hash-style help map-whole-files max-cache-size mri-script \
        orphan-handling out-implib Tbss Tdata Tldata-segment Trodata-segment Ttext-segment undefined unique \
        unresolved-symbols";
    // `-e`, `-u` and `-y` take symbols, which have no dashes. This covers the options of later versions.
    let is_no_symbol = name.starts_with(['e', 'u', 'y']) && name.contains('-');
    is_no_symbol || (name.len() > 1 && LOOKALIKES.split(' ').any(|long| long.starts_with(name)))
}

#[derive(Default)]
pub struct Parser {
    words: vec::IntoIter<Vec<u8>>,
    /// The value written in the same word as the current option, until it is used.
    pub attached: Option<Vec<u8>>,
    pub arguments: Arguments,
    mode: Mode,
    saved_modes: Vec<Mode>,
    takes_raw_data: bool,
    /// Where in the operands each open group starts.
    groups: Vec<usize>,
}

impl Parser {
    fn option(&mut self, word: &[u8], options: &mut Options) -> Result<(), String> {
        let has_two_dashes = word.starts_with(b"--");
        let body = &word[1 + usize::from(has_two_dashes)..];
        let mut parts = body.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        self.attached = parts.next().map(Vec::from);

        // A word is first tried as a long option. `-output` and the like are the exception: it is `-o utput`.
        let may_be_long = has_two_dashes || (name.len() > 1 && (!name.starts_with('o') || is_long_in_gnu_ld(&name)));
        let mut known = may_be_long && self.apply(&name, options)?;
        if let (false, false, [letter, rest @ ..]) = (known, has_two_dashes || is_long_in_gnu_ld(&name), body) {
            self.attached = (!rest.is_empty()).then(|| rest.into());
            known = self.apply(&char::from(*letter).to_string(), options)? && self.attached.is_none();
        }
        match (known, &self.attached) {
            (false, _) => Err("this option is not supported; --help lists those that are".into()),
            (true, Some(_)) => Err("this option takes no value".into()),
            (true, None) => Ok(()),
        }
    }

    pub fn value(&mut self) -> Result<Vec<u8>, String> {
        self.attached.take().or_else(|| self.words.next()).ok_or_else(|| "this option needs a value".into())
    }

    pub fn path(&mut self) -> Result<PathBuf, String> {
        self.value().map(|value| as_path(&value).into())
    }

    /// Acts on the option called `name`. Returns whether there is one.
    fn apply(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        Ok(self.apply_to_inputs(name)? || self.apply_setting(name, options)?)
    }

    fn apply_to_inputs(&mut self, name: &str) -> Result<bool, String> {
        const MAX_GROUP_DEPTH: usize = 100;
        let mut operand = None;
        let text = |parser: &mut Self, kind| parser.path().map(|path| Some(Operand::Text(kind, path, parser.mode)));
        match name {
            "l" | "library" => operand = Some(Operand::Library(self.value()?, self.mode)),
            "T" | "script" => operand = text(self, TextKind::Script)?,
            "version-script" => operand = text(self, TextKind::VersionScript)?,
            "dynamic-list" => operand = text(self, TextKind::DynamicList)?,
            "symbol-ordering-file" => operand = text(self, TextKind::SymbolOrder)?,
            "L" | "library-path" => self.value().map(|folder| self.arguments.folders.push(folder))?,
            "b" | "format" => {
                self.takes_raw_data = self.choice(&[("binary", true), ("elf64-x86-64", false), ("default", false)])?;
            }
            "sysroot" => self.arguments.sysroot = self.value()?,
            "nostdlib" => self.arguments.default_folders = false,
            "static" | "Bstatic" | "dn" | "non_shared" => self.mode.archives_only = true,
            "Bdynamic" | "dy" | "call_shared" => self.mode.archives_only = false,
            "whole-archive" | "no-whole-archive" => self.mode.whole_archive = name == "whole-archive",
            "as-needed" | "no-as-needed" => self.mode.as_needed = name == "as-needed",
            "push-state" => self.saved_modes.push(self.mode),
            "pop-state" => self.mode = self.saved_modes.pop().ok_or("there is no --push-state before it")?,
            "(" | "start-group" if self.groups.len() == MAX_GROUP_DEPTH => return Err("nested too deeply".into()),
            "(" | "start-group" => self.groups.push(self.arguments.operands.len()),
            ")" | "end-group" => self.end_group().ok_or("there is no --start-group before it")?,
            _ => return Ok(false),
        }
        self.arguments.operands.extend(operand);
        Ok(true)
    }

    fn end_group(&mut self) -> Option<()> {
        let group = self.arguments.operands.split_off(self.groups.pop()?);
        self.arguments.operands.push(Operand::Group(group));
        Some(())
    }

    fn finish(mut self) -> Result<Request, String> {
        while self.end_group().is_some() {}
        let Self { mut arguments, mode, .. } = self;
        if arguments.operands.is_empty() {
            return if arguments.show_version {
                Ok(Request::Version)
            } else {
                Err("no input files; try --help".into())
            };
        }
        let options = &mut arguments.options;
        let output = arguments.output.clone().into_os_string().into_vec();
        options.output_name = Origin { file: &output, member: None }.base_name().into();
        if options.kind == OutputKind::Pie && mode.archives_only && options.dynamic.interpreter == Interpreter::Default
        {
            options.dynamic.interpreter = Interpreter::None;
        }
        if options.dynamic.run_paths.is_empty() {
            options
                .dynamic
                .run_paths
                .extend(env::var_os("LD_RUN_PATH").filter(|it| !it.is_empty()).map(OsStringExt::into_vec));
        }
        options.questions.map = arguments.map_file.is_some();
        options.questions.why_extract = arguments.why_extract_file.is_some();
        options.check().map_err(|error| error.to_string())?;
        Ok(Request::Link(Box::new(arguments)))
    }
}
