//! Finds the patterns of a version script or a dynamic list that fit a symbol.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::pattern;
use super::version::{Pattern, Version};
use crate::name::demangled;

/// Patterns, each with what it says about the symbols that it fits.
pub struct Matcher<'a, Verdict> {
    /// By the text, and whether it is about demangled names.
    exact: HashMap<(&'a [u8], bool), Vec<Verdict>>,
    wild: Vec<(&'a Pattern, Verdict)>,
    has_cpp: bool,
}

impl<'a, Verdict: Copy> Matcher<'a, Verdict> {
    pub fn new(patterns: impl Iterator<Item = (&'a Pattern, Verdict)>) -> Self {
        let mut matcher = Self { exact: HashMap::default(), wild: Vec::new(), has_cpp: false };
        for (pattern, verdict) in patterns {
            matcher.has_cpp |= pattern.is_cpp;
            if pattern.is_exact {
                matcher.exact.entry((&pattern.text, pattern.is_cpp)).or_default().push(verdict);
            } else {
                matcher.wild.push((pattern, verdict));
            }
        }
        matcher
    }

    pub fn fits(&self, name: &[u8]) -> bool {
        let spellings = self.spellings(name);
        self.exact(&spellings).chain(self.wild(&spellings)).next().is_some()
    }

    fn spellings<'n>(&self, name: &'n [u8]) -> Spellings<'n> {
        Spellings { mangled: name, demangled: if self.has_cpp { as_scripts_spell(name) } else { String::new() } }
    }

    fn exact<'s>(&'s self, name: &'s Spellings) -> impl Iterator<Item = Verdict> {
        let exact: &'s HashMap<(&'s [u8], bool), _> = &self.exact;
        let found = [false, true].map(|is_cpp| exact.get(&(name.get(is_cpp), is_cpp)));
        found.into_iter().flatten().flatten().copied()
    }

    fn wild(&self, name: &Spellings) -> impl Iterator<Item = Verdict> {
        let fitting = self.wild.iter().filter(|(wild, _)| pattern::matches(&wild.text, name.get(wild.is_cpp)));
        fitting.map(|&(_, verdict)| verdict)
    }
}

/// A symbol as GNU's demangler prints it, which is what scripts are written against. Ours differs in a few habits.
pub fn as_scripts_spell(symbol: &[u8]) -> String {
    let mut text = demangled(symbol);
    if !text.contains('<') {
        return text;
    }
    // The mangling has abbreviations for these two, which GNU's demangler keeps short.
    let is_spelled_out = |stream: &&str| memchr::memmem::find(symbol, format!("basic_{stream}").as_bytes()).is_some();
    for stream in ["istream", "iostream"].into_iter().filter(|stream| !is_spelled_out(stream)) {
        let long = format!("std::basic_{stream}<char, std::char_traits<char> >");
        let is_constructor_or_destructor = [format!("::basic_{stream}("), format!("::~basic_{stream}(")];
        let keeps_first = is_constructor_or_destructor.iter().any(|member| text.contains(&format!("{long}{member}")));
        let start = text.find(&long).filter(|_| keeps_first).map_or(0, |at| at + long.len());
        let shortened = text[start..].replace(&format!("{long} >"), &format!("{long}>"));
        text.replace_range(start.., &shortened.replace(&long, &format!("std::{stream}")));
    }
    // A number in a template's arguments has a suffix instead of a cast: `3ul` for `(unsigned long)3`.
    for (cast, suffix) in [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ] {
        let mut parts = text.split(cast);
        let first = parts.next().unwrap_or_default().to_string();
        text = parts.fold(first, |done, part| {
            match part.split_at(part.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(part.len())) {
                ("", rest) => done + cast + rest,
                (number, rest) => done + number + suffix + rest,
            }
        });
    }
    text
}

struct Spellings<'n> {
    mangled: &'n [u8],
    demangled: String,
}

impl Spellings<'_> {
    fn get(&self, is_cpp: bool) -> &[u8] {
        if is_cpp { self.demangled.as_bytes() } else { self.mangled }
    }
}

/// Where in a version script a pattern stands.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The position of its version in the script.
    pub version: usize,
    pub is_local: bool,
    /// Whether the pattern is the symbol's very name, and not a wildcard or a demangled name.
    pub is_literal: bool,
}

pub struct VersionMatcher<'a>(Matcher<'a, Rule>);

impl<'a> VersionMatcher<'a> {
    pub fn new(versions: &'a [Version]) -> Self {
        let rules = versions.iter().enumerate().flat_map(|(version, Version { globals, locals, .. })| {
            let patterns = globals.iter().map(|it| (it, false)).chain(locals.iter().map(|it| (it, true)));
            patterns.map(move |(it, is_local)| (it, Rule { version, is_local, is_literal: it.is_exact && !it.is_cpp }))
        });
        let mut matcher = Matcher::new(rules);
        matcher.wild.sort_by_key(|(pattern, rule)| (pattern.text == b"*", rule.is_local, Reverse(rule.version)));
        Self(matcher)
    }

    /// The rule for a symbol that names no version of its own, by GNU ld's order of precedence:
    ///
    /// 1. an exact name, in the *first* version that has it;
    /// 2. a global wildcard, in the *last* version that has one; then a local wildcard;
    /// 3. a lone `*`, likewise.
    pub fn find(&self, name: &[u8]) -> Option<Rule> {
        let name = self.0.spellings(name);
        self.0.exact(&name).min_by_key(|rule| (rule.version, rule.is_local)).or_else(|| self.0.wild(&name).next())
    }

    /// Whether a symbol that names `version` for itself is local. Only that version's patterns count, and any global
    /// one wins.
    pub fn is_local_in(&self, name: &[u8], version: usize) -> bool {
        let name = self.0.spellings(name);
        let rules = self.0.exact(&name).chain(self.0.wild(&name)).filter(|rule| rule.version == version);
        rules.map(|rule| rule.is_local).min().unwrap_or(false)
    }
}
