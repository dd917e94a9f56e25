//! GNU ld's command line. It is parsed by hand because order matters in it, and long options may have one dash or two.
//!
//! An option is honoured, or is known to make no difference to a static executable, or is refused.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::vec;

use super::{as_path, response};
use crate::error::STATIC_ONLY;
use crate::name::printable;
use crate::options::{BuildId, Options, Strip, Wrap, parse_number};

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
    pub sysroot: Vec<u8>,
    pub response_files: Vec<PathBuf>,
    pub fatal_warnings: bool,
    pub show_version: bool,
}

pub enum Operand {
    File(PathBuf, Mode),
    Library(Vec<u8>, Mode),
    Group(Vec<Operand>),
}

/// The settings that apply to the inputs after them.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub archives_only: bool,
    pub whole_archive: bool,
}

impl Arguments {
    /// A leading `=` or `$SYSROOT` in a path stands for the sysroot.
    pub fn in_sysroot(&self, path: &[u8]) -> PathBuf {
        match path.strip_prefix(b"=").or_else(|| path.strip_prefix(b"$SYSROOT")) {
            Some(rest) => as_path(&[&self.sysroot, rest].concat()).into(),
            None => as_path(path).into(),
        }
    }
}

/// Options that concern only shared libraries, plug-ins or messages, or that ask for what is done anyway.
const NO_EFFECT: &[&str] = &[
    "as-needed",
    "no-as-needed",
    "add-needed",
    "no-add-needed",
    "copy-dt-needed-entries",
    "no-copy-dt-needed-entries",
    "allow-shlib-undefined",
    "no-allow-shlib-undefined",
    "enable-new-dtags",
    "disable-new-dtags",
    "Bsymbolic",
    "Bsymbolic-functions",
    "no-undefined",
    "no-undefined-version",
    "discard-locals",
    "X",
    "g",
    "demangle",
    "warn-once",
    "no-warn-execstack",
    "no-warn-rwx-segments",
    "no-keep-memory",
];
const NO_EFFECT_WITH_VALUE: &[&str] =
    &["plugin", "plugin-opt", "hash-style", "rpath", "rpath-link", "exclude-libs", "O"];
const NO_EFFECT_KEYWORDS: &[&str] = &["now", "lazy", "text", "defs", "separate-code", "combreloc", "nostart-stop-gc"];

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
    let arguments = Arguments { output: "a.out".into(), default_folders: true, response_files, ..Arguments::default() };
    let mut parser = Parser { words: words.into_iter(), arguments, ..Parser::default() };
    while let Some(word) = parser.words.next() {
        if word.starts_with(b"-") {
            parser.option(&word).map_err(|reason| format!("{}: {reason}", printable(&word)))?;
        } else {
            parser.arguments.operands.push(Operand::File(as_path(&word).into(), parser.mode));
        }
    }
    parser.finish()
}

#[derive(Default)]
struct Parser {
    words: vec::IntoIter<Vec<u8>>,
    /// The value written in the same word as the current option, until it is used.
    attached: Option<Vec<u8>>,
    arguments: Arguments,
    mode: Mode,
    saved_modes: Vec<Mode>,
    /// Where in the operands each open group starts.
    groups: Vec<usize>,
    /// Whether a dynamic linker was asked for, or was ruled out.
    interpreter: Option<bool>,
    export_dynamic: bool,
}

impl Parser {
    fn option(&mut self, word: &[u8]) -> Result<(), String> {
        let has_two_dashes = word.starts_with(b"--");
        let body = &word[1 + usize::from(has_two_dashes)..];
        let mut parts = body.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        self.attached = parts.next().map(Vec::from);

        // A word is first tried as a long option. `-output` is the exception: it is `-o utput`.
        let mut known = (has_two_dashes || (name.len() > 1 && !name.starts_with('o'))) && self.apply(&name)?;
        if let (false, false, [letter, rest @ ..]) = (known, has_two_dashes, body) {
            // `-emit-relocs` is an option that is not supported, rather than the entry point `mit-relocs`.
            let is_other_option = b"eu".contains(letter) && rest.contains(&b'-');
            self.attached = (!rest.is_empty()).then(|| rest.into());
            known = !is_other_option && self.apply(&char::from(*letter).to_string())? && self.attached.is_none();
        }
        match (known, &self.attached) {
            (false, _) => Err("this option is not supported; --help lists those that are".into()),
            (true, Some(_)) => Err("this option takes no value".into()),
            (true, None) => Ok(()),
        }
    }

    fn value(&mut self) -> Result<Vec<u8>, String> {
        self.attached.take().or_else(|| self.words.next()).ok_or_else(|| "this option needs a value".into())
    }

    /// Acts on the option called `name`. Returns whether there is one.
    fn apply(&mut self, name: &str) -> Result<bool, String> {
        Ok(self.apply_to_inputs(name)? || self.apply_with_value(name)? || self.apply_switch(name)?)
    }

    fn apply_to_inputs(&mut self, name: &str) -> Result<bool, String> {
        const MAX_GROUP_DEPTH: usize = 100;
        match name {
            "static" | "Bstatic" | "dn" | "non_shared" => self.mode.archives_only = true,
            "Bdynamic" | "dy" | "call_shared" => self.mode.archives_only = false,
            "whole-archive" | "no-whole-archive" => self.mode.whole_archive = name == "whole-archive",
            "push-state" => self.saved_modes.push(self.mode),
            "pop-state" => self.mode = self.saved_modes.pop().ok_or("there is no --push-state before it")?,
            "(" | "start-group" if self.groups.len() == MAX_GROUP_DEPTH => return Err("nested too deeply".into()),
            "(" | "start-group" => self.groups.push(self.arguments.operands.len()),
            ")" | "end-group" => self.end_group().ok_or("there is no --start-group before it")?,
            "nostdlib" => self.arguments.default_folders = false,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn end_group(&mut self) -> Option<()> {
        let group = self.arguments.operands.split_off(self.groups.pop()?);
        self.arguments.operands.push(Operand::Group(group));
        Some(())
    }

    fn apply_with_value(&mut self, name: &str) -> Result<bool, String> {
        let apply: fn(&mut Self, Vec<u8>) -> Option<()> = match name {
            "l" | "library" => |p, name| added(&mut p.arguments.operands, Operand::Library(name, p.mode)),
            "L" | "library-path" => |p, folder| added(&mut p.arguments.folders, folder),
            "o" | "output" => |p, path| set(&mut p.arguments.output, as_path(&path).into()),
            "sysroot" => |p, path| set(&mut p.arguments.sysroot, path),
            "e" | "entry" => |p, symbol| set(&mut p.arguments.options.entry, symbol),
            "u" | "undefined" => |p, symbol| added(&mut p.arguments.options.undefined, symbol),
            "wrap" => |p, symbol| added(&mut p.arguments.options.wrap, Wrap::new(&symbol)),
            "Ttext-segment" => |p, hex| {
                let address = parse_number(&[b"0x", hex.strip_prefix(b"0x").unwrap_or(&hex)].concat())?;
                set(&mut p.arguments.options.image_base, Some(address))
            },
            "threads" => |p, count| {
                const MAX_THREADS: u64 = 256;
                let count = NonZeroUsize::new(parse_number(&count)?.min(MAX_THREADS) as usize)?;
                set(&mut p.arguments.options.threads, Some(count))
            },
            "z" => |p, keyword| p.keyword(str::from_utf8(&keyword).ok()?),
            "I" | "dynamic-linker" => |p, _| set(&mut p.interpreter, Some(true)),
            "m" => |_, machine| (machine == b"elf_x86_64").then_some(()),
            "oformat" => |_, format| (format == b"elf64-x86-64").then_some(()),
            "compress-debug-sections" | "icf" => |_, style| (style == b"none").then_some(()),
            _ if NO_EFFECT_WITH_VALUE.contains(&name) => |_, _| Some(()),
            _ => return Ok(false),
        };
        let value = self.value()?;
        apply(self, value.clone()).ok_or_else(|| format!("`{}' is not supported", printable(&value)))?;
        Ok(true)
    }

    fn apply_switch(&mut self, name: &str) -> Result<bool, String> {
        let options = &mut self.arguments.options;
        let on = !name.starts_with("no-");
        match name {
            "pie" | "pic-executable" | "no-pie" => options.pie = on,
            "no-dynamic-linker" => self.interpreter = Some(false),
            "E" | "export-dynamic" | "no-export-dynamic" => self.export_dynamic = on,
            "gc-sections" | "no-gc-sections" => options.gc_sections = on,
            "eh-frame-hdr" | "no-eh-frame-hdr" => options.eh_frame_hdr = on,
            "relax" | "no-relax" => options.relax = on,
            "allow-multiple-definition" => options.allow_multiple_definition = true,
            "sort-common" => options.sort_common = true,
            "s" | "strip-all" => options.strip = Strip::All,
            "S" | "strip-debug" => options.strip = Strip::Debug,
            "x" | "discard-all" => options.discard_locals = true,
            "build-id" => options.build_id = build_id(self.attached.take().as_deref().unwrap_or(b"sha1"))?,
            "no-threads" => options.threads = Some(NonZeroUsize::MIN),
            "fatal-warnings" | "no-fatal-warnings" => self.arguments.fatal_warnings = on,
            "v" | "V" => self.arguments.show_version = true,
            "shared" | "Bshareable" | "soname" => return Err(STATIC_ONLY.into()),
            _ => return Ok(NO_EFFECT.contains(&name)),
        }
        Ok(true)
    }

    /// Acts on `-z KEYWORD`.
    fn keyword(&mut self, keyword: &str) -> Option<()> {
        let options = &mut self.arguments.options;
        match keyword.split_once('=').unwrap_or((keyword, "")) {
            ("execstack" | "noexecstack", "") => options.executable_stack = Some(keyword == "execstack"),
            ("relro" | "norelro", "") => options.relro = keyword == "relro",
            ("muldefs", "") => options.allow_multiple_definition = true,
            ("stack-size", size) => options.stack_size = parse_number(size.as_bytes())?,
            ("max-page-size", size) => options.segment_alignment = parse_number(size.as_bytes())?,
            ("common-page-size", "4096" | "0x1000") => {}
            _ => return NO_EFFECT_KEYWORDS.contains(&keyword).then_some(()),
        }
        Some(())
    }

    fn finish(mut self) -> Result<Request, String> {
        while self.end_group().is_some() {}
        let Self { arguments, mode, interpreter, export_dynamic, .. } = self;
        if arguments.operands.is_empty() {
            return if arguments.show_version {
                Ok(Request::Version)
            } else {
                Err("no input files; try --help".into())
            };
        }
        // A fixed-address executable with no shared library needs no dynamic linker, even if one is named.
        if arguments.options.pie && (interpreter.unwrap_or(!mode.archives_only) || export_dynamic) {
            let option = if export_dynamic { "--export-dynamic" } else { "-pie" };
            return Err(format!("{option} asks for dynamic linking here, but {STATIC_ONLY}"));
        }
        arguments.options.check().map_err(|error| error.to_string())?;
        Ok(Request::Link(Box::new(arguments)))
    }
}

fn set<T>(setting: &mut T, value: T) -> Option<()> {
    *setting = value;
    Some(())
}

fn added<T>(list: &mut Vec<T>, value: T) -> Option<()> {
    list.push(value);
    Some(())
}

fn build_id(style: &[u8]) -> Result<Option<BuildId>, String> {
    let byte = |pair: &[u8]| Some(parse_number(&[b"0x", pair].concat()).filter(|_| pair.len() == 2)? as u8);
    Ok(Some(match style {
        b"none" => return Ok(None),
        b"sha1" | b"tree" => BuildId::Hash160,
        b"md5" | b"fast" => BuildId::Hash128,
        [b'0', b'x', digits @ ..] if !digits.is_empty() => {
            BuildId::Fixed(digits.chunks(2).map(byte).collect::<Option<_>>().ok_or("expected pairs of hex digits")?)
        }
        _ => return Err("the styles are sha1, md5, fast, 0xHEX and none".into()),
    }))
}
