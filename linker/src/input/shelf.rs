//! Parses each input when it is first needed, or earlier if a thread has nothing else to do.
//!
//! Resolution goes from left to right, on one thread. The others read ahead of it, guessing that it will want what
//! comes next. A wrong guess costs only their time, and a damaged file matters only once resolution asks for it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;
use object::elf;

use super::archive::{Archive, is_archive};
use super::object::ObjectFile;
use super::shared::SharedLibrary;
use super::{File, Item, has_type};
use crate::error::Error;

/// A value that is made once, by whichever thread gets to it first.
pub struct Lazy<T> {
    is_started: AtomicBool,
    value: OnceLock<Box<Result<T, Error>>>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { is_started: AtomicBool::new(false), value: OnceLock::new() }
    }
}

impl<T> Lazy<T> {
    pub fn get(&self, make: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
        self.is_started.store(true, Relaxed);
        (**self.value.get_or_init(|| Box::new(make()))).as_ref().map_err(Error::clone)
    }

    fn start(&self, make: impl FnOnce() -> Result<T, Error>) {
        if !self.is_started.swap(true, Relaxed) {
            self.value.get_or_init(|| Box::new(make()));
        }
    }

    fn is_under_way(&self) -> bool {
        self.is_started.load(Relaxed) && self.value.get().is_none()
    }
}

pub enum Parsed<'a> {
    Object(ObjectFile<'a>),
    Archive(Archive<'a>),
    Library(SharedLibrary<'a>),
}

#[derive(Default)]
pub struct Shelf<'a> {
    /// In the order of the command line. A file that is named twice is here once.
    entries: Vec<Entry<'a>>,
    positions: HashMap<Key<'a>, usize>,
    /// The entry at which reading ahead goes on.
    next: AtomicUsize,
    /// How many entries reading ahead has opened. It opens later ones while another thread is busy with `next`.
    opened: AtomicUsize,
}

struct Entry<'a> {
    file: &'a File<'a>,
    parsed: Lazy<Parsed<'a>>,
    /// How many of an archive's members have been read ahead.
    members_read: AtomicUsize,
}

type Key<'a> = (&'a [u8], usize, bool);

fn key<'a>(file: &File<'a>) -> Key<'a> {
    (file.name, file.bytes.as_ptr().addr(), file.mode.whole_archive)
}

fn parse<'a>(file: &'a File<'a>) -> Result<Parsed<'a>, Error> {
    if is_archive(file.bytes) {
        Archive::parse(file).map(Parsed::Archive)
    } else if has_type(file.bytes, elf::ET_DYN) {
        SharedLibrary::parse(file).map(Parsed::Library).map_err(|defect| file.origin().error(defect))
    } else {
        ObjectFile::parse(file.origin(), file.bytes).map(Parsed::Object)
    }
}

impl<'a> Shelf<'a> {
    pub fn new(items: &'a [Item<'a>]) -> Self {
        let mut shelf = Self::default();
        shelf.add(items);
        shelf
    }

    fn add(&mut self, items: &'a [Item<'a>]) {
        for item in items {
            match item {
                Item::File(file) | Item::Dependency(file) => {
                    self.positions.entry(key(file)).or_insert_with(|| {
                        self.entries.push(Entry { file, parsed: Lazy::default(), members_read: AtomicUsize::new(0) });
                        self.entries.len() - 1
                    });
                }
                Item::Group(items) | Item::UnlessEntryIsDefined(items) => self.add(items),
            }
        }
    }

    /// The size of all the inputs, as a measure of the work ahead.
    pub fn size(&self) -> usize {
        let sizes = |file: &File| file.thin_members.iter().fold(file.bytes.len(), |sum, (_, bytes)| sum + bytes.len());
        self.entries.iter().map(|entry| sizes(entry.file)).sum()
    }

    pub fn file(&self, file: &'a File<'a>) -> Result<&Parsed<'a>, Error> {
        let position = self.positions[&key(file)];
        self.next.fetch_max(position, Relaxed);
        self.wait_for(&self.entries[position].parsed, || parse(file))
    }

    pub fn member<'s>(&self, archive: &'s Archive<'a>, number: usize) -> Result<&'s ObjectFile<'a>, Error> {
        let member = &archive.members[number];
        self.wait_for(&member.object, || archive.parse_member(member))
    }

    fn wait_for<'s, T>(&self, lazy: &'s Lazy<T>, make: impl FnOnce() -> Result<T, Error>) -> Result<&'s T, Error> {
        while lazy.is_under_way() && self.read_ahead() {}
        lazy.get(make)
    }

    /// Parses one more thing. Returns whether there may be others.
    pub fn read_ahead(&self) -> bool {
        let position = self.next.load(Relaxed);
        let Some(entry) = self.entries.get(position) else { return false };
        let is_finished = match entry.parsed.value.get().map(|parsed| &**parsed) {
            Some(Ok(Parsed::Archive(archive))) => {
                // Backwards, to keep out of resolution's way.
                let member = archive.members.iter().nth_back(entry.members_read.fetch_add(1, Relaxed));
                member.inspect(|member| member.object.start(|| archive.parse_member(member))).is_none()
            }
            Some(_) => true,
            None => {
                self.opened.fetch_max(position, Relaxed);
                match self.entries.get(self.opened.fetch_add(1, Relaxed)) {
                    Some(later) => later.parsed.start(|| parse(later.file)),
                    None => std::thread::yield_now(),
                }
                false
            }
        };
        if is_finished {
            self.next.fetch_max(position + 1, Relaxed);
        }
        true
    }

    pub fn stop_reading_ahead(&self) {
        self.next.store(self.entries.len(), Relaxed);
    }
}
