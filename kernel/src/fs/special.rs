//! Named pipes and the names of Unix sockets.
//!
//! They connect guest processes only, so all that they need from the host is a name. An empty file stands in for
//! each, until the run ends.

use super::{Entry, FileSystem, Node};
use crate::errno::{Result, require};
use crate::host::{Identity, Request};
use crate::kernel::Kernel;
use crate::{Errno, Path};

#[derive(Clone)]
pub(super) struct StandIn {
    /// The type bits of its mode.
    file_type: u32,
    pub path: Path,
}

impl FileSystem {
    /// What a host file stands in for, if anything.
    pub fn special_type(&self, identity: Identity) -> Option<u32> {
        self.stand_ins.get(&identity).map(|stand_in| stand_in.file_type)
    }
}

impl Kernel {
    /// Creates an empty file, which the guest takes to have the `file_type` if there is one.
    pub fn create_node(&mut self, entry: &Entry, file_type: Option<u32>, permissions: u32) -> Result<Identity> {
        require(!entry.exists(), Errno::EEXIST)?;
        let (handle, metadata) = self.create_file(&entry.path, false, true, permissions)?;
        self.host.perform(Request::Close(handle))?;
        let stand_in = file_type.map(|file_type| (metadata.identity, StandIn { file_type, path: entry.path.clone() }));
        self.fs.stand_ins.extend(stand_in);
        Ok(metadata.identity)
    }

    /// A later run would take them for ordinary files.
    pub fn remove_stand_ins(&mut self) {
        let mut stand_ins = Vec::from_iter(std::mem::take(&mut self.fs.stand_ins));
        stand_ins.sort_by(|a, b| a.1.path.cmp(&b.1.path));
        for (identity, StandIn { path, .. }) in stand_ins {
            if let Ok(Node::Host(path, metadata)) = self.node_at(&path)
                && metadata.identity == identity
                && metadata.size == 0
            {
                // At worst an empty file is left.
                let _ = self.host.perform(Request::Remove { path: &path, directory: false });
            }
        }
    }
}
