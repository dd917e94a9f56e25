//! Which rule of a script takes each input section: the first whose patterns match it.

use super::pattern::matches;
use super::{Rule, Script, Text};
use crate::input::Origin;
use crate::program::{Program, SectionId};
use crate::workers::Workers;

pub struct Claims<'a> {
    script: &'a Script,
    /// For each section, an index into the script's rules. Empty if there are none.
    rules: Vec<Option<u32>>,
}

impl<'a> Claims<'a> {
    pub fn new(program: &Program<'a>, workers: &Workers) -> Self {
        let script = &program.options.script;
        let count = if script.rules.is_empty() { 0 } else { program.sections.len() };
        let rules = workers.tabulate(count, |index| {
            let id = SectionId(index as u32);
            script.rule_for(program.section_origin(id), program.section_name(id))
        });
        Self { script, rules }
    }

    #[inline]
    pub fn number(&self, id: SectionId) -> Option<u32> {
        *self.rules.get(id.0 as usize)?
    }

    #[inline]
    pub fn discards(&self, id: SectionId) -> bool {
        self.rule(id).is_some_and(|rule| rule.discards)
    }

    #[inline]
    pub fn rule(&self, id: SectionId) -> Option<&'a Rule> {
        self.number(id).map(|number| &self.script.rules[number as usize])
    }
}

impl Script {
    pub(crate) fn rule_for(&self, origin: Origin, section: &[u8]) -> Option<u32> {
        let is_among = |files: &[Text]| files.iter().any(|pattern| names_file(pattern, origin));
        let takes = |rule: &Rule| {
            rule.sections.iter().any(|(pattern, excluded_files)| matches(pattern, section) && !is_among(excluded_files))
                && names_file(&rule.file, origin)
                && !is_among(&rule.excluded_files)
        };
        self.rules.iter().position(takes).map(|number| number as u32)
    }
}

/// A pattern is about an object, a member, a whole archive, or `ARCHIVE:MEMBER`.
fn names_file(pattern: &[u8], origin: Origin) -> bool {
    let names_whole = |pattern| matches(pattern, origin.file) || matches(pattern, origin.base_name());
    match (memchr::memchr(b':', pattern).map(|colon| (&pattern[..colon], &pattern[colon + 1..])), origin.member) {
        (None, member) => names_whole(pattern) || member.is_some_and(|member| matches(pattern, member)),
        (Some(([], object)), member) => member.is_none() && names_whole(object),
        (Some((archive, wanted)), Some(member)) => {
            names_whole(archive) && (wanted.is_empty() || matches(wanted, member))
        }
        (Some(_), None) => false,
    }
}
