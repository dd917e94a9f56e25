//! Names with versions, which the assembler's `.symver` makes.
//!
//! `name@VERSION` is a symbol of its own, apart from `name` and from the other versions. A definition that is spelled
//! `name@@VERSION` is that symbol too, and makes it the *default* version: the plain name becomes an alias for it.

use super::{Resolver, state_of};
use crate::name::{Name, default_for, split_version};
use crate::program::{Global, GlobalId, Object, ObjectId, Source, State};
use crate::script::matcher::VersionMatcher;

impl<'a> Resolver<'a> {
    /// The symbol for a name from an option or a script.
    pub(super) fn intern_spelled(&mut self, text: &'a [u8]) -> GlobalId {
        let id = self.program.intern(Name::of_symbol(text).0);
        self.note_version(id);
        id
    }

    fn note_version(&mut self, id: GlobalId) {
        let global = &mut self.program[id];
        if !global.has_version && split_version(global.name).1.is_some() {
            global.has_version = true;
            self.program.versioned.push(id);
            self.ask_earlier_libraries(id);
        }
    }

    /// Follows `take_symbol` for each symbol of an object that has versions.
    pub(super) fn take_version(&mut self, (object_id, object): (ObjectId, &Object<'a>), index: usize, id: GlobalId) {
        self.note_version(id);
        let spelling = object.file.symbols.name(index);
        let state = state_of(object, index);
        let Some(plain) = default_for(spelling).filter(|_| state > State::Shared) else { return };
        self.program[id].name = spelling;
        // `-r` leaves the plain name for the final link to settle.
        if self.options.is_relocatable() {
            return;
        }
        let plain = self.program.intern(Name::new(plain));
        let (rival, default) = (self.program.follow(plain), self.program.follow(id));
        let visibility = object.file.symbols.all[index].st_visibility();
        let version = split_version(spelling).1.unwrap_or_default();
        // A weak default gives way only to another object. In its own, `.symver name, name@@VERSION` has left both names.
        let is_neighbour = matches!(self.program[rival].definition, Some((Source::Object(it), _)) if it == object_id);
        match self.program[rival].state {
            _ if rival == default => {}
            State::Weak | State::Defined if state == State::Weak && !is_neighbour => {
                self.program[rival].restrict(visibility)
            }
            _ if self.script_sets_apart(rival, version) => {}
            State::Defined => self.program.duplicates.push((rival, object_id, index)),
            _ => {
                let old = self.make_alias(rival, default);
                self.program[default].is_in_libraries |= old.is_in_libraries;
                self.program[default].restrict(old.visibility);
            }
        }
    }

    /// Whether the version script makes an object's definition of a plain name local, or gives it another version than
    /// `version`. Then it has nothing to do with a later `name@@version`.
    #[inline]
    pub(super) fn script_sets_apart(&self, id: GlobalId, version: &[u8]) -> bool {
        let (global, versions) = (&self.program[id], &self.options.script.versions);
        if global.state <= State::Shared || global.has_version {
            return false;
        }
        let matcher = self.version_script.get_or_init(|| VersionMatcher::new(versions));
        matcher.find(global.name).is_some_and(|rule| rule.is_local || versions[rule.version].name != version)
    }

    /// `.symver name, name@VERSION` leaves both names at one place. The plain one is then only an alias.
    pub(super) fn merge_renamed(&mut self, object_id: ObjectId) {
        let file = self.program[object_id].file;
        for (index, name) in file.globals().filter(|_| !self.options.is_relocatable()) {
            let (plain, Some(_)) = split_version(name.bytes) else { continue };
            let program = &self.program;
            let definition = |id: GlobalId| match program[id].definition? {
                (Source::Object(object), index) if object == object_id => {
                    let index = index as usize;
                    Some((program[id].state, file.symbols.section(index), file.symbols.all[index].st_value))
                }
                _ => None,
            };
            if default_for(name.bytes).is_none()
                && file.symbols.is_defined(index)
                && let Some(plain) = program.find(plain).filter(|&id| !program[id].has_version)
                && let Some(versioned) = program.find_hashed(name)
                && definition(plain).is_some_and(|it| Some(it) == definition(versioned))
            {
                self.make_alias(plain, versioned);
            }
        }
    }

    /// In a library, `name@@VERSION` and `name` are one symbol. So a reference to that version gets whatever the plain
    /// name has come to mean, even a definition in the output.
    pub(super) fn merge_shared_defaults(&mut self) {
        for id in self.program.versioned.clone() {
            let program = &self.program;
            if let Some((_, shared)) = program.shared_definition(id.into())
                && shared.has_plain_name()
                && let Some(plain) = program.find_hashed(shared.name).filter(|&plain| plain != id)
                && program[plain].is_in_libraries
                && shared.can_mean(&program[plain])
                && (program[plain].state > State::Shared || program[plain].definition == program[id].definition)
            {
                self.make_alias(id, plain);
            }
        }
    }

    /// From now on `alias` stands for `target`, which inherits its users. Returns what it was before.
    fn make_alias(&mut self, alias: GlobalId, target: GlobalId) -> Global<'a> {
        let Global { name, group, has_version, state, .. } = self.program[alias];
        self.record_change(alias, state, self.program[target].state);
        let emptied = Global { group, has_version, is_alias: true, ..Global::new(name) };
        let old = std::mem::replace(&mut self.program[alias], emptied);
        self.program.aliases.insert(alias, target);
        let target = &mut self.program[target];
        target.first_user = target.first_user.or(old.first_user);
        target.is_in_objects |= old.is_in_objects;
        target.is_required |= old.is_required;
        old
    }
}
