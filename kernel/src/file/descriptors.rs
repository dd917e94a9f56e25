//! A process's table of file descriptors.

use super::{FileKind, OpenFile, Owner};
use crate::Errno;
use crate::errno::{Result, require};
use crate::kernel::Kernel;
use crate::process::{RLIMIT_NOFILE, Thread};
use crate::table::Id;

/// How many files may be open in the whole machine.
const MAX_OPEN_FILES: usize = 16_384;

#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    pub file: Id<OpenFile>,
    pub close_on_exec: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Descriptors(Vec<Option<Descriptor>>);

impl Descriptors {
    pub fn get(&mut self, fd: i32) -> Result<&mut Descriptor> {
        self.0.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::EBADF)
    }

    pub fn to_close_on_exec(&self) -> Vec<i32> {
        (0..).zip(&self.0).filter(|(_, slot)| slot.is_some_and(|open| open.close_on_exec)).map(|(fd, _)| fd).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, Id<OpenFile>)> {
        (0..).zip(&self.0).filter_map(|(fd, slot)| Some((fd, (*slot)?.file)))
    }
}

impl Kernel {
    /// The open file behind `fd`, even if it only names a place.
    pub fn any_file(&mut self, fd: i32) -> Result<Id<OpenFile>> {
        let call = &self.thread().call;
        if let Some((_, file)) = call.files.into_iter().flatten().find(|&(held, _)| call.holds_files && held == fd) {
            return Ok(file);
        }
        let file = self.process_mut().descriptors.get(fd)?.file;
        let call = &mut self.thread_mut().call;
        if let Some(slot) = call.files.iter_mut().find(|slot| slot.is_none_or(|(known, _)| known == fd))
            && !call.holds_files
        {
            *slot = Some((fd, file));
        }
        Ok(file)
    }

    /// Keeps the files of the current call open while it is blocked.
    pub fn hold_call_files(&mut self) {
        let call = &mut self.thread_mut().call;
        if !std::mem::replace(&mut call.holds_files, true) {
            call.files.into_iter().flatten().for_each(|(_, file)| self.hold(file));
        }
    }

    /// For calls such as `poll`, which look at their descriptors afresh each time that they wake.
    pub fn forget_call_files(&mut self) {
        self.release_call_files(self.current);
    }

    pub fn release_call_files(&mut self, thread: Id<Thread>) {
        let call = &mut self.threads[thread].call;
        let files = std::mem::take(&mut call.files);
        if std::mem::take(&mut call.holds_files) {
            for (_, file) in files.into_iter().flatten() {
                // Whoever closed the descriptor has been told that all went well.
                let _ = self.release(file);
            }
        }
    }

    /// The open file behind `fd`, to be worked with.
    pub fn file(&mut self, fd: i32) -> Result<Id<OpenFile>> {
        self.any_file(fd)
            .and_then(|id| if matches!(self.files[id].kind, FileKind::Place) { Err(Errno::EBADF) } else { Ok(id) })
    }

    /// Descriptors are below this number.
    pub fn descriptor_limit(&self) -> i32 {
        self.process().limits[RLIMIT_NOFILE].soft as i32
    }

    /// The lowest unused descriptor from `lowest` on.
    pub fn free_descriptor(&self, lowest: i32) -> Result<i32> {
        require(self.files.count_is_below(MAX_OPEN_FILES), Errno::ENFILE)?;
        let slots = &self.process().descriptors.0;
        (lowest..self.descriptor_limit())
            .find(|&fd| slots.get(fd as usize).is_none_or(Option::is_none))
            .ok_or(Errno::EMFILE)
    }

    /// Makes `fd` refer to `file`, closing whatever it referred to. Returns `fd`.
    pub fn install(&mut self, fd: i32, file: Id<OpenFile>, close_on_exec: bool) -> u64 {
        self.hold(file);
        // As in `dup2`, errors in closing the old file are lost.
        let _ = self.close_descriptor(fd);
        let slots = &mut self.process_mut().descriptors.0;
        slots.resize(slots.len().max(fd as usize + 1), None);
        slots[fd as usize] = Some(Descriptor { file, close_on_exec });
        fd as u64
    }

    pub fn close_descriptor(&mut self, fd: i32) -> Result<()> {
        let file = self.process_mut().descriptors.get(fd)?.file;
        self.process_mut().descriptors.0[fd as usize] = None;
        let unlocked = self.drop_locks(file, Owner::Process(self.process().pid));
        self.release(file).and(unlocked)
    }
}
