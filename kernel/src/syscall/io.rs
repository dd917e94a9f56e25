//! Calls that move or size a file's contents.

use mini64_cpu::Access;

use super::paths::AT_FDCWD;
use super::{require, zero};
use crate::Errno;
use crate::errno::Result;
use crate::file::flags::{O_WRONLY, reads, writes};
use crate::file::{CHUNK, FileKind, OpenFile};
use crate::fs::{Follow, mode};
use crate::host::Request;
use crate::kernel::Kernel;
use crate::memory::as_bytes;
use crate::table::Id;
use crate::wait::{Outcome, Unfinished};

/// Linux moves at most this much in one call.
pub(super) const LARGEST_TRANSFER: u64 = 0x7fff_f000;
const LONGEST_LIST: u64 = 1024;

const SEEK_SET: i32 = 0;
const SEEK_CUR: i32 = 1;
const SEEK_END: i32 = 2;
const SEEK_DATA: i32 = 3;
const SEEK_HOLE: i32 = 4;

/// The guest memory that a call names.
pub(super) enum Buffers {
    /// An address and a length.
    One(u64, u64),
    /// The address of an array of such pairs, and their number.
    List(u64, u64),
}

/// [`Kernel::read`] or [`Kernel::write`].
type Transfer = fn(&mut Kernel, i32, Buffers, Option<i64>) -> Outcome;

/// Pieces of guest memory, known to be accessible, that are treated as one run of bytes.
pub(super) struct Pieces(Vec<[u64; 2]>);

impl Pieces {
    pub fn length(&self) -> u64 {
        self.0.iter().map(|[_, length]| length).sum()
    }

    /// Where the `count` bytes from `start` on lie: for each part, its address and its place among those bytes.
    fn parts(&self, start: u64, count: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
        let (end, mut position) = (start + count as u64, 0);
        self.0.iter().filter_map(move |&[address, length]| {
            let piece = position..position + length;
            position = piece.end;
            let (from, to) = (piece.start.max(start), piece.end.min(end));
            (from < to).then(|| (address + (from - piece.start), (from - start) as usize..(to - start) as usize))
        })
    }
}

/// Where a directory record has the file's type: before the name, or in the older form in its last byte.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TypeAt {
    Start,
    End,
}

impl Kernel {
    pub(super) fn read(&mut self, fd: i32, buffers: Buffers, at: Option<i64>) -> Outcome {
        let (file, at) = self.file_to_transfer(fd, reads, at)?;
        if matches!(self.files[file].kind, FileKind::Socket(_)) {
            return self.receive_from(fd, buffers, 0, (0, 0));
        }
        let pieces = self.pieces(buffers, Access::Write)?;
        let (total, mut done) = (pieces.length(), 0);
        while done < total {
            let wanted = CHUNK.min((total - done) as usize);
            let bytes = match self.read_chunk(file, at.map(|at| at + done), wanted) {
                Err(_) if done > 0 => break,
                result => result?,
            };
            self.scatter(&pieces, done, &bytes)?;
            done += bytes.len() as u64;
            if bytes.len() < wanted || !self.files[file].is_seekable() {
                break;
            }
        }
        Ok(done)
    }

    pub(super) fn write(&mut self, fd: i32, buffers: Buffers, at: Option<i64>) -> Outcome {
        let (file, at) = self.file_to_transfer(fd, writes, at)?;
        if matches!(self.files[file].kind, FileKind::Socket(_)) {
            return self.send_to(fd, buffers, 0, (0, 0), &[]);
        }
        let pieces = self.pieces(buffers, Access::Read)?;
        let (total, mut done) = (pieces.length(), self.thread().call.progress);
        while done < total {
            let bytes = self.gather(&pieces, done, CHUNK.min((total - done) as usize))?;
            self.thread_mut().call.progress = done;
            match self.write_chunk(file, at.map(|at| at + done), &bytes) {
                Ok(count) => done += count as u64,
                Err(unfinished) => return self.pause_transfer(done, unfinished),
            }
        }
        Ok(done)
    }

    /// A transfer that cannot go on waits where it is, or else reports the bytes that are `done` if there are any.
    pub(super) fn pause_transfer(&mut self, done: u64, unfinished: Unfinished) -> Outcome {
        self.thread_mut().call.progress = done;
        if done == 0 || matches!(unfinished, Unfinished::Blocked(_)) { Err(unfinished) } else { Ok(done) }
    }

    pub(super) fn gather(&self, pieces: &Pieces, start: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        pieces
            .parts(start, count)
            .try_for_each(|(address, part)| self.memory().space.load(address, &mut bytes[part]))?;
        Ok(bytes)
    }

    pub(super) fn scatter(&mut self, pieces: &Pieces, start: u64, bytes: &[u8]) -> Result<()> {
        pieces.parts(start, bytes.len()).try_for_each(|(address, part)| self.store_bytes(address, &bytes[part]))
    }

    /// The newest forms of reading and writing, in which an offset of -1 means the file's own.
    pub(super) fn with_options(
        &mut self,
        transfer: Transfer,
        fd: i32,
        buffers: Buffers,
        at: i64,
        flags: u32,
    ) -> Outcome {
        require(flags == 0, Errno::EOPNOTSUPP)?;
        transfer(self, fd, buffers, (at != -1).then_some(at))
    }

    pub(super) fn file_to_transfer(
        &mut self,
        fd: i32,
        allows: fn(u32) -> bool,
        at: Option<i64>,
    ) -> Result<(Id<OpenFile>, Option<u64>)> {
        let at = at.map(non_negative).transpose()?;
        let file = self.file(fd)?;
        require(at.is_none() || self.files[file].is_seekable(), Errno::ESPIPE)?;
        require(allows(self.files[file].flags), Errno::EBADF)?;
        Ok((file, at))
    }

    /// Like Linux, this stops at the first byte that is not accessible, and fails only if that is the very first.
    pub(super) fn pieces(&self, buffers: Buffers, access: Access) -> Result<Pieces> {
        let mut pieces = match buffers {
            Buffers::One(address, length) => vec![[address, length]],
            Buffers::List(_, count) if count > LONGEST_LIST => return Err(Errno::EINVAL),
            Buffers::List(list, count) => {
                (0..count).map(|index| self.load_words(list.wrapping_add(16 * index))).collect::<Result<_>>()?
            }
        };
        let (mut total, mut is_cut) = (0, false);
        for [address, length] in &mut pieces {
            let wanted = if is_cut { 0 } else { non_negative(*length as i64)?.min(LARGEST_TRANSFER - total) };
            *length = self.accessible(*address, wanted, access);
            is_cut |= *length < wanted;
            total += *length;
        }
        if is_cut && total == 0 { Err(Errno::EFAULT) } else { Ok(Pieces(pieces)) }
    }

    pub(super) fn seek(&mut self, fd: i32, distance: i64, whence: i32) -> Outcome {
        let id = self.file(fd)?;
        require(self.files[id].is_seekable(), Errno::ESPIPE)?;
        let target = match whence {
            SEEK_SET => Some(distance),
            SEEK_CUR => distance.checked_add_unsigned(self.offset_of(id)?),
            SEEK_END => distance.checked_add_unsigned(self.file_status(id)?.size),
            // Where the holes are depends on the host, so a file has just the one at its end.
            SEEK_DATA | SEEK_HOLE => {
                let size = self.file_status(id)?.size;
                require((distance as u64) < size, Errno::ENXIO)?;
                Some(if whence == SEEK_DATA { distance } else { size as i64 })
            }
            _ => None,
        };
        if matches!(self.files[id].kind, FileKind::Device(_)) {
            return Ok(0);
        }
        let offset = non_negative(target.ok_or(Errno::EINVAL)?)?;
        self.set_offset(id, offset)?;
        Ok(offset)
    }

    /// Fills the buffer with `struct linux_dirent64` records. A directory's offset counts its entries.
    pub(super) fn read_directory(&mut self, fd: i32, buffer: u64, size: u64, type_at: TypeAt) -> Outcome {
        let id = self.file(fd)?;
        let OpenFile { kind, path, removed, mut offset, .. } = self.files[id].clone();
        let (FileKind::Directory(mut entries), Some(path)) = (kind, path) else { return Err(Errno::ENOTDIR.into()) };
        require(!removed, Errno::ENOENT)?;
        if offset == 0 || entries.is_empty() {
            entries = self.list(&path)?.into();
            self.files[id].kind = FileKind::Directory(entries.clone());
        }
        let mut records = Vec::new();
        while let Some(entry) = usize::try_from(offset).ok().and_then(|index| entries.get(index)) {
            let length = (19 + entry.name.len() + 1).next_multiple_of(8);
            let end = records.len() + length;
            if end as u64 > u64::from(size as u32) {
                require(!records.is_empty(), Errno::EINVAL)?;
                break;
            }
            offset += 1;
            records.extend(as_bytes(&[entry.inode, offset]));
            records.extend((length as u16).to_le_bytes());
            let start = records.len();
            records.push(((entry.mode & mode::TYPE) >> 12) as u8);
            records.extend(&entry.name);
            records.resize(end, 0);
            if type_at == TypeAt::End {
                records[start..].rotate_left(1);
            }
        }
        self.store_bytes(buffer, &records)?;
        self.files[id].offset = offset;
        Ok(records.len() as u64)
    }

    pub(super) fn sync_file(&mut self, fd: i32) -> Outcome {
        let id = self.file(fd)?;
        match self.files[id].kind {
            FileKind::Regular(file) => self.note_stores(file.identity),
            FileKind::Directory(_) => {}
            _ => return Err(Errno::EINVAL.into()),
        }
        zero(self.open_on_host(id)?.map_or(Ok(()), |file| self.host.perform(Request::Sync(file))))
    }

    /// Waits until all of the host file system that holds `fd` has reached the disk.
    pub(super) fn sync_file_system(&mut self, fd: i32) -> Outcome {
        let id = self.file(fd)?;
        let file = self.open_on_host(id)?;
        // A simulated folder is on no one file system, but may hold mounts of several.
        let is_on_disk = file.is_some() || matches!(self.files[id].kind, FileKind::Directory(_));
        if is_on_disk { zero(self.host.perform(Request::SyncFileSystem(file))) } else { Ok(0) }
    }

    pub(super) fn truncate(&mut self, fd: i32, length: i64) -> Outcome {
        let id = self.file(fd)?;
        zero(self.truncate_file(id, length))
    }

    pub(super) fn truncate_path(&mut self, path: u64, length: i64) -> Outcome {
        let entry = self.find(AT_FDCWD, path, Follow::All)?;
        let id = self.open_entry(entry, O_WRONLY, 0)?;
        self.hold(id);
        zero(self.truncate_file(id, length).and(self.release(id)))
    }

    fn truncate_file(&mut self, id: Id<OpenFile>, length: i64) -> Result<()> {
        require(writes(self.files[id].flags), Errno::EINVAL)?;
        self.resize(self.files[id].host_file(Errno::EINVAL)?, non_negative(length)?)
    }

    pub(super) fn fallocate(&mut self, fd: i32, mode: u32, offset: i64, length: i64) -> Outcome {
        const KEEP_SIZE: u32 = 1;
        let (id, _) = self.file_to_transfer(fd, writes, Some(offset))?;
        require(length > 0, Errno::EINVAL)?;
        require(mode & !KEEP_SIZE == 0, Errno::EOPNOTSUPP)?;
        let file = self.files[id].host_file(Errno::ENODEV)?;
        let end = offset.checked_add(length).ok_or(Errno::EFBIG)?;
        zero(self.allocate(file, offset as u64..end as u64, mode == KEEP_SIZE))
    }

    pub(super) fn advise_file(&mut self, fd: i32) -> Outcome {
        zero(self.file_to_transfer(fd, |_| true, Some(0)).map(drop))
    }
}

fn non_negative(value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Errno::EINVAL)
}
