//! Symbol resolution: choosing the objects of the program, and one definition for each name.
//!
//! The inputs are scanned once, from left to right, with three sets:
//!
//! - **O**, the objects taken: `Program::objects`.
//! - **D**, the symbols defined: those whose [`State`] is `Weak`, `Common` or `Defined`.
//! - **U**, the symbols still undefined: those whose state is `Undefined`.
//!
//! An object is always taken. An archive gives a member only if it defines something in U, again and again until
//! nothing changes; the scan does not come back to it, which is why a library must follow the objects that use it.
//! Whatever is in U at the end is an error as soon as a relocation needs its address.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use crate::error::Error;
use crate::input::archive::{Archive, Member, MemberId, is_archive};
use crate::input::object::{Group, ObjectFile, SHN_LARGE_COMMON};
use crate::input::section::{SHF_LARGE, Section};
use crate::input::{File, Item};
use crate::markers;
use crate::name::{Name, NameMap};
use crate::options::Options;
use crate::program::{Global, GlobalId, Object, ObjectId, Place, Program, SectionId, State};
use crate::workers::Workers;

pub fn resolve<'a>(items: &'a [Item<'a>], options: &'a Options, workers: &Workers) -> Result<Program<'a>, Error> {
    let mut resolver = Resolver {
        options,
        workers,
        program: Program::default(),
        comdats: NameMap::default(),
        commons: HashMap::default(),
    };
    for name in options.roots() {
        let id = resolver.program.intern(Name::new(name));
        resolver.program[id].state = State::Undefined;
    }
    resolver.scan(items)?;
    Ok(resolver.finish())
}

struct Resolver<'a, 'w> {
    options: &'a Options,
    workers: &'w Workers,
    program: Program<'a>,
    /// For each COMDAT signature, the sections of the first group that had it.
    comdats: NameMap<'a, (ObjectId, Vec<usize>)>,
    /// The largest size and alignment that any object gave each common symbol.
    commons: HashMap<GlobalId, (u64, u64)>,
}

/// An archive that is being searched.
struct Library<'a> {
    archive: Archive<'a>,
    /// The part of the index that could still matter.
    offers: Vec<(Name<'a>, MemberId)>,
    taken: HashSet<MemberId>,
}

impl<'a> Resolver<'a, '_> {
    /// Scans `items` from left to right. Returns their archives, which a group searches again.
    fn scan(&mut self, items: &'a [Item<'a>]) -> Result<Vec<Library<'a>>, Error> {
        let objects = items.iter().filter_map(|item| match item {
            Item::File(file) if !is_archive(file.bytes) => Some((file.origin(), file.bytes)),
            _ => None,
        });
        let mut objects = self.parse(objects.collect()).into_iter();
        let mut libraries = Vec::new();
        for item in items {
            match item {
                Item::File(file) if is_archive(file.bytes) => libraries.extend(self.open(file)?),
                Item::File(_) => self.take(objects.next().expect("each object was parsed")?),
                Item::Group(items) => {
                    let mut group = self.scan(items)?;
                    self.search(&mut group)?;
                    libraries.extend(group);
                }
                Item::UnlessEntryIsDefined(items) => {
                    if self.program.find(&self.options.entry).is_none_or(|entry| entry.place == Place::Nowhere) {
                        libraries.extend(self.scan(items)?);
                    }
                }
            }
        }
        Ok(libraries)
    }

    fn open(&mut self, file: &'a File<'a>) -> Result<Option<Library<'a>>, Error> {
        let archive = Archive::parse(file)?;
        if file.whole_archive {
            for object in self.parse(archive.members()?) {
                self.take(object?);
            }
            return Ok(None);
        }
        let mut library = Library { offers: archive.index()?, archive, taken: HashSet::default() };
        self.search(std::slice::from_mut(&mut library))?;
        Ok(Some(library))
    }

    /// Takes members until O stops growing, for a member may need another that the search has already passed.
    fn search(&mut self, libraries: &mut [Library<'a>]) -> Result<(), Error> {
        let alone = libraries.len() == 1;
        loop {
            let taken = self.program.objects.len();
            for library in &mut *libraries {
                // Each archive of a group gives all that it can before the next has its turn.
                if alone { self.sweep(library)? } else { self.search(std::slice::from_mut(library))? }
            }
            if self.program.objects.len() == taken {
                return Ok(());
            }
        }
    }

    /// Goes through an archive's index once, taking each member that defines something in U.
    fn sweep(&mut self, library: &mut Library<'a>) -> Result<(), Error> {
        let mut still_on_offer = 0;
        for position in 0..library.offers.len() {
            let (name, member) = library.offers[position];
            match self.program.globals_by_name.get(&name).map_or(State::Optional, |&id| self.program[id].state) {
                State::Optional | State::Weak => {
                    library.offers[still_on_offer] = (name, member);
                    still_on_offer += 1;
                }
                state @ (State::Undefined | State::Common) if !library.taken.contains(&member) => {
                    let object = ObjectFile::parse(library.archive.member(member)?, self.options)?;
                    // A common symbol counts as defined, but gives way to a member that has a value for it.
                    if state == State::Undefined || object.initialises(name) {
                        library.taken.insert(member);
                        self.take(object);
                    }
                }
                _ => {}
            }
        }
        library.offers.truncate(still_on_offer);
        Ok(())
    }

    fn parse(&self, objects: Vec<Member<'a>>) -> Vec<Result<ObjectFile<'a>, Error>> {
        let size = objects.iter().map(|(_, bytes)| bytes.len()).sum();
        self.workers.map(size, objects, |object| ObjectFile::parse(object, self.options))
    }

    /// Adds an object to O, its definitions to D, and its other symbols to U.
    fn take(&mut self, mut file: ObjectFile<'a>) {
        let id = ObjectId(self.program.objects.len() as u32);
        let first_section = self.program.sections.len() as u32;
        let section_by_index = self.take_sections(id, &mut file);
        self.program.objects.push(Object {
            origin: file.origin,
            symbols: file.symbols,
            globals: Vec::new(),
            section_by_index,
            sections: first_section..self.program.sections.len() as u32,
        });
        let names = (file.symbols.first_global..).zip(file.global_names);
        self.program[id].globals = names.map(|(index, name)| self.take_symbol(id, index, name)).collect();

        for (name, text) in file.warnings {
            let symbol = self.program.intern(Name::new(name));
            self.program[symbol].has_warning = true;
            self.program.warnings.insert(symbol, text);
        }
        self.program.needs_executable_stack |= file.needs_executable_stack;
        self.program.size += file.size;
    }

    fn take_symbol(&mut self, object_id: ObjectId, index: usize, name: Name<'a>) -> GlobalId {
        let object = &self.program[object_id];
        let (symbol, place) = (&object.symbols.all[index], object.place(index));
        let state = match (place, symbol.st_bind()) {
            _ if object.symbols.is_common(index) => State::Common,
            (Place::Nowhere | Place::Discarded, elf::STB_WEAK) => State::Optional,
            (Place::Nowhere | Place::Discarded, _) => State::Undefined,
            (_, elf::STB_WEAK | elf::STB_GNU_UNIQUE) => State::Weak,
            _ => State::Defined,
        };
        let name = if place == Place::Nowhere && state != State::Common { self.wrapped(name) } else { name };
        let id = self.program.intern(name);

        if state == State::Common {
            let (size, alignment) = self.commons.entry(id).or_insert((0, 1));
            *size = symbol.st_size.get(LE).max(*size);
            *alignment = symbol.st_value.get(LE).max(*alignment);
        }
        let global = &mut self.program[id];
        if state > global.state {
            global.state = state;
            if state > State::Undefined {
                let definition = Some((object_id, index as u32));
                *global = Global { place, kind: symbol.st_type(), definition, ..*global };
            }
        } else if state == State::Defined && place != global.place && !self.options.allow_multiple_definition {
            self.program.duplicates.push((id, object_id));
        }
        id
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

    /// Adds an object's sections to the program, but for those of COMDAT groups that the program already has.
    fn take_sections(&mut self, object: ObjectId, file: &mut ObjectFile<'a>) -> Vec<Option<SectionId>> {
        // For each section that is a copy, the signature of the group that has the original.
        let mut copy_of = vec![None; if file.groups.is_empty() { 0 } else { file.headers.len() }];
        file.groups.retain(|Group { signature, members }| {
            match signature.map(|signature| self.comdats.entry(signature)) {
                Some(Entry::Occupied(_)) => {
                    members.iter().for_each(|&member| copy_of[member] = *signature);
                    return false;
                }
                Some(Entry::Vacant(entry)) => drop(entry.insert((object, members.clone()))),
                None => {}
            }
            true
        });

        let mut ids = vec![None; file.headers.len()];
        let signature_of = |index: usize| copy_of.get(index).copied().flatten();
        let mut companions = Vec::new();
        for (index, section) in file.sections.drain(..) {
            // Such a section describes another, and stays or goes with it.
            let owner = section.flags.contains(elf::SHF_LINK_ORDER).then(|| file.headers[index].sh_link(LE) as usize);
            ids[index] = match signature_of(index) {
                Some(signature) => self.original_debug_section(signature, &section),
                None if owner.and_then(signature_of).is_some() => None,
                None => Some(self.program.add_section(Section { object, ..section })),
            };
            companions.extend(owner.map(|owner| (owner, index)));
        }

        if self.options.gc_sections {
            let id_of = |index: usize| ids.get(index).copied().flatten();
            let companions = companions.iter().filter_map(|&(owner, index)| id_of(owner).zip(id_of(index)));
            self.program.ties.extend(companions);
            for group in &file.groups {
                // Tie the members in a ring, so that any of them keeps them all.
                let members = group.members.iter().filter_map(|&index| id_of(index));
                let ring = members.clone().zip(members.cycle().skip(1));
                self.program.ties.extend(ring.filter(|(member, next)| member != next));
            }
        }
        ids
    }

    /// Debugging information refers to its own object's copy of shared macros and types, and must get the original.
    fn original_debug_section(&self, signature: Name<'a>, copy: &Section) -> Option<SectionId> {
        if copy.is_loaded() {
            return None;
        }
        let (object, members) = &self.comdats[&signature];
        let object = self.program.objects.get(object.0 as usize)?;
        members
            .iter()
            .filter_map(|&index| object.section_by_index[index])
            .find(|&id| self.program[id].name == copy.name)
    }

    fn finish(self) -> Program<'a> {
        let Self { mut program, commons, options, .. } = self;
        let mut commons: Vec<_> = commons.into_iter().collect();
        commons.sort_unstable_by_key(|&(id, (_, alignment))| (options.sort_common.then_some(Reverse(alignment)), id));
        for (id, shape) in commons {
            if let Global { state: State::Common, definition: Some(definition), .. } = program[id] {
                allocate_common(&mut program, id, definition, shape);
            }
        }
        markers::define(&mut program, options);
        program
    }
}

/// Gives a common symbol that nothing initialised a section of zeros to itself.
fn allocate_common(
    program: &mut Program,
    id: GlobalId,
    (object, index): (ObjectId, u32),
    (size, alignment): (u64, u64),
) {
    let symbol = &program[object].symbols.all[index as usize];
    let (name, flags, kind) = match (symbol.st_type(), symbol.st_shndx.get(LE)) {
        (elf::STT_TLS, _) => (".tbss", elf::SHF_TLS, elf::STT_TLS),
        (_, SHN_LARGE_COMMON) => (".lbss", SHF_LARGE, elf::STT_OBJECT),
        _ => (".bss", elf::SectionFlags(0), elf::STT_OBJECT),
    };
    let section = program.add_section(Section {
        name: name.as_bytes(),
        data: Cow::Borrowed(&[]),
        relocations: Cow::Borrowed(&[]),
        size,
        kind: elf::SHT_NOBITS,
        flags: flags | elf::SHF_ALLOC | elf::SHF_WRITE,
        alignment: alignment as u32,
        entry_size: 0,
        object,
    });
    program[id] = Global { place: Place::Section(section, 0), kind, ..program[id] };
}
