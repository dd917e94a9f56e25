//! Archives (`.a`): object files stored one after another, behind an index of which member defines which symbol.
//!
//! A link needs to read only the index and the members that it takes.

use foldhash::HashMap;
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};

use super::object::ObjectFile;
use super::shelf::Lazy;
use super::{Defect, File, Origin, is_linkable};
use crate::error::Error;
use crate::name::{Name, default_for};

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC)
}

pub struct Archive<'a> {
    file: &'a File<'a>,
    parsed: ArchiveFile<'a>,
    pub index: Vec<Offer<'a>>,
    /// The members that the index mentions, or all of them under `--whole-archive`.
    pub members: Vec<Member<'a>>,
}

/// A symbol that an archive offers.
pub struct Offer<'a> {
    pub name: Name<'a>,
    /// Which of the archive's `members` defines it.
    pub member: usize,
}

/// A member that defines `name@@VERSION` also offers the plain name.
#[inline]
fn offer<'a>(index: &mut Vec<Offer<'a>>, name: Name<'a>, may_have_version: bool, member: usize) {
    index.push(Offer { name, member });
    if may_have_version && let Some(plain) = default_for(name.bytes) {
        index.push(Offer { name: Name::new(plain), member });
    }
}

pub struct Member<'a> {
    location: Location<'a>,
    pub object: Lazy<ObjectFile<'a>>,
}

enum Location<'a> {
    Offset(u64),
    Found(Origin<'a>, &'a [u8]),
}

impl<'a> Archive<'a> {
    pub fn parse(file: &'a File<'a>) -> Result<Self, Error> {
        let unreadable = |error| file.origin().error(error);
        let parsed = ArchiveFile::parse(file.bytes).map_err(unreadable)?;
        let mut archive = Self { file, parsed, index: Vec::new(), members: Vec::new() };
        let Some(symbols) = parsed.symbols().map_err(unreadable)?.filter(|_| !file.mode.whole_archive) else {
            return archive.read_members().map(|()| archive);
        };
        archive.index.reserve(symbols.size_hint().0.min(file.bytes.len() / 4));
        let mut numbers = HashMap::default();
        let mut last = None;
        for symbol in symbols {
            let symbol = symbol.map_err(unreadable)?;
            let offset = symbol.offset().0;
            // A member's symbols are nearly always together.
            let member = match last {
                Some((last_offset, member)) if last_offset == offset => member,
                _ => *numbers.entry(offset).or_insert_with(|| archive.add(Location::Offset(offset))),
            };
            last = Some((offset, member));
            let (name, has_version) = Name::of_symbol(symbol.name());
            offer(&mut archive.index, name, has_version, member);
        }
        Ok(archive)
    }

    fn add(&mut self, location: Location<'a>) -> usize {
        self.members.push(Member { location, object: Lazy::default() });
        self.members.len() - 1
    }

    /// Lists every member, and makes the index that `ranlib` would have made.
    fn read_members(&mut self) -> Result<(), Error> {
        for member in self.parsed.members() {
            let (origin, bytes) = self.contents(member)?;
            if self.file.mode.whole_archive {
                self.add(Location::Found(origin, bytes));
            } else if is_linkable(bytes) || bytes.starts_with(b"BC") {
                let member = self.add(Location::Found(origin, bytes));
                let object = self.members[member].object.get(|| ObjectFile::parse(origin, bytes))?;
                let defined = object.globals().filter(|&(index, _)| object.symbols.is_defined(index));
                defined.for_each(|(_, name)| offer(&mut self.index, name, object.has_versions, member));
            }
        }
        Ok(())
    }

    pub fn parse_member(&self, member: &Member<'a>) -> Result<ObjectFile<'a>, Error> {
        let (origin, bytes) = match member.location {
            Location::Offset(offset) => self.contents(self.parsed.member(ArchiveOffset(offset)))?,
            Location::Found(origin, bytes) => (origin, bytes),
        };
        ObjectFile::parse(origin, bytes)
    }

    fn contents(&self, member: object::Result<ArchiveMember<'a>>) -> Result<(Origin<'a>, &'a [u8]), Error> {
        let origin = self.file.origin();
        let member = member.map_err(|error| origin.error(error))?;
        let bytes = if member.is_thin() {
            let members = &self.file.thin_members;
            let found = members.binary_search_by_key(&member.name(), |&(name, _)| name);
            members[found.map_err(|_| origin.error(Defect::Unsupported("members kept in other files")))?].1
        } else {
            member.data(self.file.bytes).map_err(|error| origin.error(error))?
        };
        Ok((Origin { member: Some(member.name()), ..origin }, bytes))
    }
}
