//! `-r`: combining objects into one object, to be the input of another link.
//!
//! Sections of the same name are joined and symbols are resolved, but nothing gets an address. So no hole is filled:
//! each relocation is passed on, with its offset and its symbol's number brought up to date.

use foldhash::HashMap;
use object::read::elf::SectionHeader as _;
use object::{I64, LittleEndian as LE, U16, U32, U64, elf, pod};

use crate::diagnose;
use crate::error::Error;
use crate::input::section::Family;
use crate::input::{Defect, FileHeader, Rela, Sym};
use crate::layout::generated::Form;
use crate::layout::{OutputSection, Table};
use crate::name::StringTable;
use crate::options::Strip;
use crate::program::{GlobalId, ObjectId, PerSection, Place, Program, SectionId, State, Symbol, SymbolId};
use crate::relocate::tombstone;
use crate::write::headers::{Summary, section_header, section_index};
use crate::write::{build_id, compress};

const SIZE_LIMIT: u64 = i32::MAX as u64;
const TOO_LARGE: Error = Error::TooLarge("an object of 2 GiB");

struct Combiner<'a> {
    program: &'a Program<'a>,
    /// By header number, each with its header's `link` and `info`.
    sections: Vec<(OutputSection<'a>, (u32, u32))>,
    /// The header number of each input section's output, and its offset there.
    homes: PerSection<(u32, u64)>,
    /// Each group's header number and signature.
    groups: Vec<(u32, &'a Symbol, &'a [u8])>,
    /// The header number of the group that an output section is in.
    group_of: HashMap<u32, u32>,
    symbols: Vec<(Sym, u32)>,
    symbol_numbers: HashMap<SymbolId, u32>,
    names: StringTable,
}

pub fn combine<'a>(program: &'a Program<'a>) -> Result<Vec<u8>, Error> {
    diagnose::check(program, Vec::new())?;
    let mut combiner = Combiner {
        program,
        sections: vec![Default::default()],
        homes: PerSection::new(program, (0, 0)),
        groups: Vec::new(),
        group_of: HashMap::default(),
        symbols: vec![Default::default()],
        symbol_numbers: HashMap::default(),
        names: StringTable::default(),
    };
    combiner.join_sections()?;
    let first_global = combiner.list_symbols();
    combiner.pass_on_relocations()?;
    combiner.finish(first_global)
}

impl<'a> Combiner<'a> {
    fn add(&mut self, (name, form): (&'a [u8], Form), bytes: Vec<u8>, links: (u32, u32)) -> u32 {
        let size = bytes.len() as u64;
        self.sections.push((OutputSection { name, form, size, prepared: bytes, ..OutputSection::default() }, links));
        self.sections.len() as u32 - 1
    }

    fn append(&mut self, header: u32, bytes: &[u8]) {
        let section = &mut self.sections[header as usize].0;
        section.prepared.extend_from_slice(bytes);
        section.size += bytes.len() as u64;
    }

    fn join_group(&mut self, member: u32, group: u32) {
        if self.group_of.insert(member, group).is_none() {
            self.sections[member as usize].0.form.flags |= elf::SHF_GROUP;
            self.append(group, &member.to_le_bytes());
        }
    }

    /// Makes a section for each group that is kept. Returns the group of each member.
    fn add_groups(&mut self) -> HashMap<SectionId, u32> {
        let program = self.program;
        let mut groups = HashMap::default();
        for (id, object) in program.object_ids().zip(&program.objects) {
            for group in &object.file.groups {
                let members = group.members().filter(|&index| !object.repeats(index));
                let members: Vec<_> = members.filter_map(|index| object.section_id(index)).collect();
                if !members.is_empty() {
                    let form = Form { kind: elf::SHT_GROUP, alignment: 4, entry_size: 4, ..Form::default() };
                    let header = self.add((b".group", form), u32::from(group.is_comdat).to_le_bytes().into(), (0, 0));
                    let signature = &program.symbols_of(id)[group.signature];
                    self.groups.push((header, signature, object.file.symbol_name(group.signature)));
                    groups.extend(members.into_iter().map(|member| (member, header)));
                }
            }
        }
        groups
    }

    fn join_sections(&mut self) -> Result<(), Error> {
        let program = self.program;
        let groups = self.add_groups();
        let (mut by_kind, mut companions, mut total) = (HashMap::default(), Vec::new(), 0);
        for id in program.section_ids().filter(|&id| program[id].family != Family::Unused) {
            let (section, header) = (&program[id], program.section_header(id));
            let is_frames = section.family == Family::EhFrame;
            let kind = if is_frames { elf::SHT_PROGBITS } else { header.sh_type(LE) };
            let (name, flags) = (program.section_name(id), section.flags.without(elf::SHF_GROUP));
            let owner = flags.contains(elf::SHF_LINK_ORDER).then(|| header.sh_link(LE) as usize);
            let owner = owner.and_then(|owner| program[section.object].section_id(owner));
            let (group, entry_size) = (groups.get(&id).copied(), header.sh_entsize(LE));
            // Padding would be taken for constants.
            let alignment = flags.contains(elf::SHF_MERGE).then_some(section.alignment);
            let number =
                *by_kind.entry((name, kind, flags, entry_size, alignment, group, owner)).or_insert_with(|| {
                    self.add((name, Form { kind, flags, alignment: 1, entry_size }), Vec::new(), (0, 0))
                });
            group.inspect(|&group| self.join_group(number, group));
            companions.extend(owner.map(|owner| (number, owner)));

            let output = &mut self.sections[number as usize].0;
            output.form.alignment = output.form.alignment.max(section.alignment);
            // Padding would end a list of frames.
            let offset = output.size.checked_next_multiple_of(if is_frames { 1 } else { section.alignment.into() });
            let offset = offset.ok_or(TOO_LARGE)?;
            let end = offset.checked_add(section.size).ok_or(TOO_LARGE)?;
            if !output.is_zeros() {
                total = Some(total + (end - output.size)).filter(|&total| total <= SIZE_LIMIT).ok_or(TOO_LARGE)?;
                output.prepared.resize(offset as usize, if section.is_code() { 0x90 } else { 0 });
                output.prepared.extend_from_slice(section.data);
            }
            (output.size, self.homes[id]) = (end, (number, offset));
        }
        companions.into_iter().for_each(|(number, owner)| self.sections[number as usize].1.0 = self.homes[owner].0);
        Ok(())
    }

    fn add_symbol(&mut self, name: &[u8], entry: Sym, header: Option<u32>) -> u32 {
        let (section, wide_index) = header.map_or((entry.st_shndx.get(LE), 0), section_index);
        let name = if name.is_empty() { 0 } else { self.names.add(name) };
        self.symbols.push((Sym { st_name: U32::new(LE, name), st_shndx: U16::new(LE, section), ..entry }, wide_index));
        self.symbols.len() as u32 - 1
    }

    fn copy_symbol(&mut self, symbol: &Symbol, mut entry: Sym) {
        let mut header = None;
        if let Place::Section(id, value) = symbol.place {
            header = Some(self.homes[id].0);
            entry.st_value.set(LE, value.wrapping_add(self.homes[id].1));
        }
        let number = self.add_symbol(self.program.full_name(symbol.id), entry, header);
        self.symbol_numbers.insert(symbol.id, number);
    }

    /// Returns the number of the first global. Each section so far gets a symbol with its own number.
    fn list_symbols(&mut self) -> u32 {
        let program = self.program;
        let bare = |binding, kind| Sym { st_info: elf::SymbolInfo::new(binding, kind), ..Sym::default() };
        for header in 1..self.sections.len() as u32 {
            self.add_symbol(b"", bare(elf::STB_LOCAL, elf::STT_SECTION), Some(header));
        }
        for id in program.object_ids() {
            let symbols = program[id].file.symbols;
            let used = self.used_symbols(id);
            let locals = program.symbols_of(id).iter().zip(&symbols.all[..symbols.first_global]).zip(used).skip(1);
            for ((symbol, entry), is_used) in locals {
                if symbol.kind != elf::STT_SECTION && symbol.place.is_in_output() && is_used {
                    self.copy_symbol(symbol, *entry);
                }
            }
        }
        for (group, signature, name) in self.groups.clone() {
            if program.as_global(signature.id).is_none() && !self.symbol_numbers.contains_key(&signature.id) {
                let number = self.add_symbol(name, bare(elf::STB_LOCAL, elf::STT_NOTYPE), Some(group));
                self.symbol_numbers.insert(signature.id, number);
            }
        }
        let first_global = self.symbols.len() as u32;
        let is_listed = |&id: &GlobalId| program[id].state != State::Unmentioned && program.symbol(id).id == id.into();
        for id in program.global_ids().filter(is_listed) {
            let (global, symbol) = (&program[id], program.symbol(id));
            let binding = if global.state == State::Optional { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let definition = program.definition(symbol.id).filter(|_| symbol.place != Place::Discarded);
            let mut entry = definition.copied().unwrap_or_else(|| bare(binding, symbol.kind));
            entry.st_other = elf::SymbolOther(global.visibility.0);
            if let (State::Common, Some(&(size, alignment))) = (global.state, program.commons.get(&id)) {
                (entry.st_size, entry.st_value) = (U64::new(LE, size), U64::new(LE, alignment));
            }
            self.copy_symbol(symbol, entry);
        }
        first_global
    }

    /// Which of an object's symbols must stay: all, unless stripping leaves only those that relocations use.
    fn used_symbols(&self, id: ObjectId) -> Vec<bool> {
        let program = self.program;
        let keeps_all = !program.options.discard_locals && program.options.strip != Strip::All;
        let mut used = vec![keeps_all; program[id].symbols.len()];
        for rela in program[id].section_ids().filter(|_| !keeps_all).flat_map(|id| program[id].relocations) {
            used.get_mut(rela.r_sym(LE, false) as usize).into_iter().for_each(|is_used| *is_used = true);
        }
        used
    }

    fn pass_on_relocations(&mut self) -> Result<(), Error> {
        let program = self.program;
        let mut lists = HashMap::default();
        for id in program.section_ids().filter(|&id| !program[id].relocations.is_empty()) {
            let (patched, start) = self.homes[id];
            let list = *lists.entry(patched).or_insert_with(|| {
                let form = Form { flags: elf::SectionFlags(0), ..Table::Relocations.describe().1 };
                self.add((program.section_name(id), form), Vec::new(), (0, patched))
            });
            self.group_of.get(&patched).copied().inspect(|&group| self.join_group(list, group));
            for rela in program[id].relocations {
                let corrupt =
                    || program.section_origin(id).error(Defect::Corrupt("a relocation's symbol does not exist"));
                let (number, kind, addend) = self.retarget(id, rela).ok_or_else(corrupt)?;
                let r_offset = U64::new(LE, rela.r_offset.get(LE).wrapping_add(start));
                let new =
                    Rela { r_offset, r_info: Rela::r_info(LE, false, number, kind), r_addend: I64::new(LE, addend) };
                self.append(list, pod::bytes_of(&new));
            }
        }
        Ok(())
    }

    /// A relocation's new symbol, type and addend.
    fn retarget(&self, id: SectionId, rela: &Rela) -> Option<(u32, elf::RelocationType, i64)> {
        let symbol = self.program.symbols_of(self.program[id].object).get(rela.r_sym(LE, false) as usize)?;
        let (kind, addend) = (rela.r_type(LE, false), rela.r_addend.get(LE));
        Some(match symbol.place {
            Place::Section(section, value) if symbol.kind == elf::STT_SECTION => {
                let (header, offset) = self.homes[section];
                (header, kind, addend.wrapping_add_unsigned(offset.wrapping_add(value)))
            }
            Place::Discarded if self.program[id].is_loaded() => (0, elf::R_X86_64_NONE, 0),
            Place::Discarded => (0, kind, tombstone(self.program.section_name(id)) as i64),
            _ => (self.symbol_numbers.get(&symbol.id).copied().unwrap_or(0), kind, addend),
        })
    }

    /// Adds the sections that describe the others.
    fn add_tables(&mut self, first_global: u32) {
        let options = self.program.options;
        let is_executable = options.executable_stack.unwrap_or(self.program.needs_executable_stack);
        let flags = if is_executable { elf::SHF_EXECINSTR } else { elf::SectionFlags(0) };
        let form = Form { kind: elf::SHT_PROGBITS, flags, alignment: 1, entry_size: 0 };
        self.add((b".note.GNU-stack", form), Vec::new(), (0, 0));
        if let Some(id) = &options.build_id {
            let parts = self.sections.iter().map(|(section, _)| build_id::hash_part(options, 0, &section.prepared));
            self.add(Table::BuildId.describe(), build_id::final_note(id, &Vec::from_iter(parts)), (0, 0));
        }
        let names = std::mem::take(&mut self.names.0);
        let names = self.add(Table::SymbolNames.describe(), names, (0, 0));
        let (entries, wide_indices): (Vec<_>, Vec<_>) = self.symbols.drain(..).unzip();
        let symtab = self.add(Table::Symbols.describe(), pod::bytes_of_slice(&entries).into(), (names, first_global));
        if wide_indices.iter().any(|&index| index != 0) {
            let bytes = wide_indices.into_iter().flat_map(u32::to_le_bytes).collect();
            self.add(Table::WideIndices.describe(), bytes, (symtab, 0));
        }
        self.sections
            .iter_mut()
            .filter(|(it, _)| it.form.kind == elf::SHT_RELA)
            .for_each(|(_, links)| links.0 = symtab);
        for &(group, signature, _) in &self.groups {
            self.sections[group as usize].1 = (symtab, self.symbol_numbers.get(&signature.id).copied().unwrap_or(0));
        }

        let last = self.add(Table::SectionNames.describe(), Vec::new(), (0, 0));
        let mut names = StringTable::default();
        for (section, _) in &mut self.sections[1..] {
            let prefix: &[u8] = if section.form.kind == elf::SHT_RELA { b".rela" } else { b"" };
            section.name_offset = names.add(&[prefix, section.name].concat());
        }
        self.append(last, &names.0);
    }

    fn finish(mut self, first_global: u32) -> Result<Vec<u8>, Error> {
        let has_gnu_symbols = self.program.symbols.iter().any(|symbol| symbol.kind == elf::STT_GNU_IFUNC)
            || self.symbols.iter().any(|(entry, _)| entry.st_bind() == elf::STB_GNU_UNIQUE)
            || self.sections.iter().any(|(section, _)| section.form.flags.contains(elf::SHF_GNU_RETAIN));
        self.add_tables(first_global);
        let mut file = vec![0; size_of::<FileHeader>()];
        for (section, _) in &mut self.sections[1..] {
            if let Some(format) = self.program.options.compression.filter(|_| compress::suits(section)) {
                compress::store(section, compress::compress(&section.prepared, section.form.alignment, format));
            }
            // Nothing maps an object's sections, so in the file they need no more alignment than a word's.
            file.resize(file.len().next_multiple_of(section.form.alignment.min(8) as usize), 0);
            section.file_offset = file.len() as u64;
            file.extend_from_slice(&section.prepared);
        }
        file.resize(file.len().next_multiple_of(8), 0);
        let (section_headers_offset, last_section) = (file.len() as u64, self.sections.len() as u32 - 1);
        let summary =
            Summary { kind: elf::ET_REL, has_gnu_symbols, section_headers_offset, last_section, ..Summary::default() };
        let (header, null) = summary.headers();
        file[..size_of::<FileHeader>()].copy_from_slice(pod::bytes_of(&header));
        let headers = self.sections[1..].iter().map(|(section, links)| section_header(section, *links));
        [null].into_iter().chain(headers).for_each(|header| file.extend_from_slice(pod::bytes_of(&header)));
        Ok(file)
    }
}
