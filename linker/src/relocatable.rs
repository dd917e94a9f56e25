//! `-r`: combining objects into one object, to be the input of another link.
//!
//! Sections of the same name are joined and symbols are resolved, but nothing gets an address. So no hole is filled:
//! each relocation is passed on, with its offset and its symbol's number brought up to date.

use foldhash::HashMap;
use object::read::elf::SectionHeader as _;
use object::{I64, LittleEndian as LE, U64, elf, pod};

use crate::diagnose;
use crate::error::Error;
use crate::input::section::Family;
use crate::input::{Defect, Rela, Sym};
use crate::layout::Table;
use crate::layout::generated::Form;
use crate::options::Strip;
use crate::program::{GlobalId, ObjectId, PerSection, Place, Program, SectionId, State, Symbol, SymbolId};
use crate::relocate::tombstone;
use crate::write::build_id;
use crate::write::object::{ObjectWriter, bare_symbol};

const SIZE_LIMIT: u64 = i32::MAX as u64;
const TOO_LARGE: Error = Error::TooLarge("an object of 2 GiB");

struct Combiner<'a> {
    program: &'a Program<'a>,
    object: ObjectWriter<'a>,
    /// The header number of each input section's output, and its offset there.
    homes: PerSection<(u32, u64)>,
    /// Each group's header number and signature.
    groups: Vec<(u32, &'a Symbol, &'a [u8])>,
    /// The header number of the group that an output section is in.
    group_of: HashMap<u32, u32>,
    symbol_numbers: HashMap<SymbolId, u32>,
}

pub fn combine<'a>(program: &'a Program<'a>) -> Result<Vec<u8>, Error> {
    diagnose::check(program, Vec::new())?;
    let mut combiner = Combiner {
        program,
        object: ObjectWriter::new(),
        homes: PerSection::new(program, (0, 0)),
        groups: Vec::new(),
        group_of: HashMap::default(),
        symbol_numbers: HashMap::default(),
    };
    combiner.join_sections()?;
    combiner.list_symbols();
    combiner.pass_on_relocations()?;
    Ok(combiner.finish())
}

impl<'a> Combiner<'a> {
    fn join_group(&mut self, member: u32, group: u32) {
        if self.group_of.insert(member, group).is_none() {
            self.object.entry(member).section.form.flags |= elf::SHF_GROUP;
            self.object.append(group, &member.to_le_bytes());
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
                    let header =
                        self.object.add_section((b".group", form), u32::from(group.is_comdat).to_le_bytes().into());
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
                    self.object.add_section((name, Form { kind, flags, alignment: 1, entry_size }), Vec::new())
                });
            group.inspect(|&group| self.join_group(number, group));
            companions.extend(owner.map(|owner| (number, owner)));

            let output = &mut self.object.entry(number).section;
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
        companions.into_iter().for_each(|(number, owner)| self.object.entry(number).link = self.homes[owner].0);
        Ok(())
    }

    fn copy_symbol(&mut self, symbol: &Symbol, mut entry: Sym) {
        let mut header = None;
        if let Place::Section(id, value) = symbol.place {
            header = Some(self.homes[id].0);
            entry.st_value.set(LE, value.wrapping_add(self.homes[id].1));
        }
        let number = self.object.add_symbol(self.program.name(symbol.id), entry, header);
        self.symbol_numbers.insert(symbol.id, number);
    }

    /// Each section so far gets a symbol with its own number.
    fn list_symbols(&mut self) {
        let program = self.program;
        for header in 1..self.object.sections.len() as u32 {
            self.object.add_symbol(b"", bare_symbol(elf::STB_LOCAL, elf::STT_SECTION), Some(header));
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
                let number = self.object.add_symbol(name, bare_symbol(elf::STB_LOCAL, elf::STT_NOTYPE), Some(group));
                self.symbol_numbers.insert(signature.id, number);
            }
        }
        let is_listed = |&id: &GlobalId| program[id].state != State::Unmentioned && program.symbol(id).id == id.into();
        for id in program.global_ids().filter(is_listed) {
            let (global, symbol) = (&program[id], program.symbol(id));
            let binding = if global.state == State::Optional { elf::STB_WEAK } else { elf::STB_GLOBAL };
            let definition = program.definition(symbol.id).filter(|_| symbol.place != Place::Discarded);
            let mut entry = definition.copied().unwrap_or_else(|| bare_symbol(binding, symbol.kind));
            entry.st_other = elf::SymbolOther(global.visibility.0);
            if let (State::Common, Some(&(size, alignment))) = (global.state, program.commons.get(&id)) {
                (entry.st_size, entry.st_value) = (U64::new(LE, size), U64::new(LE, alignment));
            }
            self.copy_symbol(symbol, entry);
        }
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
                let list = self.object.add_section((program.section_name(id), form), Vec::new());
                self.object.entry(list).info = patched;
                list
            });
            self.group_of.get(&patched).copied().inspect(|&group| self.join_group(list, group));
            for rela in program[id].relocations {
                let corrupt =
                    || program.section_origin(id).error(Defect::Corrupt("a relocation's symbol does not exist"));
                let (number, kind, addend) = self.retarget(id, rela).ok_or_else(corrupt)?;
                let r_offset = U64::new(LE, rela.r_offset.get(LE).wrapping_add(start));
                let new =
                    Rela { r_offset, r_info: Rela::r_info(LE, false, number, kind), r_addend: I64::new(LE, addend) };
                self.object.append(list, pod::bytes_of(&new));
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

    fn finish(mut self) -> Vec<u8> {
        let options = self.program.options;
        // If nothing has said what the stack needs, the question stays open for the final link.
        if self.program.stack_notes.any_present || options.executable_stack.is_some() {
            let flags = if self.program.has_executable_stack() { elf::SHF_EXECINSTR } else { elf::SectionFlags(0) };
            let form = Form { kind: elf::SHT_PROGBITS, flags, alignment: 1, entry_size: 0 };
            self.object.add_section((b".note.GNU-stack", form), Vec::new());
        }
        if let Some(note) = self.program.properties.note() {
            self.object.add_section(Table::Properties.describe(), note);
        }
        if let Some(id) = &options.build_id {
            let parts = self.object.sections.iter().map(|it| build_id::hash_part(options, 0, &it.section.prepared));
            let note = build_id::final_note(id, &Vec::from_iter(parts));
            self.object.add_section(Table::BuildId.describe(), note);
        }
        for (group, signature, _) in self.groups {
            self.object.entry(group).info = self.symbol_numbers.get(&signature.id).copied().unwrap_or(0);
        }
        self.object.finish(options.compression)
    }
}
