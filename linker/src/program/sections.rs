//! Lists the sections of the objects taken, in the order of the command line.

use object::read::elf::SectionHeader as _;
use object::{LittleEndian as LE, elf};

use super::{Object, ObjectId, Program, SectionId, State};
use crate::error::Error;
use crate::input::Defect;
use crate::input::object::has_content;
use crate::input::section::{Family, SHF_LARGE, Section};
use crate::name::{printable, until_zero};
use crate::options::{Options, Strip};
use crate::properties::{self, Properties};
use crate::workers::{Part, Workers};

/// What an object says about the program as a whole.
#[derive(Default)]
struct Remarks<'a> {
    /// Symbols whose use deserves a warning, each with the text.
    warnings: Vec<(&'a [u8], &'a [u8])>,
    /// A warning about the object itself.
    own_warning: Option<&'a [u8]>,
    /// Whether the object needs an executable stack, if it says.
    stack_note: Option<bool>,
    properties: Properties,
    has_large_sections: bool,
    repeats_debugging_information: bool,
}

/// What the objects' `.note.GNU-stack` sections say.
#[derive(Default)]
pub struct StackNotes {
    pub any_present: bool,
    /// The first object that asks for an executable stack.
    pub executable: Option<ObjectId>,
    /// The first object without a note.
    pub missing: Option<ObjectId>,
}

impl StackNotes {
    fn add(&mut self, object: ObjectId, note: Option<bool>) {
        self.any_present |= note.is_some();
        match note {
            Some(false) => {}
            Some(true) => _ = self.executable.get_or_insert(object),
            None => _ = self.missing.get_or_insert(object),
        }
    }
}

impl<'a> Program<'a> {
    pub(super) fn read_sections(&mut self, workers: &Workers) -> Result<(), Error> {
        let mut count = 0;
        let mut parts = Vec::with_capacity(self.objects.len());
        for (id, object) in (0..).map(ObjectId).zip(&mut self.objects) {
            let length = object.file.content_count;
            object.sections = count as u32..count as u32;
            count += length;
            parts.push(((id, object), length));
        }
        u32::try_from(count + self.commons.len()).map_err(|_| Error::TooLarge("the linker's list of sections"))?;
        self.sections.reserve_exact(count + self.commons.len());
        let options = self.options;
        let results = workers.extend(&mut self.sections, parts, |(id, object), part| {
            read(id, object, part, options).map_err(|defect| object.file.origin.error(defect))
        });

        let is_shared = |(name, _): &(&[u8], _)| self.find(name).is_some_and(|id| self[id].state == State::Shared);
        let mut warnings: Vec<_> = self.libraries.iter().flat_map(|it| it.warnings.clone()).filter(is_shared).collect();
        let mut properties = Vec::with_capacity(self.objects.len());
        for (id, remarks) in self.object_ids().zip(results) {
            let remarks = remarks?;
            warnings.extend(remarks.warnings);
            let origin = self[id].file.origin;
            self.warnings.extend(remarks.own_warning.map(|text| format!("{origin}: {}", printable(text))));
            self.stack_notes.add(id, remarks.stack_note);
            properties.push((origin, remarks.properties));
            self.has_large_sections |= remarks.has_large_sections;
            if remarks.repeats_debugging_information {
                self.use_original_debugging_information(id);
            }
        }
        self.properties = properties::merge(&properties, &options.properties, &mut self.warnings)?;
        self.symbol_warnings = warnings.into_iter().filter_map(|(name, text)| Some((self.find(name)?, text))).collect();
        Ok(())
    }

    /// Debugging information refers to its own object's copy of shared macros and types, and must get the original.
    fn use_original_debugging_information(&mut self, id: ObjectId) {
        let file = self[id].file;
        for (index, header) in file.headers.iter().enumerate() {
            let original = self[id].repeated_groups[index].and_then(|signature| self[signature].group);
            if let Some((object, group)) = original.filter(|_| !header.sh_flags(LE).contains(elf::SHF_ALLOC)) {
                let members = self[object].file.groups[group as usize].members();
                let mut members = members.filter_map(|member| self[object].section_id(member));
                let original = members.find(|&member| self.section_name(member) == file.section_name(index));
                drop(members);
                self[id].section_by_index[index] = original;
            }
        }
    }
}

fn read<'a>(
    id: ObjectId,
    object: &mut Object<'a>,
    part: &mut Part<Section<'a>>,
    options: &Options,
) -> Result<Remarks<'a>, Defect> {
    let file = object.file;
    let mut remarks = Remarks::default();
    object.section_by_index = vec![None; file.headers.len()];
    for (index, header) in file.headers.iter().enumerate().skip(1).filter(|(_, header)| has_content(header)) {
        let flags = header.sh_flags(LE);
        if object.repeats(index) {
            remarks.repeats_debugging_information |= !flags.contains(elf::SHF_ALLOC);
            continue;
        }
        // Such a section describes another, and stays or goes with it.
        if flags.contains(elf::SHF_LINK_ORDER) && object.repeats(header.sh_link(LE) as usize) {
            continue;
        }
        let section = Section::parse(file, id, index)?;
        if section.family != Family::Other || remarks.keeps(&section, object, options)? {
            remarks.has_large_sections |= flags.contains(SHF_LARGE);
            object.section_by_index[index] = Some(SectionId(object.sections.end));
            object.sections.end += 1;
            part.push(section);
        }
    }
    let sections = part.filled();
    attach_relocations(object, sections)?;
    replace_contents(object, sections, options)?;
    Ok(remarks)
}

impl<'a> Remarks<'a> {
    /// Whether a section with a name of its own goes into the output. Some are only messages to the linker.
    fn keeps(&mut self, section: &Section<'a>, object: &Object<'a>, options: &Options) -> Result<bool, Defect> {
        let name = object.file.section_name(section.index as usize);
        let kind = object.file.headers[section.index as usize].sh_type(LE);
        if let Some(symbol) = name.strip_prefix(b".gnu.warning.") {
            self.warnings.push((symbol, until_zero(section.data)));
            // The warning is also for those who link with the output.
            return Ok(options.is_relocatable() || options.is_shared());
        }
        Ok(match name {
            b".note.GNU-stack" => {
                self.stack_note = Some(section.is_code() || self.stack_note == Some(true));
                false
            }
            b".gnu.warning" => {
                self.own_warning = Some(until_zero(section.data));
                options.is_relocatable()
            }
            properties::SECTION_NAME if kind == elf::SHT_NOTE => {
                self.properties.read(section.data)?;
                false
            }
            b".note.gnu.build-id" | b".sframe" | b".gnu_debuglink" => false,
            _ if section.is_loaded() => true,
            _ if options.strip != Strip::Nothing
                && [".debug", ".zdebug", ".stab"].iter().any(|it| starts(name, it)) =>
            {
                false
            }
            _ if starts(name, ".zdebug") => {
                return Err(Defect::Unsupported("the obsolete compression of -gz=zlib-gnu"));
            }
            _ => !section.flags.contains(elf::SHF_EXCLUDE) && matches!(kind, elf::SHT_PROGBITS | elf::SHT_NOTE),
        })
    }
}

fn starts(name: &[u8], prefix: &str) -> bool {
    name.starts_with(prefix.as_bytes())
}

fn attach_relocations<'a>(object: &Object<'a>, sections: &mut [Section<'a>]) -> Result<(), Defect> {
    for header in object.file.headers.iter().filter(|header| header.sh_type(LE) == elf::SHT_RELA) {
        let patched = object.section_by_index.get(header.sh_info(LE) as usize);
        let patched = patched.ok_or(Defect::Corrupt("it has relocations for a section that does not exist"))?;
        let Some(id) = patched else { continue };
        let section = &mut sections[(id.0 - object.sections.start) as usize];
        if !section.relocations.is_empty() {
            return Err(Defect::Unsupported("two lists of relocations for one section"));
        }
        section.relocations = header.data_as_array(LE, object.file.bytes)?;
    }
    Ok(())
}

fn replace_contents<'a>(object: &Object<'a>, sections: &mut [Section<'a>], options: &Options) -> Result<(), Defect> {
    let (mut positions, mut replacements) = (Vec::new(), Vec::new());
    for (position, section) in sections.iter_mut().enumerate() {
        let is_old_list = matches!(section.family, Family::Ctors | Family::Dtors);
        if section.flags.contains(elf::SHF_COMPRESSED) {
            replacements.push(section.decompressed()?);
        } else if !is_old_list {
            continue;
        } else if section.relocations.is_empty() || options.is_relocatable() || options.script.has_sections {
            // It is only an end marker, or where it goes is for someone else to say.
            section.family = Family::Other;
            continue;
        } else {
            // It joins `.init_array` or `.fini_array`, which run in the opposite direction.
            replacements.push(section.reversed());
        }
        positions.push(position);
    }
    for (position, new) in positions.into_iter().zip(object.file.replacements.get_or_init(|| replacements)) {
        sections[position].replace(new);
    }
    Ok(())
}
