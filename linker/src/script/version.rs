//! Version scripts, which say what a shared library offers: `V2 { global: new_*; local: *; } V1;`.

use foldhash::HashMap;

use super::scanner::Scanner;
use super::{Script, Text, pattern};
use crate::name::{demangled, printable};

#[derive(Clone, Debug, Default)]
pub struct Version {
    /// Empty in a script that only says what is visible.
    pub name: Text,
    pub parents: Vec<Text>,
    pub globals: Vec<Pattern>,
    pub locals: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: Text,
    pub is_exact: bool,
    /// Whether it stands in `extern "C++"`, and so is about demangled names.
    pub is_cpp: bool,
}

impl Script {
    /// Adds a version script. An error names the line.
    pub fn add_versions(&mut self, text: &[u8]) -> Result<(), String> {
        read(text, &mut self.versions)
    }

    /// Adds a list of symbols to export, written like a version without a name.
    pub fn add_dynamic_list(&mut self, text: &[u8]) -> Result<(), String> {
        let mut lists = Vec::new();
        read(text, &mut lists).map(|()| self.exported.extend(lists.into_iter().flat_map(|list| list.globals)))
    }

    /// Exports the symbols that match a pattern.
    pub fn export(&mut self, text: &[u8]) {
        self.exported.push(Pattern { text: text.into(), is_exact: !pattern::has_wildcards(text), is_cpp: false });
    }
}

fn read(text: &[u8], versions: &mut Vec<Version>) -> Result<(), String> {
    let mut text = Scanner::new(text);
    while !text.rest().is_empty() {
        add(&mut text, versions).map_err(|reason| text.at_line(&reason))?;
    }
    Ok(())
}

pub(super) fn add(text: &mut Scanner, versions: &mut Vec<Version>) -> Result<(), String> {
    const MAX_VERSIONS: usize = 0x4000;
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
    if !version.name.is_empty() && is_known(&version.name) {
        return Err(format!("the version {} is defined twice", printable(&version.name)));
    } else if versions.first().is_some_and(|first| first.name.is_empty() != version.name.is_empty()) {
        return Err("a version without a name cannot be combined with named ones".into());
    } else if versions.len() == MAX_VERSIONS {
        return Err(format!("there are more than {MAX_VERSIONS} versions"));
    }
    versions.push(version);
    Ok(())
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
    let is_cpp = text.word()?.eq_ignore_ascii_case(b"C++");
    text.expect("{")?;
    while text.continues("}")? {
        one(text, is_cpp)?;
    }
    Ok(())
}

/// Finds the pattern that fits a symbol best: an exact one, then one with wildcards, and last a lone `*`.
pub struct Matcher<'a, Verdict> {
    exact: HashMap<(&'a [u8], bool), Verdict>,
    wild: Vec<(&'a Pattern, Verdict)>,
    has_cpp: bool,
}

impl<'a, Verdict: Copy> Matcher<'a, Verdict> {
    /// Of patterns that fit equally well, the first wins.
    pub fn new(patterns: impl Iterator<Item = (&'a Pattern, Verdict)>) -> Self {
        let mut matcher = Self { exact: HashMap::default(), wild: Vec::new(), has_cpp: false };
        for (pattern, verdict) in patterns {
            matcher.has_cpp |= pattern.is_cpp;
            if pattern.is_exact {
                matcher.exact.entry((&pattern.text, pattern.is_cpp)).or_insert(verdict);
            } else {
                matcher.wild.push((pattern, verdict));
            }
        }
        matcher.wild.sort_by_key(|(pattern, _)| pattern.text == b"*");
        matcher
    }

    pub fn find(&self, name: &[u8]) -> Option<Verdict> {
        if self.exact.is_empty() && self.wild.is_empty() {
            return None;
        }
        let readable = if self.has_cpp { demangled(name) } else { String::new() };
        let spelling = |is_cpp| if is_cpp { readable.as_bytes() } else { name };
        let exact = [false, true].into_iter().find_map(|is_cpp| self.exact.get(&(spelling(is_cpp), is_cpp)).copied());
        let wild = || self.wild.iter().find(|(wild, _)| pattern::matches(&wild.text, spelling(wild.is_cpp)));
        exact.or_else(|| wild().map(|&(_, verdict)| verdict))
    }
}
