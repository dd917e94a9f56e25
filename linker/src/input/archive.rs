//! Archives (`.a`): object files stored one after another, behind an index of which member defines which symbol.
//!
//! Only the index and the members that a link needs are ever read.

use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};

use super::{Defect, File, Origin};
use crate::error::Error;
use crate::name::Name;

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC)
}

/// A member's position in its archive.
pub type MemberId = u64;

/// The bytes of an object, and where they came from.
pub type Member<'a> = (Origin<'a>, &'a [u8]);

pub struct Archive<'a> {
    file: &'a File<'a>,
    parsed: ArchiveFile<'a>,
}

impl<'a> Archive<'a> {
    pub fn parse(file: &'a File<'a>) -> Result<Self, Error> {
        let parsed = ArchiveFile::parse(file.bytes).map_err(|error| Error::file(file.origin(), Defect::from(error)))?;
        Ok(Self { file, parsed })
    }

    /// Each symbol that the archive offers, with the member that defines it.
    pub fn index(&self) -> Result<Vec<(Name<'a>, MemberId)>, Error> {
        let Some(symbols) = self.parsed.symbols().map_err(|error| self.error(error))? else {
            return if self.members()?.is_empty() { Ok(Vec::new()) } else { Err(self.error(Defect::NoIndex)) };
        };
        let entries = symbols.map(|symbol| symbol.map(|symbol| (Name::of_symbol(symbol.name()), symbol.offset().0)));
        entries.collect::<Result<_, _>>().map_err(|error| self.error(error))
    }

    pub fn member(&self, id: MemberId) -> Result<Member<'a>, Error> {
        self.read(self.parsed.member(ArchiveOffset(id)))
    }

    pub fn members(&self) -> Result<Vec<Member<'a>>, Error> {
        self.parsed.members().map(|member| self.read(member)).collect()
    }

    fn read(&self, member: object::Result<ArchiveMember<'a>>) -> Result<Member<'a>, Error> {
        let member = member.map_err(|error| self.error(error))?;
        let bytes = if member.is_thin() {
            let members = &self.file.thin_members;
            let found = members.binary_search_by_key(&member.name(), |&(name, _)| name);
            members[found.map_err(|_| self.error(Defect::Unsupported("members kept in other files")))?].1
        } else {
            member.data(self.file.bytes).map_err(|error| self.error(error))?
        };
        Ok((Origin { file: self.file.name, member: Some(member.name()) }, bytes))
    }

    fn error(&self, defect: impl Into<Defect>) -> Error {
        Error::file(self.file.origin(), defect.into())
    }
}
