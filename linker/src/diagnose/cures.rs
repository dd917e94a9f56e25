//! Guesses why a symbol is undefined or defined twice, and what to do about it.

use object::elf;

use crate::input::object::Symbols;
use crate::input::{Defect, Origin};
use crate::name::{demangled, without_parameters};
use crate::program::{Program, Source, State, Visit};

pub fn for_undefined(program: &Program, name: &[u8]) -> Vec<String> {
    let cures: [&dyn Fn() -> Option<String>; 8] = [
        &|| too_early(program, name),
        &|| private(program, name),
        &|| other_language(program, name),
        &|| usual_suspect(name),
        &|| only_indirect(program, name),
        &|| other_parameters(program, name),
        &|| only_bytecode(program),
        &|| near_spelling(program, name),
    ];
    Vec::from_iter(cures.iter().find_map(|cure| cure()))
}

/// Every name that an input offers, whether or not it was taken.
fn offers<'a>(program: &'a Program) -> impl Iterator<Item = (&'a [u8], Origin<'a>)> {
    let defined = program.globals.iter().filter_map(|it| Some((it.name, program.origin(it.definition?.0))));
    defined.chain(passed_over(program))
}

fn passed_over<'a>(program: &'a Program) -> impl Iterator<Item = (&'a [u8], Origin<'a>)> {
    program.turns.iter().flat_map(|turn| -> Box<dyn Iterator<Item = _>> {
        match turn.visit {
            Visit::Archive(origin, index) => Box::new(index.iter().map(move |offer| (offer.name.bytes, origin))),
            Visit::Unneeded(library) => {
                let offered = library.symbols.iter().filter(|it| it.is_defined() && !it.is_superseded);
                Box::new(offered.map(|symbol| (symbol.name.bytes, library.origin)))
            }
            _ => Box::new(std::iter::empty()),
        }
    })
}

fn too_early(program: &Program, name: &[u8]) -> Option<String> {
    let (_, library) = passed_over(program).find(|&(offered, _)| offered == name)?;
    let user = program.origin(program[program.find(name)?].first_user?);
    let (name, later) = (demangled(name), Origin { member: None, ..user });
    Some(format!(
        "{library} defines `{name}', but comes too early on the command line, when nothing needs it yet: \
         put it after {later}"
    ))
}

/// An `ar` that cannot read bytecode finds only this one symbol in it.
fn only_bytecode(program: &Program) -> Option<String> {
    let (_, archive) = passed_over(program).find(|&(offered, _)| offered == b"__gnu_lto_slim")?;
    Some(format!("{archive} {}", Defect::Lto))
}

fn only_indirect(program: &Program, name: &[u8]) -> Option<String> {
    let library = program.dependencies.iter().find(|library| library.defines(name))?.origin;
    Some(format!(
        "{library} defines `{}', but only another library names it: add it to the command line",
        demangled(name)
    ))
}

fn private(program: &Program, name: &[u8]) -> Option<String> {
    let wanted = demangled(name);
    // C++ marks a static name with an `L`.
    let is_it = |local: &[u8]| local == name || (local.len() == name.len() + 1 && demangled(local) == wanted);
    let is_static_variable =
        |local: &[u8]| local.starts_with(b"_ZL") && local.ends_with(name) && demangled(local) == wanted;
    let has_it = |symbols: Symbols| {
        let locals = (1..symbols.first_global).filter(|&index| symbols.all[index].st_type() != elf::STT_FILE);
        locals.map(|index| symbols.name(index)).any(|local| is_it(local) || is_static_variable(local))
    };
    if let Some(object) =
        program.objects.iter().find(|object| !object.file.origin.is_system() && has_it(object.file.symbols))
    {
        let file = object.file.origin;
        return Some(format!(
            "{file} defines `{wanted}', but as `static', so no other file can see it: remove `static', \
             or in assembly language add `.globl'"
        ));
    }
    let global = &program[program.find(name)?];
    (global.is_in_libraries && global.visibility != elf::STV_DEFAULT)
        .then(|| format!("`{wanted}' is declared hidden, so a shared library's definition does not count"))
}

/// The C++ names that could be about the identifier `word`, demangled.
fn cpp_offers<'a>(program: &'a Program, word: &str) -> impl Iterator<Item = (String, Origin<'a>)> {
    let mangled = format!("{}{word}", word.len());
    let mentions =
        move |name: &[u8]| name.starts_with(b"_Z") && memchr::memmem::find(name, mangled.as_bytes()).is_some();
    offers(program).filter(move |(name, _)| mentions(name)).map(|(name, origin)| (demangled(name), origin))
}

fn other_language(program: &Program, name: &[u8]) -> Option<String> {
    let readable = demangled(name);
    let plain = without_parameters(&readable);
    if name.starts_with(b"_Z") {
        let (_, file) = offers(program).find(|&(offered, _)| offered == plain.as_bytes())?;
        Some(format!("{file} defines `{plain}' as C, but this C++ code asks for a C++ name: declare it `extern \"C\"'"))
    } else {
        let (found, file) = cpp_offers(program, plain).find(|(offered, _)| without_parameters(offered) == plain)?;
        Some(format!("{file} defines `{found}' as C++, which changes its name: define it `extern \"C\"'"))
    }
}

fn other_parameters(program: &Program, name: &[u8]) -> Option<String> {
    let readable = Some(demangled(name)).filter(|_| name.starts_with(b"_Z"))?;
    let plain = without_parameters(&readable);
    let word = plain.rsplit("::").next()?;
    let is_alike = |offered: &str| {
        let is_elsewhere = offered.ends_with(&format!("::{readable}")) || readable.ends_with(&format!("::{offered}"));
        offered != readable && (without_parameters(offered) == plain || is_elsewhere)
    };
    let (found, file) = cpp_offers(program, word).find(|(offered, _)| is_alike(offered))?;
    Some(format!("{file} defines `{found}': the declaration and the definition must agree exactly"))
}

fn usual_suspect(name: &[u8]) -> Option<String> {
    const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil cexp clog cos cosh \
        cpow csqrt erf erfc exp exp10 exp2 expm1 fabs fdim feclearexcept fegetround fesetround fetestexcept floor \
        fma fmax fmin fmod hypot ilogb j0 j1 lgamma llrint llround log log10 log1p log2 logb lrint lround nan \
        nearbyint nextafter pow remainder remquo rint round sin sincos sinh sqrt tan tanh tgamma trunc";
    const CPP_LIBRARY: [&str; 11] =
        ["_ZSt", "_ZNSt", "_ZNKSt", "_ZNSo", "_ZNSi", "_Znw", "_Zna", "_Zdl", "_ZTVN10__cxxabiv1", "__cxa_", "__gxx_"];
    let name = str::from_utf8(name).ok()?;
    let is_mathematics = |it: &str| matches!(name.strip_prefix(it), Some("" | "f" | "l"));
    Some(if MATHEMATICS.split(' ').any(is_mathematics) {
        format!("`{name}' is in the mathematics library: add -lm after the files that use it")
    } else if CPP_LIBRARY.iter().any(|prefix| name.starts_with(prefix)) {
        "this is part of the C++ library: link with g++ or clang++, or add -lstdc++".into()
    } else if name.starts_with("_ZTV") {
        "a class's vtable goes with its first virtual function that is not inline: define that function".into()
    } else if name == "main" {
        "a program needs a function called `main'; to compile a file without linking it, use -c".into()
    } else {
        return None;
    })
}

fn near_spelling(program: &Program, name: &[u8]) -> Option<String> {
    let wanted = str::from_utf8(name).ok()?;
    let tolerance = if name.len() < 8 || name.starts_with(b"_Z") { 1 } else { 2 };
    let distance = |offered: &[u8]| match str::from_utf8(offered) {
        Ok(offered) if offered.eq_ignore_ascii_case(wanted) => Some(0),
        // Nearly any very short name is near another, and the comparison is too slow for long ones that start apart.
        Ok(offered) if (3..200).contains(&name.len()) && (name.len() < 20 || offered.get(..8) == wanted.get(..8)) => {
            Some(strsim::osa_distance(wanted, offered)).filter(|&distance| distance <= tolerance)
        }
        _ => None,
    };
    let similar = offers(program).filter(|(it, _)| *it != name && it.len().abs_diff(name.len()) <= tolerance);
    let near = similar.filter_map(|(offered, file)| Some((distance(offered)?, offered, file)));
    let (_, found, file) = near.min_by_key(|&(distance, _, file)| (distance, file.is_system()))?;
    Some(format!("did you mean `{}', which {file} defines?", demangled(found)))
}

/// `lines` are the source lines of the two definitions.
pub fn for_duplicate(lines: &[Option<String>; 2], kind: elf::SymbolType) -> Option<String> {
    let cure = match kind {
        elf::STT_FUNC => "only declare it there, or make it `static inline'",
        _ => "declare it `extern' there, and define it in one source file",
    };
    match lines {
        [Some(first), Some(second)] if first == second && first.contains(".h") => {
            Some(format!("both come from {first}, so every file that includes it gets one: {cure}"))
        }
        [Some(first), Some(second)] if first == second => {
            Some(format!("both come from {first}, which is linked twice"))
        }
        [Some(first), Some(second)] => Some(format!("the first is at {first}, and the second at {second}")),
        [Some(line), None] | [None, Some(line)] => Some(format!("one of them is at {line}")),
        [None, None] => None,
    }
}

/// For an archive's member, the references that brought it into the program.
pub fn why_taken(program: &Program, mut source: Source) -> Option<String> {
    const LONGEST_CHAIN: usize = 4;
    let mut links = Vec::new();
    let member = program.origin(source);
    while let Source::Object(object) = source
        && let Some(cause) = program[object].cause.filter(|_| links.len() < LONGEST_CHAIN)
    {
        let is_common = program[cause].first_user.is_none() && program[cause].state >= State::Common;
        source = program[cause].first_user.unwrap_or(Source::Linker);
        let user = if is_common { "a common symbol".into() } else { program.origin(source).to_string() };
        links.push(format!("was pulled in by `{}' for {user}", demangled(program[cause].name)));
    }
    (!links.is_empty()).then(|| format!("{member} {}", links.join(", which ")))
}
