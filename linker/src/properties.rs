//! Program properties: what code needs of the processor, and which protections it is fit for.
//!
//! Each object lists its own in `.note.gnu.property`. The output gets one such note, which must be true of all its code:
//! it needs what *any* object needs, and is fit for what *every* object is fit for. The loader acts on that note.

use std::collections::BTreeMap;

use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf};

use crate::error::Error;
use crate::input::{Defect, FileHeader, Origin};

pub const SECTION_NAME: &[u8] = b".note.gnu.property";
const ALIGNMENT: usize = 8;

const FEATURES: u32 = elf::GNU_PROPERTY_X86_FEATURE_1_AND.0;
const ISA_NEEDED: u32 = elf::GNU_PROPERTY_X86_ISA_1_NEEDED.0;
/// The bits of `FEATURES`: indirect branch tracking, and the shadow stack.
const IBT: u64 = 1;
const SHSTK: u64 = 2;

/// What the output claims whatever its objects say.
#[derive(Clone, Debug, Default)]
pub struct PropertyOptions {
    /// Claim to be fit for indirect branch tracking.
    pub ibt: bool,
    /// Claim to be fit for a shadow stack.
    pub shadow_stack: bool,
    /// Make a PLT that is fit for indirect branch tracking, even without the claim.
    pub ibt_stubs: bool,
    /// The level of x86-64 that the output needs, from 1 to 4.
    pub isa_level: Option<u8>,
    /// How to report the objects that are unfit for either protection.
    pub report: Option<Severity>,
}

/// Whether a finding stops the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does not.
    Warning,
    /// It does.
    Error,
}

/// How the objects' values of a property combine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// A bit is set if it is in every object.
    And,
    /// A bit is set if it is in any object.
    Or,
    /// Like `Or`, but the property is known only if every object has it.
    OrAnd,
    Largest,
    /// It has no value, and is there if any object has it.
    Flag,
}

impl Rule {
    /// The ABI gives each rule a range of types, so that a linker can merge properties that it has never heard of.
    fn of(kind: u32) -> Option<Self> {
        Some(match kind {
            1 => Self::Largest,
            2 => Self::Flag,
            0xb000_0000..=0xb000_7fff | 0xc000_0002..=0xc000_7fff => Self::And,
            0xb000_8000..=0xb000_ffff | 0xc000_8000..=0xc000_ffff | 0xc000_0001 => Self::Or,
            0xc001_0000..=0xc001_7fff | 0xc000_0000 => Self::OrAnd,
            _ => return None,
        })
    }

    fn value_size(self) -> usize {
        match self {
            Self::Flag => 0,
            Self::Largest => 8,
            Self::And | Self::Or | Self::OrAnd => 4,
        }
    }

    fn combine(self, a: u64, b: u64) -> u64 {
        match self {
            Self::And => a & b,
            Self::Largest => a.max(b),
            Self::Or | Self::OrAnd | Self::Flag => a | b,
        }
    }
}

/// The value of each type of property.
#[derive(Default)]
pub struct Properties(BTreeMap<u32, u64>);

impl Properties {
    /// Adds those in one of an object's sections.
    pub fn read(&mut self, section: &[u8]) -> Result<(), Defect> {
        let mut notes = NoteIterator::<FileHeader>::new(LE, ALIGNMENT as u64, section)?;
        while let Some(note) = notes.next()? {
            for property in note.gnu_properties(LE).into_iter().flatten() {
                let property = property?;
                let (kind, data) = (property.pr_type().0, property.pr_data());
                let mut value = [0; 8];
                match Rule::of(kind) {
                    Some(rule) if rule.value_size() == data.len() => value[..data.len()].copy_from_slice(data),
                    Some(_) => return Err(Defect::Corrupt("a program property has the wrong size")),
                    None => {}
                }
                self.set_bits(kind, u64::from_le_bytes(value));
            }
        }
        Ok(())
    }

    fn set_bits(&mut self, kind: u32, bits: u64) {
        *self.0.entry(kind).or_default() |= bits;
    }

    fn has_feature(&self, bit: u64) -> bool {
        self.0.get(&FEATURES).is_some_and(|features| features & bit != 0)
    }

    pub fn claims_ibt(&self) -> bool {
        self.has_feature(IBT)
    }

    /// The contents of the output's section, if there is anything to say.
    pub fn note(&self) -> Option<Vec<u8>> {
        let mut list = Vec::new();
        for (&kind, value) in &self.0 {
            let size = Rule::of(kind)?.value_size();
            list.extend([kind, size as u32].into_iter().flat_map(u32::to_le_bytes));
            list.extend(&value.to_le_bytes()[..size.next_multiple_of(ALIGNMENT)]);
        }
        let owner = b"GNU\0";
        let header = [owner.len() as u32, list.len() as u32, elf::NT_GNU_PROPERTY_TYPE_0.0].map(u32::to_le_bytes);
        (!list.is_empty()).then(|| [header.as_flattened(), owner, &list].concat())
    }
}

/// The properties of the output.
pub fn merge(
    objects: &[(Origin, Properties)],
    options: &PropertyOptions,
    warnings: &mut Vec<String>,
) -> Result<Properties, Error> {
    report_unprotected(objects, options, warnings)?;
    // Each type's rule, its value so far, and how many objects have it.
    let mut found = BTreeMap::new();
    for (origin, properties) in objects {
        for (&kind, &value) in &properties.0 {
            let Some(rule) = Rule::of(kind) else {
                warnings.push(format!("{origin}: the program property {kind:#x} is not supported, and is left out"));
                continue;
            };
            let (_, merged, count) = found.entry(kind).or_insert((rule, value, 0));
            *merged = rule.combine(*merged, value);
            *count += 1;
        }
    }
    found.retain(|_, &mut (rule, value, count)| match rule {
        Rule::And => count == objects.len() && value != 0,
        Rule::Or => value != 0,
        Rule::OrAnd => count == objects.len(),
        Rule::Largest | Rule::Flag => true,
    });
    let mut merged = Properties(found.into_iter().map(|(kind, (_, value, _))| (kind, value)).collect());
    if options.ibt {
        merged.set_bits(FEATURES, IBT);
    }
    if options.shadow_stack {
        merged.set_bits(FEATURES, SHSTK);
    }
    if let Some(level @ 1..=4) = options.isa_level {
        merged.set_bits(ISA_NEEDED, 1 << (level - 1));
    }
    Ok(merged)
}

/// `-z cet-report` names the objects that would cost the output a protection.
fn report_unprotected(
    objects: &[(Origin, Properties)],
    options: &PropertyOptions,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let findings = objects.iter().filter_map(|(origin, properties)| {
        let missing = match (properties.has_feature(IBT), properties.has_feature(SHSTK)) {
            (true, true) => return None,
            (true, false) => "missing SHSTK property",
            (false, true) => "missing IBT property",
            (false, false) => "missing IBT and SHSTK properties",
        };
        Some(Error::file(origin, missing))
    });
    match options.report {
        Some(Severity::Error) => Error::check(findings.collect())?,
        Some(Severity::Warning) => warnings.extend(findings.map(|finding| finding.to_string())),
        None => {}
    }
    Ok(())
}
