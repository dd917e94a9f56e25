//! Lets gdb read the files that the guest could, `/proc` included. It can write none.

use gdbstub::target::ext::host_io::{
    self, FsKind, HostIo, HostIoClose, HostIoErrno, HostIoError, HostIoFstat, HostIoOpen, HostIoOpenFlags,
    HostIoOpenMode, HostIoPread, HostIoResult, HostIoSetfs, HostIoStat,
};
use mini64_kernel::host::Bytes;

use super::{Server, excerpt, supports};

impl HostIo for Server<'_> {
    supports! {
        support_open: host_io::HostIoOpenOps,
        support_close: host_io::HostIoCloseOps,
        support_pread: host_io::HostIoPreadOps,
        support_fstat: host_io::HostIoFstatOps,
        support_setfs: host_io::HostIoSetfsOps,
    }
}

impl Server<'_> {
    fn file(&self, descriptor: u32) -> HostIoResult<&Bytes, Self> {
        self.files.get(&descriptor).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoOpen for Server<'_> {
    fn open(&mut self, path: &[u8], flags: HostIoOpenFlags, _: HostIoOpenMode) -> HostIoResult<u32, Self> {
        if flags.intersects(HostIoOpenFlags::O_WRONLY | HostIoOpenFlags::O_RDWR | HostIoOpenFlags::O_CREAT) {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        // A program that was linked in memory is in no file.
        let loaded = self.session().scene().program.file(&String::from_utf8_lossy(path)).cloned();
        let bytes = loaded.or_else(|| self.session().history.machine_mut().read_file(path).ok());
        let descriptor = self.files.last_key_value().map_or(1, |(last, _)| last + 1);
        self.files.insert(descriptor, bytes.ok_or(HostIoError::Errno(HostIoErrno::ENOENT))?);
        Ok(descriptor)
    }
}

impl HostIoClose for Server<'_> {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        self.files.remove(&descriptor).map(drop).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoPread for Server<'_> {
    fn pread(&mut self, descriptor: u32, length: usize, offset: u64, buffer: &mut [u8]) -> HostIoResult<usize, Self> {
        Ok(excerpt(self.file(descriptor)?, offset, length, buffer))
    }
}

impl HostIoFstat for Server<'_> {
    fn fstat(&mut self, descriptor: u32) -> HostIoResult<HostIoStat, Self> {
        let size = self.file(descriptor)?.len() as u64;
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: 0,
            st_mode: HostIoOpenMode::S_IFREG | HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: size,
            st_blksize: 512,
            st_blocks: size.div_ceil(512),
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}

impl HostIoSetfs for Server<'_> {
    /// The guest's file system is the only one.
    fn setfs(&mut self, _: FsKind) -> HostIoResult<(), Self> {
        Ok(())
    }
}
