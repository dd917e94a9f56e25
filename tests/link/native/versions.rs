//! Symbol versioning against GNU ld, over generated links in which several files define and use one name.

use std::fmt::Write;
use std::process::Command;

use mini64_fuzz::Random;
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolIndex, elf};

use super::Scratch;

/// `fn()` in C++, so that patterns of both languages can match it.
const NAME: &str = "_Z2fnv";

fn pick<'a>(random: &mut Random, choices: &[&'a str]) -> &'a str {
    choices[random.below(choices.len())]
}

/// What a link's definitions lay claim to.
#[derive(Default)]
struct Claims {
    /// How many are plain or a default version.
    plain: usize,
    versions: Vec<&'static str>,
    defaults: Vec<&'static str>,
}

impl Claims {
    /// Whether a default version has a rival, for the plain name or for its version.
    fn clash(&self) -> bool {
        let is_repeated = |version| self.versions.iter().filter(|&other| other == version).count() > 1;
        self.defaults.iter().any(|version| self.plain > 1 || is_repeated(version))
    }
}

/// A definition, which is one byte that holds `number`.
fn definition(random: &mut Random, claims: &mut Claims, number: usize) -> String {
    let version = pick(random, &["V1", "V1", "V1", "V2", "V2", "V2", "", "V9"]);
    let separator = pick(random, &["@", "@", "@@", "@@", "@@@"]);
    let fate = pick(random, &["", "", "", ", remove", ", local", ", hidden"]);
    let label = if random.below(2) == 0 { NAME.into() } else { format!("code{number}") };
    let mut text = format!(".text\n.type {label}, @function\n{label}: .byte {number}\n");
    writeln!(text, "{} {label}", pick(random, &[".globl", ".globl", ".weak"])).unwrap();
    if random.below(6) == 0 {
        writeln!(text, "{} {label}", pick(random, &[".hidden", ".protected", ".internal"])).unwrap();
    }
    let has_version = label != NAME || random.below(3) == 0;
    let is_default = has_version && separator != "@";
    let is_renamed = has_version && (separator == "@@@" || fate == ", remove");
    if has_version {
        writeln!(text, ".symver {label}, {NAME}{separator}{version}{fate}").unwrap();
        claims.versions.push(version);
    }
    claims.defaults.extend(is_default.then_some(version));
    claims.plain += usize::from(is_default) + usize::from(label == NAME && !is_renamed);
    text
}

/// A pointer in the section `uses`.
fn reference(random: &mut Random, number: usize) -> String {
    let (label, directive) = match pick(random, &["plain", "plain", "V1", "V2"]) {
        "plain" => (NAME.into(), String::new()),
        version => (format!("use{number}"), format!(".symver use{number}, {NAME}@{version}\n")),
    };
    let binding = pick(random, &[".globl", ".globl", ".globl", ".weak"]);
    format!("{directive}{binding} {label}\n.section uses, \"aw\"\n.quad {label}\n")
}

fn version_script(random: &mut Random) -> String {
    const PATTERNS: [&str; 9] = [
        NAME,
        NAME,
        "_Z*",
        "*fn?",
        "*",
        "other",
        "extern \"C++\" { \"fn()\"; }",
        "extern \"C++\" { fn*; }",
        "extern \"C++\" { *; }",
    ];
    let names: &[&str] = if random.below(12) == 0 { &[""] } else { &["V1", "V2", "V3"] };
    let mut script = String::new();
    for name in names {
        write!(script, "{name} {{").unwrap();
        for (label, rarity) in [("global", 2), ("local", 4)] {
            if random.below(rarity) == 0 {
                let patterns = Vec::from_iter((0..=random.below(4) / 3).map(|_| pick(random, &PATTERNS)));
                write!(script, " {label}: {};", patterns.join("; ")).unwrap();
            }
        }
        script += " };\n";
    }
    script
}

struct Case {
    sources: Vec<String>,
    claims: Claims,
    script: String,
    /// The objects from this one on are in an archive.
    first_member: usize,
    /// Whether the objects are only combined with `-r`.
    is_partial: bool,
    options: String,
    library: (&'static str, &'static str),
}

impl Case {
    fn new(random: &mut Random) -> Self {
        let count = 1 + random.below(3);
        let mut claims = Claims::default();
        let source = |number: usize| match random.below(8) {
            0..2 => reference(random, number),
            2 => definition(random, &mut claims, number) + &reference(random, number),
            3 => definition(random, &mut claims, number) + &definition(random, &mut claims, number + 10),
            _ => definition(random, &mut claims, number),
        };
        let sources = (1..=count).map(source).collect();
        let kind = pick(random, &["-shared", "-shared", "-shared", "-shared -E", "-pie", "-pie -E", "-no-pie -E"]);
        let script = pick(random, &["", "map", "map", "map", "map", "map", "map", "map --no-undefined-version"]);
        let script = if script.is_empty() { String::new() } else { format!("--version-script {script}") };
        let library = match random.below(3) {
            0 => pick(random, &["old.so", "both.so", "base.so", "user.so", "old_user.so"]),
            _ => "",
        };
        Self {
            sources,
            claims,
            script: version_script(random),
            first_member: if random.below(4) == 0 { 1 } else { count },
            is_partial: random.below(8) == 0,
            options: format!("{kind} {script} -e 0 -rpath-link ."),
            library: if random.below(3) == 0 { (library, "") } else { ("", library) },
        }
    }

    /// Whether a versioned definition has a rival in an object or a library. What GNU ld then does depends on the order
    /// of its tables, and may be to export one version twice or to write a damaged file, so a few of these differ.
    fn is_contested(&self) -> bool {
        self.claims.clash() || (self.library != ("", "") && !self.claims.versions.is_empty())
    }

    /// The inputs as the command line names them, or `None` if the assembler rejects a source.
    fn prepare(&self, scratch: &Scratch) -> Option<String> {
        scratch.write("map", &self.script);
        let mut inputs = Vec::new();
        for (number, source) in self.sources.iter().enumerate() {
            scratch.write("source.s", source);
            inputs.push(format!("{number}.o"));
            run(scratch, "as", &format!("source.s -o {number}.o")).ok()?;
        }
        let members = inputs.split_off(self.first_member);
        if !members.is_empty() {
            scratch.write("members.a", "!<arch>\n");
            run(scratch, "ar", &format!("r members.a {}", members.join(" "))).unwrap();
            inputs.push("members.a".into());
        }
        Some(inputs.join(" "))
    }

    /// What the output says about the name.
    fn outcome(&self, scratch: &Scratch, linker: &str, inputs: &str) -> Result<Vec<String>, Failure> {
        let Self { options, library: (before, after), .. } = self;
        if self.is_partial {
            run(scratch, linker, &format!("-r {inputs}"))?;
            return Ok(describe_object(&scratch.read("a.out")));
        }
        run(scratch, linker, &format!("{options} {before} {inputs} {after} empty.so"))?;
        Ok(describe(&scratch.read("a.out")))
    }
}

#[derive(Debug, PartialEq)]
enum Failure {
    Refused,
    /// It crashed or went round in circles, as GNU ld does on a few conflicts.
    Broke,
}

/// Starts no shell, which would take longer than the command.
fn run(scratch: &Scratch, program: &str, arguments: &str) -> Result<(), Failure> {
    let mut command = Command::new("prlimit");
    command.args(["--cpu=1", "--core=0", program]).args(arguments.split_whitespace()).current_dir(scratch.path(""));
    match command.output().unwrap().status.code() {
        Some(0) => Ok(()),
        Some(1) => Err(Failure::Refused),
        _ => Err(Failure::Broke),
    }
}

fn is_private(symbol: &elf::Sym64<LE>) -> bool {
    matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
}

/// Each spelling of the name in an object, and what defines it.
fn describe_object(bytes: &[u8]) -> Vec<String> {
    let file = ElfFile64::<LE>::parse(bytes).unwrap();
    // GNU ld makes a hidden `name@@VERSION` local at once, which mini64-ld leaves to the final link.
    let named = file.symbols().filter(|symbol| symbol.name().unwrap().starts_with(NAME));
    let named = named.filter(|symbol| symbol.is_global() && !is_private(symbol.elf_symbol()));
    let mut lines = Vec::from_iter(named.map(|symbol| {
        let section = symbol.section_index().map(|index| file.section_by_index(index).unwrap());
        let number = section.map(|section| section.data().unwrap()[symbol.address() as usize]);
        let entry = symbol.elf_symbol();
        format!("{} {:?} {:?} {number:?}", symbol.name().unwrap(), entry.st_bind(), entry.st_visibility())
    }));
    lines.sort();
    lines
}

/// The dynamic symbols of the name, and then what each pointer in `uses` leads to.
fn describe(bytes: &[u8]) -> Vec<String> {
    const MISSING: &str = "@@ STB_WEAK STV_DEFAULT undefined";
    let file = ElfFile64::<LE>::parse(bytes).unwrap();
    let symbols = file.elf_dynamic_symbol_table();
    let versions = file.elf_section_table().versions(LE, bytes).unwrap().unwrap_or_default();
    let definition_at = |address| match file.section_by_name(".text").map(|text| text.data_range(address, 1)) {
        Some(Ok(Some([number]))) => format!("definition {number}"),
        _ => format!("{address:#x}"),
    };
    let describe_symbol = |index: SymbolIndex| {
        let (symbol, number) = (symbols.symbol(index).unwrap(), versions.version_index(LE, index));
        let version = versions.version(number.index()).map_or(&b"invalid"[..], |it| it.map_or(&[], |it| it.name()));
        let (separator, version) = (if number.is_hidden() { "@" } else { "@@" }, String::from_utf8_lossy(version));
        let place = if symbol.is_undefined(LE) { "undefined".into() } else { definition_at(symbol.st_value(LE)) };
        format!("{separator}{version} {:?} {:?} {place}", symbol.st_bind(), symbol.st_visibility())
    };
    let named = symbols.enumerate().filter(|(_, symbol)| symbols.symbol_name(LE, symbol) == Ok(NAME.as_bytes()));
    let defined = named.filter(|(_, symbol)| !symbol.is_undefined(LE) && symbol.st_bind() != elf::STB_LOCAL);
    let mut lines = Vec::from_iter(defined.map(|(index, _)| describe_symbol(index)));
    lines.sort();
    let Some(uses) = file.section_by_name("uses") else { return lines };
    for (address, word) in (uses.address()..).step_by(8).zip(uses.data().unwrap().as_chunks().0) {
        let relocation = file.dynamic_relocations().unwrap().find(|&(site, _)| site == address);
        let target = match relocation.map(|(_, relocation)| (relocation.target(), relocation.addend())) {
            // The linkers differ on whether the dynamic linker gets a last chance to find a weak symbol.
            Some((RelocationTarget::Symbol(index), _)) if describe_symbol(index) == MISSING => definition_at(0),
            Some((RelocationTarget::Symbol(index), _)) => match symbols.symbol(index).unwrap() {
                // Nothing can take its place, so it is all one whether the relocation names it.
                symbol if symbol.st_visibility() == elf::STV_PROTECTED => definition_at(symbol.st_value(LE)),
                _ => describe_symbol(index),
            },
            Some((_, addend)) => definition_at(addend as u64),
            None => definition_at(u64::from_le_bytes(*word)),
        };
        lines.push(format!("uses {target}"));
    }
    lines
}

fn make_libraries(scratch: &Scratch) {
    scratch.write("map", "V1 {}; V2 {};");
    let defines = |label, version| format!(".globl {label}; {label}: ret; .symver {label}, {NAME}{version}, remove\n");
    for (name, source, needs) in [
        ("empty", String::new(), ""),
        ("old", defines("one", "@V1"), ""),
        ("both", defines("one", "@V1") + &defines("two", "@@V2"), ""),
        ("base", defines("one", "@") + &defines("two", "@@V1"), ""),
        ("user", format!("call {NAME}\n"), ""),
        ("old_user", format!("call old; .symver old, {NAME}@V1\n"), "old.so"),
    ] {
        scratch.write("library.s", source);
        scratch.run(&format!("as library.s; ld -shared a.out {needs} --version-script map -o {name}.so"));
    }
}

/// `MINI64_VERSION_CASES` sets how many.
#[test]
fn generated_links_have_gnu_lds_versions() {
    let count = std::env::var("MINI64_VERSION_CASES").map_or(1000, |count| count.parse().unwrap());
    let scratch = Scratch::new();
    make_libraries(&scratch);
    let mut random = Random::new(0);
    let (mut linked, mut refused, mut differences) = (0, 0, Vec::new());
    let (mut contested, mut contested_differences) = (0, 0);
    while linked + refused < count {
        let case = Case::new(&mut random);
        let Some(inputs) = case.prepare(&scratch) else { continue };
        let [gnu, ours] = ["ld", env!("CARGO_BIN_EXE_mini64-ld")].map(|it| case.outcome(&scratch, it, &inputs));
        if gnu == Err(Failure::Broke) {
            continue;
        }
        *if gnu.is_ok() { &mut linked } else { &mut refused } += 1;
        if case.is_contested() {
            contested += 1;
            contested_differences += usize::from(gnu != ours);
        } else if gnu != ours {
            let Case { sources, script, options, is_partial, library: (before, after), .. } = case;
            let sources = String::from_iter(sources.iter().map(|source| source.replace('\n', "; ") + "\n"));
            let partial = if is_partial { ", but with -r" } else { "" };
            let command = format!("{options} {before} {inputs} {after}{partial}");
            differences.push(format!("{command}\n{sources}{script}GNU ld: {gnu:?}\nmini64-ld: {ours:?}\n"));
        }
    }
    println!(
        "GNU ld linked {linked} and refused {refused}; {contested_differences} of {contested} contested links differ"
    );
    differences.sort_by_key(String::len);
    assert!(differences.is_empty(), "{} links differ:\n\n{}", differences.len(), differences.join("\n"));
    assert!(contested_differences * 30 < contested);
    assert!(linked > count / 3 && refused > count / 10);
}
