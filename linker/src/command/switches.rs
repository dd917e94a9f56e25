//! What each option means. An option is honoured, or is known to make no difference to the output, or is refused.

use std::num::NonZeroUsize;

use object::elf;

use super::arguments::Parser;
use super::as_path;
use crate::dynamic::{DynamicOptions, Interpreter, Symbolic};
use crate::name::printable;
use crate::options::{
    BuildId, Compression, Focus, Folding, Options, OutputKind, Paging, Strip, Wrap, parse_hex_bytes, parse_number,
};
use crate::properties::Severity;
use crate::script::Order;

/// Options that concern only messages or the linker's own resources, or that ask for what is done anyway.
const NO_EFFECT: &[&str] = &[
    "no-add-needed",
    "no-copy-dt-needed-entries",
    "discard-locals",
    "X",
    "g",
    "Qy",
    "no-demangle",
    "no-color-diagnostics",
    "warn-once",
    "no-warn-mismatch",
    "no-warn-search-mismatch",
    "error-unresolved-symbols",
    "check-sections",
    "no-keep-memory",
    "reduce-memory-overheads",
    "no-mmap-output-file",
    "no-ld-generated-unwind-info",
];
/// The plug-in is for objects that hold only bytecode, and those are refused.
const NO_EFFECT_WITH_VALUE: &[&str] = &["plugin", "plugin-opt", "O", "hash-size", "error-limit"];
const NO_EFFECT_KEYWORDS: &[&str] =
    &["combreloc", "nostart-stop-gc", "dynamic-undefined-weak", "noextern-protected-data"];

fn unsupported(value: &[u8]) -> String {
    format!("`{}' is not supported", printable(value))
}

impl Parser {
    fn parsed<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, String> {
        let value = self.value()?;
        parse(&value).ok_or_else(|| unsupported(&value))
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T, String> {
        let value = self.value()?;
        let chosen = choices.iter().find(|(name, _)| name.as_bytes() == value).map(|&(_, choice)| choice);
        let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        chosen.ok_or_else(|| format!("{}; the choices are: {}", unsupported(&value), names()))
    }

    /// Acts on the option called `name`. Returns whether there is one.
    pub fn apply_setting(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        let is_known = self.about_symbols(name, options)?
            || self.about_the_output(name, options)?
            || self.about_layout(name, options)?
            || self.about_dynamic_linking(name, options)?
            || self.about_warnings(name, options)
            || self.about_the_linker(name, options)?;
        Ok(is_known)
    }

    fn about_symbols(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        match name {
            "e" | "entry" => options.entry = Some(self.value()?),
            "u" | "undefined" => options.undefined.push(self.value()?),
            "require-defined" => options.required.push(self.value()?),
            "wrap" => options.wrap.push(Wrap::new(&self.value()?)),
            "defsym" => options.script.define(&self.value()?)?,
            "allow-multiple-definition" => options.allow_multiple_definition = true,
            "no-undefined" => options.allow_undefined = Some(false),
            "unresolved-symbols" => {
                let (in_objects, in_libraries) = self.choice(&[
                    ("ignore-all", (true, true)),
                    ("report-all", (false, false)),
                    ("ignore-in-object-files", (true, false)),
                    ("ignore-in-shared-libs", (false, true)),
                ])?;
                options.allow_undefined = Some(in_objects);
                options.dynamic.allows_undefined_in_libraries = Some(in_libraries);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn about_the_output(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        let on = !name.starts_with("no-");
        match name {
            "o" | "output" => self.arguments.output = self.path()?,
            "pie" | "pic-executable" => options.kind = OutputKind::Pie,
            "no-pie" if options.kind == OutputKind::Pie => options.kind = OutputKind::Executable,
            "no-pie" => {}
            "shared" | "Bshareable" => options.kind = OutputKind::Shared,
            "r" | "i" | "relocatable" => options.kind = OutputKind::Relocatable,
            "m" => self.choice(&[("elf_x86_64", ())])?,
            "oformat" => options.raw_binary = self.choice(&[("elf64-x86-64", false), ("binary", true)])?,
            "gc-sections" | "no-gc-sections" => options.gc_sections = on,
            "icf" => {
                options.folding =
                    self.choice(&[("none", None), ("safe", Some(Folding::Safe)), ("all", Some(Folding::All))])?
            }
            "eh-frame-hdr" | "no-eh-frame-hdr" => options.eh_frame_hdr = on,
            "relax" | "no-relax" => options.relax = on,
            "s" | "strip-all" => options.strip = Strip::All,
            "S" | "strip-debug" => options.strip = Strip::Debug,
            "x" | "discard-all" => options.discard_locals = true,
            "build-id" => options.build_id = build_id(self.attached.take().as_deref().unwrap_or(b"sha1"))?,
            "compress-debug-sections" => {
                let (zlib, zstd) = (Some(Compression::Zlib), Some(Compression::Zstd));
                options.compression =
                    self.choice(&[("none", None), ("zlib", zlib), ("zlib-gabi", zlib), ("zstd", zstd)])?;
            }
            "z" => self.parsed(|word| keyword(str::from_utf8(word).ok()?, options))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn about_layout(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        match name {
            "Ttext-segment" => options.image_base = Some(self.parsed(hexadecimal)?),
            "image-base" => options.image_base = Some(self.parsed(parse_number)?),
            "Ttext" | "Tdata" | "Tbss" => {
                options.section_starts.push((name.replace('T', ".").into(), self.parsed(hexadecimal)?));
            }
            "section-start" => options.section_starts.push(self.parsed(|value| {
                let (name, address) = value.split_at(memchr::memrchr(b'=', value)?);
                Some((name.into(), hexadecimal(&address[1..])?))
            })?),
            "n" | "nmagic" => options.paging = Paging::Packed,
            "N" | "omagic" => options.paging = Paging::PackedWritable,
            "no-rosegment" => options.paging = Paging::CodeWithConstants,
            "sort-section" => {
                options.section_order = self.choice(&[("name", Order::Name), ("alignment", Order::Alignment)])?
            }
            "orphan-handling" => self.choice(&[("place", ())])?,
            "sort-common" => {
                self.attached.take_if(|order| order == b"descending");
                options.sort_common = true;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn about_dynamic_linking(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        let (dynamic, on) = (&mut options.dynamic, !name.starts_with("no-"));
        match name {
            "I" | "dynamic-linker" => dynamic.interpreter = Interpreter::Named(self.value()?),
            "no-dynamic-linker" => dynamic.interpreter = Interpreter::None,
            "h" | "soname" => dynamic.soname = Some(self.value()?),
            "rpath" => add_run_path(dynamic, self.value()?),
            "rpath-link" => self.value().map(|folders| self.arguments.dependency_folders.push(folders))?,
            // Given a file, `-R` would borrow its symbols.
            "R" => add_run_path(dynamic, self.parsed(|path| (!as_path(path).is_file()).then(|| path.into()))?),
            "enable-new-dtags" | "disable-new-dtags" => dynamic.uses_runpath = name.starts_with("enable"),
            "E" | "export-dynamic" | "no-export-dynamic" => dynamic.exports_all = on,
            "export-dynamic-symbol" => options.script.export(&self.value()?),
            "exclude-libs" => {
                dynamic.excluded_archives.extend(self.value()?.split(|it| b",:".contains(it)).map(Vec::from))
            }
            "Bsymbolic" => dynamic.symbolic = Symbolic::All,
            "Bsymbolic-functions" => dynamic.symbolic = Symbolic::Functions,
            "Bno-symbolic" => dynamic.symbolic = Symbolic::Nothing,
            "allow-shlib-undefined" | "no-allow-shlib-undefined" => dynamic.allows_undefined_in_libraries = Some(on),
            "undefined-version" | "no-undefined-version" => dynamic.allows_undefined_versions = on,
            "init" => dynamic.init = self.value()?,
            "fini" => dynamic.fini = self.value()?,
            "pack-dyn-relocs" => dynamic.packs_relocations = self.choice(&[("none", false), ("relr", true)])?,
            "hash-style" => {
                let styles = [("gnu", (true, false)), ("sysv", (false, true)), ("both", (true, true))];
                (dynamic.gnu_hash, dynamic.sysv_hash) = self.choice(&styles)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn about_warnings(&mut self, name: &str, options: &mut Options) -> bool {
        let (warnings, on) = (&mut options.warnings, !name.starts_with("no-"));
        match name {
            "fatal-warnings" | "no-fatal-warnings" => {
                self.arguments.fatal_warnings = on;
                self.arguments.hides_warnings &= !on;
            }
            "w" | "no-warnings" => (self.arguments.hides_warnings, self.arguments.fatal_warnings) = (true, false),
            "warn-common" | "no-warn-common" => warnings.common = on,
            "warn-execstack" | "no-warn-execstack" => warnings.executable_stack = Some(on),
            "warn-rwx-segments" | "no-warn-rwx-segments" => warnings.writable_code = on,
            "warn-textrel" | "warn-shared-textrel" => {
                warnings.text_relocations = true;
                options.dynamic.allows_patching_code = true;
            }
            _ => return false,
        }
        true
    }

    fn about_the_linker(&mut self, name: &str, options: &mut Options) -> Result<bool, String> {
        const MAX_THREADS: u64 = 256;
        let (questions, on) = (&mut options.questions, !name.starts_with("no-"));
        match name {
            "explain" => questions.explain = Some(self.attached.take().map_or(Focus::OwnFiles, Focus::Symbol)),
            "Map" => self.arguments.map_file = Some(self.path()?),
            "M" | "print-map" => self.arguments.map_file = Some("-".into()),
            "why-extract" => {
                self.arguments.why_extract_file = Some(as_path(&self.attached.take().unwrap_or(b"-".into())).into())
            }
            "why-live" => questions.why_live.push(self.value()?),
            "y" | "trace-symbol" => questions.traced_symbols.push(self.value()?),
            "t" | "trace" => questions.trace = true,
            "verbose" => (questions.trace, self.arguments.show_version) = (true, true),
            "print-gc-sections" | "no-print-gc-sections" => questions.collected = on,
            "print-icf-sections" | "no-print-icf-sections" => questions.folded = on,
            "dependency-file" => self.arguments.dependency_file = Some(self.path()?),
            "v" | "V" => self.arguments.show_version = true,
            "threads" | "thread-count" => {
                options.threads =
                    Some(self.parsed(|it| NonZeroUsize::new(parse_number(it)?.min(MAX_THREADS) as usize))?);
            }
            "fork" | "no-fork" => self.arguments.forks = on,
            "no-threads" => options.threads = Some(NonZeroUsize::MIN),
            _ if NO_EFFECT_WITH_VALUE.contains(&name) => _ = self.value()?,
            "demangle" | "color-diagnostics" => self.attached = None,
            _ if NO_EFFECT.contains(&name) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn add_run_path(dynamic: &mut DynamicOptions, path: Vec<u8>) {
    if !dynamic.run_paths.contains(&path) {
        dynamic.run_paths.push(path);
    }
}

/// Acts on `-z KEYWORD`.
fn keyword(keyword: &str, options: &mut Options) -> Option<()> {
    let is_paged = options.is_paged();
    let (dynamic, on) = (&mut options.dynamic, !keyword.starts_with("no"));
    match keyword.split_once('=').unwrap_or((keyword, "")) {
        ("execstack" | "noexecstack", "") => options.executable_stack = Some(on),
        ("relro" | "norelro", "") => options.relro = on,
        ("muldefs", "") => options.allow_multiple_definition = true,
        ("defs" | "undefs", "") => options.allow_undefined = Some(keyword == "undefs"),
        ("separate-code" | "noseparate-code", "") if !is_paged => {}
        ("separate-code", "") => options.paging = Paging::SeparateCode,
        ("noseparate-code", "") => options.paging = Paging::CodeWithConstants,
        ("stack-size", size) => options.stack_size = parse_number(size.as_bytes())?,
        ("max-page-size", size) => options.segment_alignment = parse_number(size.as_bytes())?,
        ("common-page-size", "4096" | "0x1000") => {}
        ("text" | "notext" | "textoff", "") => {
            dynamic.allows_patching_code = keyword != "text";
            options.warnings.text_relocations = false;
        }
        ("ibt", "") => options.properties.ibt = true,
        ("ibtplt", "") => options.properties.ibt_stubs = true,
        ("shstk", "") => options.properties.shadow_stack = true,
        ("cet-report", "none") => options.properties.report = None,
        ("cet-report", "warning") => options.properties.report = Some(Severity::Warning),
        ("cet-report", "error") => options.properties.report = Some(Severity::Error),
        ("x86-64-baseline", "") => options.properties.isa_level = Some(1),
        ("x86-64-v2", "") => options.properties.isa_level = Some(2),
        ("x86-64-v3", "") => options.properties.isa_level = Some(3),
        ("x86-64-v4", "") => options.properties.isa_level = Some(4),
        ("copyreloc" | "nocopyreloc", "") => dynamic.copies_variables = on,
        ("pack-relative-relocs" | "nopack-relative-relocs", "") => dynamic.packs_relocations = on,
        ("lazy", "") => dynamic.flags &= !elf::DF_1_NOW.0,
        ("now", "") => dynamic.flags |= elf::DF_1_NOW.0,
        ("origin", "") => dynamic.flags |= elf::DF_1_ORIGIN.0,
        ("global", "") => dynamic.flags |= elf::DF_1_GLOBAL.0,
        ("nodelete", "") => dynamic.flags |= elf::DF_1_NODELETE.0,
        ("nodlopen", "") => dynamic.flags |= elf::DF_1_NOOPEN.0,
        ("nodefaultlib", "") => dynamic.flags |= elf::DF_1_NODEFLIB.0,
        ("initfirst", "") => dynamic.flags |= elf::DF_1_INITFIRST.0,
        ("interpose", "") => dynamic.flags |= elf::DF_1_INTERPOSE.0,
        _ => return NO_EFFECT_KEYWORDS.contains(&keyword).then_some(()),
    }
    Some(())
}

/// An address in an option is hexadecimal, with or without `0x`.
fn hexadecimal(text: &[u8]) -> Option<u64> {
    parse_number(&[b"0x", text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text)].concat())
}

fn build_id(style: &[u8]) -> Result<Option<BuildId>, String> {
    Ok(Some(match style {
        b"none" => return Ok(None),
        b"sha1" | b"tree" => BuildId::Hash160,
        b"md5" | b"fast" => BuildId::Hash128,
        _ => BuildId::Fixed(parse_hex_bytes(style).ok_or("the styles are sha1, md5, fast, 0xHEX and none")?),
    }))
}
