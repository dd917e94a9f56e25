//! The world outside a guest in a browser: the user's files as `/project`, and the text typed as its input.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use mini64_kernel::host::{Bytes, Handle, Host, Identity, Kind, Metadata, Overlay, Reply, Request, Target};
use mini64_kernel::{Errno, PROJECT, Path, Timestamp};

/// How much of the guest's output is kept.
const OUTPUT_CAPACITY: usize = 1 << 22;

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub bytes: Bytes,
    pub modified: i64,
}

/// What the guest has printed, on both streams.
pub type Printed = Rc<RefCell<Vec<u8>>>;

/// What the guest writes goes to an overlay, so the files themselves never change.
pub fn new(files: Vec<File>, input: Vec<u8>, printed: Printed) -> Box<dyn Host> {
    Box::new(Console { rest: Overlay::new(Box::new(Folder { files, input: input.into() })).host().0, printed })
}

struct Console {
    rest: Box<dyn Host>,
    printed: Printed,
}

impl Host for Console {
    fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        let Request::WriteOutput(_, bytes) = request else { return self.rest.call(request) };
        let printed = &mut *self.printed.borrow_mut();
        printed.extend(&bytes[..bytes.len().min(OUTPUT_CAPACITY - printed.len())]);
        Ok(Reply::Number(bytes.len() as u64))
    }
}

struct Folder {
    files: Vec<File>,
    input: VecDeque<u8>,
}

impl Folder {
    fn find(&self, path: &Path) -> Result<usize, Errno> {
        self.files.iter().position(|file| Path::new(PROJECT).join(&file.name) == *path).ok_or(Errno::ENOENT)
    }

    /// Of a file, or else of the folder.
    fn metadata(&self, index: Option<usize>) -> Metadata {
        let file = index.map(|index| &self.files[index]);
        Metadata {
            kind: if file.is_some() { Kind::File } else { Kind::Directory },
            identity: Identity(0, index.map_or(0, |index| index as u64 + 1)),
            mode: 0o755,
            size: file.map_or(0, |file| file.bytes.len() as u64),
            links: 1,
            modified: Timestamp { seconds: file.map_or(0, |file| file.modified), nanoseconds: 0 },
        }
    }
}

impl Host for Folder {
    fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        Ok(match request {
            Request::Metadata(Target::Path(path)) if *path == Path::new(PROJECT) => {
                Reply::Metadata(self.metadata(None))
            }
            Request::Metadata(Target::Path(path)) => Reply::Metadata(self.metadata(Some(self.find(path)?))),
            Request::List(_) => {
                let entry =
                    |(index, file): (usize, &File)| (file.name.clone().into_bytes(), self.metadata(Some(index)));
                Reply::Entries(self.files.iter().enumerate().map(entry).collect())
            }
            Request::Open { path, .. } => {
                self.find(path).map(|index| Reply::Opened(Handle(index as u32), self.metadata(Some(index))))?
            }
            Request::Contents(Handle(index)) => Reply::Bytes(self.files[index as usize].bytes.clone()),
            Request::Read { file: Handle(index), offset, length } => {
                let rest = self.files[index as usize].bytes.get(offset as usize..).unwrap_or_default();
                Reply::Bytes(Bytes::copy(&rest[..length.min(rest.len())]))
            }
            Request::Close(_) => Reply::Done,
            Request::ReadInput(length) => {
                Reply::Bytes(Bytes::new(Vec::from_iter(self.input.drain(..length.min(self.input.len())))))
            }
            Request::Wait { input, nanoseconds, .. } => {
                Reply::Woken { input, waited: if input { 0 } else { nanoseconds.unwrap_or(0) } }
            }
            Request::Entropy => {
                Reply::Bytes(Bytes::new(Vec::from_iter((0..8).flat_map(|_| crate::random_word().to_le_bytes()))))
            }
            _ => return Err(Errno::ENOENT),
        })
    }
}
