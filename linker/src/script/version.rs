//! Version scripts, which say what a shared library offers: `V2 { global: new_*; local: *; } V1;`.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::scanner::Scanner;
use super::{Script, Text, pattern};
use crate::name::printable;

#[derive(Clone, Debug, Default)]
pub struct Version {
    /// Empty in a script that only says what is visible.
    pub name: Text,
    pub parents: Vec<Text>,
    pub globals: Vec<Pattern>,
    pub locals: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub text: Text,
    pub is_exact: bool,
    /// Whether it stands in `extern "C++"`, and so is about demangled names.
    pub is_cpp: bool,
}

impl Script {
    /// Adds a version script. An error names the line.
    pub fn add_versions(&mut self, text: &[u8]) -> Result<(), String> {
        read(text, |text| add(text, &mut self.versions))
    }

    /// Adds a list of symbols to export, written like a version without a name.
    pub fn add_dynamic_list(&mut self, text: &[u8]) -> Result<(), String> {
        read(text, |text| block(text, &[]).map(|list| self.exported.extend(list.globals)))
    }

    /// Exports the symbols that match a pattern.
    pub fn export(&mut self, text: &[u8]) {
        self.exported.push(Pattern { text: text.into(), is_exact: !pattern::has_wildcards(text), is_cpp: false });
    }
}

fn read(text: &[u8], mut take_block: impl FnMut(&mut Scanner) -> Result<(), String>) -> Result<(), String> {
    let mut text = Scanner::new(text);
    // A file that a failed build step left empty would otherwise export everything.
    if text.rest().is_empty() {
        return Err("it is empty".into());
    }
    while !text.rest().is_empty() {
        take_block(&mut text).map_err(|reason| text.at_line(&reason))?;
    }
    Ok(())
}

pub(super) fn add(text: &mut Scanner, versions: &mut Vec<Version>) -> Result<(), String> {
    const MAX_VERSIONS: usize = 0x4000;
    let version = block(text, versions)?;
    if versions.first().is_some_and(|first| first.name.is_empty() || version.name.is_empty()) {
        return Err("a version without a name cannot be combined with other versions".into());
    } else if versions.iter().any(|earlier| earlier.name == version.name) {
        return Err(format!("the version {} is defined twice", printable(&version.name)));
    } else if versions.len() == MAX_VERSIONS {
        return Err(format!("there are more than {MAX_VERSIONS} versions"));
    }
    let exported = shared_pattern(&version.globals, versions.iter().flat_map(|earlier| &earlier.locals));
    let hidden = shared_pattern(&version.locals, versions.iter().flat_map(|earlier| &earlier.globals));
    if let Some(pattern) = exported.or(hidden) {
        return Err(format!("`{}' is global in one version and local in another", printable(&pattern.text)));
    }
    versions.push(version);
    Ok(())
}

fn shared_pattern<'a>(new: &[Pattern], mut earlier: impl Iterator<Item = &'a Pattern>) -> Option<&'a Pattern> {
    if new.is_empty() {
        return None;
    }
    let new = LazyCell::new(|| HashSet::from_iter(new));
    earlier.find(|pattern| new.contains(pattern))
}

/// `NAME { global: PATTERN... local: PATTERN... } PARENT... ;`
fn block(text: &mut Scanner, versions: &[Version]) -> Result<Version, String> {
    let mut version = Version { name: if text.is_at("{") { Vec::new() } else { text.word()? }, ..Version::default() };
    let mut is_local = false;
    text.expect("{")?;
    while text.continues("}")? {
        let start = text.position;
        let label = ["global", "local"].into_iter().find(|label| text.eat_keyword(label));
        if label.is_some() && !text.is_at("::") && text.eat(":") {
            is_local = label == Some("local");
        } else {
            text.position = start;
            patterns(text, if is_local { &mut version.locals } else { &mut version.globals })?;
        }
    }
    let is_known = |name: &Text| versions.iter().any(|earlier| earlier.name == *name);
    while !text.eat(";") {
        let parent = text.word().map_err(|_| text.expected("`;'"))?;
        if !is_known(&parent) {
            return Err(format!("the version {} is not defined before this line", printable(&parent)));
        }
        version.parents.push(parent);
    }
    Ok(version)
}

/// One pattern, or `extern "LANGUAGE" { PATTERN... }`.
fn patterns(text: &mut Scanner, patterns: &mut Vec<Pattern>) -> Result<(), String> {
    let mut one = |text: &mut Scanner, is_cpp| {
        let (is_quoted, word) = (text.is_at("\""), text.word()?);
        patterns.push(Pattern { is_exact: is_quoted || !pattern::has_wildcards(&word), text: word, is_cpp });
        if text.is_at("}") { Ok(()) } else { text.expect(";") }
    };
    if !text.eat_keyword("extern") {
        return one(text, false);
    }
    let is_cpp = match &text.word()?.to_ascii_uppercase()[..] {
        b"C" => false,
        b"C++" => true,
        language => return Err(format!("the language `{}' is not supported; C and C++ are", printable(language))),
    };
    text.expect("{")?;
    while text.continues("}")? {
        one(text, is_cpp)?;
    }
    Ok(())
}
