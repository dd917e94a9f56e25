//! What happens when a common symbol meets another definition of its name.
//!
//! Common symbols merge into one variable that is large enough for all. A variable that has a value takes their place,
//! even one in a shared library. The two may then disagree on size or alignment, which is worth a warning.

use std::cmp::Ordering;

use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use super::Resolver;
use crate::input::object::ObjectFile;
use crate::input::shared::SharedLibrary;
use crate::input::{Origin, Sym};
use crate::name::demangled;
use crate::program::{GlobalId, LibraryId, Object, Source, State};

/// What one file says about a symbol.
#[derive(Clone, Copy)]
struct Definition<'a> {
    origin: Origin<'a>,
    is_common: bool,
    is_function: bool,
    size: u64,
    /// Unknown for an absolute symbol, and of no concern for a library's.
    alignment: Option<u64>,
}

impl<'a> Definition<'a> {
    fn new(origin: Origin<'a>, entry: &Sym) -> Self {
        let size = entry.st_size.get(LE);
        Self { origin, is_common: false, is_function: is_function(entry), size, alignment: None }
    }

    fn in_object(file: &ObjectFile<'a>, index: usize) -> Self {
        let entry = &file.symbols.all[index];
        let is_common = file.symbols.is_common(index);
        let value = entry.st_value.get(LE);
        let in_section = |section: usize| 1 << (value | file.headers[section].sh_addralign(LE).max(1)).trailing_zeros();
        let alignment = if is_common { Some(value) } else { file.symbols.section(index).map(in_section) };
        Self { is_common, alignment, ..Self::new(file.origin, entry) }
    }
}

fn is_function(entry: &Sym) -> bool {
    matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
}

/// Whether a library's definition has any bearing on a common symbol.
fn is_strong_variable(entry: &Sym) -> bool {
    entry.st_bind() != elf::STB_WEAK && !is_function(entry)
}

/// Whether a library's definition takes a common symbol's place. One without a value was probably common itself.
pub fn overrides_common(library: &SharedLibrary, entry: &Sym) -> bool {
    is_strong_variable(entry) && !library.is_zeros(entry)
}

impl<'a> Resolver<'a> {
    /// Either an object's symbol, which would bring `state`, is common, or the name is so far. Returns the state that
    /// the object's symbol really brings.
    #[cold]
    pub(super) fn meet_common(&mut self, id: GlobalId, object: &Object<'a>, index: usize, state: State) -> State {
        if state < State::Common {
            return state;
        }
        let new = Definition::in_object(object.file, index);
        if self.program[id].state >= State::Common {
            self.current_definition(id).inspect(|&old| self.warn_of_meeting(id, old, new));
        } else if let Some((library, shared)) = self.program.shared_definition(id.into())
            && is_strong_variable(shared.entry)
        {
            let library = self.program[library];
            self.warn_of_meeting(id, Definition::new(library.origin, shared.entry), new);
            if overrides_common(library, shared.entry) {
                return State::Undefined;
            }
            self.grow_common(id, shared.entry.st_size.get(LE), library.alignment_of(shared.entry));
        }
        if new.is_common {
            self.grow_common(id, new.size, new.alignment.unwrap_or(1));
        }
        state
    }

    /// A library defines a name that is common so far.
    #[cold]
    pub(super) fn meet_common_in_library(&mut self, id: GlobalId, library_id: LibraryId, index: usize) {
        let library = self.program[library_id];
        let entry = library.symbols[index].entry;
        let Some(old) = self.current_definition(id).filter(|_| is_strong_variable(entry)) else { return };
        let new = Definition { is_common: !overrides_common(library, entry), ..Definition::new(library.origin, entry) };
        self.warn_of_meeting(id, old, new);
        if new.is_common {
            return self.grow_common(id, new.size, library.alignment_of(entry));
        }
        let global = &mut self.program[id];
        global.state = State::Shared;
        global.definition = Some((Source::Library(library_id), index as u32));
        global.is_required = true;
        self.program.commons.remove(&id);
    }

    fn grow_common(&mut self, id: GlobalId, size: u64, alignment: u64) {
        let shape = self.program.commons.entry(id).or_insert((0, 1));
        *shape = (shape.0.max(size), shape.1.max(alignment));
    }

    /// The definition that has won so far, if it is an object's.
    fn current_definition(&self, id: GlobalId) -> Option<Definition<'a>> {
        let (Source::Object(object), index) = self.program[id].definition? else { return None };
        let file = self.program.objects.get(object.0 as usize).map(|object| object.file).or(self.current_file)?;
        let definition = Definition::in_object(file, index as usize);
        Some(match self.program.commons.get(&id).filter(|_| definition.is_common) {
            Some(&(size, alignment)) => Definition { size, alignment: Some(alignment), ..definition },
            None => definition,
        })
    }

    /// At least one of the two is common. The words are GNU ld's.
    fn warn_of_meeting(&mut self, id: GlobalId, old: Definition, new: Definition) {
        let symbol = self.program[id].name;
        let name = || demangled(symbol);
        let (here, there) = (new.origin, old.origin);
        let warnings = &mut self.program.warnings;
        if self.options.warnings.common {
            warnings.push(match (old.is_common, new.is_common, new.size.cmp(&old.size)) {
                (_, false, _) => format!("{here}: definition of `{}' overriding common from {there}", name()),
                (false, ..) => format!("{here}: common of `{}' overridden by definition from {there}", name()),
                (.., Ordering::Less) => {
                    format!("{here}: common of `{}' overridden by larger common from {there}", name())
                }
                (.., Ordering::Greater) => {
                    format!("{here}: common of `{}' overriding smaller common from {there}", name())
                }
                (.., Ordering::Equal) => format!("{here} and {there}: multiple common of `{}'", name()),
            });
        }
        let (common, winner) = if old.is_common { (old, new) } else { (new, old) };
        if let Some((actual, wanted)) = winner.alignment.zip(common.alignment)
            && !winner.is_common
            && actual < wanted
        {
            let (here, there) = (winner.origin, common.origin);
            warnings.push(format!(
                "alignment {actual} of symbol `{}' in {here} is smaller than {wanted} in {there}",
                name()
            ));
        }
        if !new.is_common && new.size != old.size && new.size.min(old.size) > 0 {
            let (from, to) = (old.size, new.size);
            warnings.push(format!("size of symbol `{}' changed from {from} in {there} to {to} in {here}", name()));
        }
        if new.is_function {
            warnings.push(format!(
                "type of symbol `{}' changed from a variable in {there} to a function in {here}",
                name()
            ));
        }
    }
}
