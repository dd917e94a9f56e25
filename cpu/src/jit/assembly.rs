//! The machine code of one trace, on its way to the arena.

/// Code is sorted by how often it runs, so that the host's caches hold little that is not used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Section {
    /// The trace's own path.
    #[default]
    Main,
    /// The ways out that its conditional jumps take.
    Edges,
    /// Calls of the runtime.
    Cold,
}

/// A jump or call to a known guest address. It is redirected whenever a trace starts or ceases to start there.
#[derive(Clone, Copy)]
pub struct Link {
    pub target: u64,
    /// The host address of the bytes that say where it leads.
    pub place: u64,
    /// Where it leads while there is no such trace.
    pub unlinked: u64,
}

/// The addresses at which the code will run are known from the start. Sections are less than 1 MiB apart.
#[derive(Default)]
pub struct Assembly {
    pub origins: [u64; 3],
    pub sections: [Vec<u8>; 3],
    /// The section that is being added to.
    pub current: Section,
    pub links: Vec<Link>,
}

impl Assembly {
    pub fn start(&mut self, origins: [u64; 3]) {
        self.origins = origins;
        self.sections.iter_mut().for_each(Vec::clear);
        self.current = Section::Main;
        self.links.clear();
    }

    /// The address of the next instruction in `section`.
    pub fn end_of(&self, section: Section) -> u64 {
        self.origins[section as usize] + self.sections[section as usize].len() as u64
    }

    pub fn here(&self) -> u64 {
        self.end_of(self.current)
    }

    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.sections[self.current as usize]
    }
}
