//! Symbol resolution: choosing the objects of the program, and one definition for each name.
//!
//! The inputs are scanned once, from left to right, with three sets:
//!
//! - **O**, the objects taken: `Program::objects`.
//! - **D**, the symbols defined: those whose [`State`] is `Shared`, `Weak`, `Common` or `Defined`.
//! - **U**, the symbols still undefined: those whose state is `Undefined`.
//!
//! An object is always taken. An archive gives a member only if it defines something in U, again and again until
//! nothing changes; the scan does not come back to it, which is why a library must follow the objects that use it.
//! A shared library adds its symbols to D, but nothing to O. Whatever is in U at the end is an error as soon as a
//! relocation needs its address.

mod commons;
mod libraries;
mod versions;

use std::cell::OnceCell;

use object::elf;

use crate::error::Error;
use crate::input::archive::Archive;
use crate::input::object::ObjectFile;
use crate::input::shared::SharedLibrary;
use crate::input::shelf::{Parsed, Shelf};
use crate::input::{Defect, File, Item};
use crate::name::Name;
use crate::options::Options;
use crate::program::{GlobalId, Object, ObjectId, Program, Source, State, Turn, Visit};
use crate::script::matcher::VersionMatcher;
use crate::workers::Workers;

pub fn resolve<'a>(
    items: &'a [Item<'a>],
    shelf: &'a Shelf<'a>,
    options: &'a Options,
    workers: &Workers,
) -> Result<Program<'a>, Error> {
    let program = Program::new(options, shelf.size());
    let mut resolver =
        Resolver { shelf, options, program, additions_to_u: 0, current_file: None, version_script: OnceCell::new() };
    resolver.take_command_line();
    let read_ahead = || while shelf.read_ahead() {};
    workers.with_help(read_ahead, || {
        let result = resolver.scan(items);
        shelf.stop_reading_ahead();
        result
    })?;
    resolver.merge_shared_defaults();
    resolver.note_dependencies();
    Ok(resolver.program)
}

struct Resolver<'a> {
    shelf: &'a Shelf<'a>,
    options: &'a Options,
    program: Program<'a>,
    /// While this stands still, searching an archive again cannot give anything new.
    additions_to_u: usize,
    /// The object that is being taken, and is not yet among the program's.
    current_file: Option<&'a ObjectFile<'a>>,
    /// Few links need it this early.
    version_script: OnceCell<VersionMatcher<'a>>,
}

/// An input that may have more to give when a group comes round to it again.
enum Candidate<'a> {
    Archive(Search<'a>),
    Library(&'a SharedLibrary<'a>),
}

struct Search<'a> {
    archive: &'a Archive<'a>,
    taken: Vec<bool>,
    /// What `additions_to_u` was when the last sweep began.
    swept_at: Option<usize>,
}

impl<'a> Resolver<'a> {
    /// Scans `items` from left to right.
    fn scan(&mut self, items: &'a [Item<'a>]) -> Result<Vec<Candidate<'a>>, Error> {
        let mut candidates = Vec::new();
        for item in items {
            match item {
                Item::File(file) => candidates.extend(self.visit(file)?),
                Item::Dependency(file) => {
                    if let Ok(Parsed::Library(library)) = self.shelf.file(file) {
                        self.begin(Visit::Dependency(library));
                    }
                }
                Item::Group(items) => {
                    let mut group = self.scan(items)?;
                    self.search_group(&mut group)?;
                    candidates.extend(group);
                }
                Item::UnlessEntryIsDefined(items) => {
                    let entry = self.options.entry().and_then(|name| self.program.find(name));
                    if entry.is_none_or(|entry| self.program[entry].state <= State::Undefined) {
                        candidates.extend(self.scan(items)?);
                    }
                }
            }
        }
        Ok(candidates)
    }

    fn visit(&mut self, file: &'a File<'a>) -> Result<Option<Candidate<'a>>, Error> {
        match self.shelf.file(file)? {
            Parsed::Object(object) => self.take_object(object, None),
            Parsed::Archive(archive) if file.mode.whole_archive => {
                for member in 0..archive.members.len() {
                    self.take_object(self.shelf.member(archive, member)?, None);
                }
            }
            Parsed::Archive(archive) => {
                self.begin(Visit::Archive(file.origin(), &archive.index));
                let mut search = Search { archive, taken: vec![false; archive.members.len()], swept_at: None };
                self.search(&mut search)?;
                return Ok(Some(Candidate::Archive(search)));
            }
            Parsed::Library(_) if file.mode.archives_only || self.options.is_relocatable() => {
                return Err(file.origin().error(Defect::Shared("with -static or -r")));
            }
            Parsed::Library(library) if file.mode.as_needed && !self.needs(library) => {
                self.begin(Visit::Unneeded(library));
                return Ok(Some(Candidate::Library(library)));
            }
            Parsed::Library(library) => self.take_library(library),
        }
        Ok(None)
    }

    /// Each archive of a group gives all that it can before the next has its turn, until a round adds nothing to U.
    fn search_group(&mut self, group: &mut [Candidate<'a>]) -> Result<(), Error> {
        loop {
            let before = self.additions_to_u;
            for candidate in &mut *group {
                match candidate {
                    Candidate::Archive(search) => self.search(search)?,
                    Candidate::Library(library) if self.needs(library) => self.take_library(library),
                    Candidate::Library(_) => {}
                }
            }
            if self.additions_to_u == before {
                return Ok(());
            }
        }
    }

    /// Sweeps through an archive's index, taking each member that defines something in U. A member may need another
    /// that the sweep has already passed, so it sweeps until U stops growing.
    fn search(&mut self, search: &mut Search<'a>) -> Result<(), Error> {
        while search.swept_at != Some(self.additions_to_u) {
            search.swept_at = Some(self.additions_to_u);
            for offer in &search.archive.index {
                if search.taken[offer.member] {
                    continue;
                }
                let Some(id) = self.program.find_wanted(offer.name) else { continue };
                let member = self.shelf.member(search.archive, offer.member)?;
                // A common symbol counts as defined, but gives way to a member that has a value for it.
                if self.program[id].state == State::Undefined || member.initialises(offer.name) {
                    search.taken[offer.member] = true;
                    self.take_object(member, Some(id));
                }
            }
        }
        Ok(())
    }

    /// Options and scripts come before every file: what they define is in D, and what they use is in U.
    fn take_command_line(&mut self) {
        self.begin(Visit::CommandLine);
        for assignment in self.options.script.assignments().filter(|it| it.condition.is_always()) {
            let id = self.intern_spelled(&assignment.name);
            self.advance(id, State::Defined, Source::Linker, 0);
        }
        for name in self.options.roots() {
            let id = self.intern_spelled(name);
            self.advance(id, State::Undefined, Source::Linker, 0);
        }
    }

    /// Adds an object to O, its definitions to D, and its other symbols to U. `cause` is the symbol it was taken for.
    fn take_object(&mut self, file: &'a ObjectFile<'a>, cause: Option<GlobalId>) {
        let id = ObjectId(self.program.objects.len() as u32);
        self.begin(Visit::Object(id));
        self.current_file = Some(file);
        let mut object = Object::new(file, cause);
        object.globals.extend(file.globals().map(|(index, name)| {
            let is_diverted = !self.options.wrap.is_empty() && !file.symbols.is_defined(index);
            self.program.intern(if is_diverted { self.wrapped(name) } else { name })
        }));
        self.drop_repeated_groups(id, &mut object);
        for (index, &global) in (file.symbols.first_global..).zip(&object.globals) {
            self.take_symbol((id, &object), index, global);
            if file.has_versions {
                self.take_version((id, &object), index, global);
            }
        }
        self.program.objects.push(object);
        if file.has_versions {
            self.merge_renamed(id);
        }
    }

    fn drop_repeated_groups(&mut self, id: ObjectId, object: &mut Object<'a>) {
        let file = object.file;
        for (number, group) in file.groups.iter().enumerate().filter(|(_, group)| group.is_comdat) {
            let signature = match group.signature.checked_sub(file.symbols.first_global) {
                Some(global) => object.globals[global],
                None => self.program.intern(Name::new(file.symbol_name(group.signature))),
            };
            let this = (id, number as u32);
            if *self.program[signature].group.get_or_insert(this) != this {
                object.repeated_groups.resize(file.headers.len(), None);
                group.members().for_each(|member| object.repeated_groups[member] = Some(signature));
            }
        }
    }

    #[inline]
    fn take_symbol(&mut self, (object_id, object): (ObjectId, &Object<'a>), index: usize, id: GlobalId) {
        let symbol = &object.file.symbols.all[index];
        let mut state = state_of(object, index);
        let id = self.program.follow(id);
        let global = &mut self.program[id];
        global.is_in_objects = true;
        global.is_thread_local |= symbol.st_type() == elf::STT_TLS;
        global.restrict(symbol.st_visibility());
        if state == State::Common || global.state == State::Common {
            state = self.meet_common(id, object, index, state);
        }
        self.program[id].is_required |= state == State::Undefined;
        if !self.advance(id, state, Source::Object(object_id), index) && state == State::Defined {
            self.program.duplicates.push((id, object_id, index));
        }
    }

    /// Moves a symbol into U or D, unless it is already as firmly settled. Returns whether it moved.
    #[inline]
    fn advance(&mut self, id: GlobalId, state: State, source: Source, index: usize) -> bool {
        let global = &mut self.program[id];
        let before = global.state;
        if state <= before {
            return false;
        }
        global.state = state;
        if state > State::Undefined {
            global.definition = Some((source, index as u32));
        } else {
            global.first_user = Some(source);
        }
        if state.is_wanted() {
            self.additions_to_u += 1;
        }
        self.record_change(id, before, state);
        true
    }

    #[inline]
    fn record_change(&mut self, id: GlobalId, before: State, after: State) {
        if let (Some(_), Some(turn)) = (&self.options.questions.explain, self.program.turns.last_mut()) {
            turn.changes.push((id, before, after));
        }
    }

    fn begin(&mut self, visit: Visit<'a>) {
        self.program.turns.push(Turn { visit, changes: Vec::new() });
    }

    /// The name that a reference to `name` really means, after `--wrap`.
    fn wrapped(&self, name: Name<'a>) -> Name<'a> {
        for wrap in &self.options.wrap {
            if name.bytes == wrap.name() {
                return Name::new(wrap.wrapper());
            } else if name.bytes.strip_prefix(b"__real_") == Some(wrap.name()) {
                return Name::new(wrap.name());
            }
        }
        name
    }
}

/// How firmly an entry in an object's symbol table settles its name.
#[inline]
fn state_of(object: &Object, index: usize) -> State {
    let symbols = &object.file.symbols;
    let is_defined = symbols.is_defined(index) && !symbols.section(index).is_some_and(|it| object.repeats(it));
    match (is_defined, symbols.all[index].st_bind()) {
        (false, elf::STB_WEAK) => State::Optional,
        (false, _) => State::Undefined,
        _ if symbols.is_common(index) => State::Common,
        (true, elf::STB_WEAK | elf::STB_GNU_UNIQUE) => State::Weak,
        (true, _) => State::Defined,
    }
}
