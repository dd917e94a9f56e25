//! Maps the same memory at two addresses, which each host does in its own way.

use memmap2::{MmapMut, MmapRaw};
use rustix::mm::{MprotectFlags, mprotect};

/// A writable mapping of `size` bytes, and an executable one. `None` if the host forbids that.
pub fn map_twice(size: usize) -> Option<(MmapRaw, MmapRaw)> {
    let (writable, executable) = map_with_alias(size)?;
    // SAFETY: the mapping is ours, and nothing points into it yet.
    unsafe { mprotect(executable.as_mut_ptr().cast(), size, MprotectFlags::READ | MprotectFlags::EXEC) }.ok()?;
    Some((writable, executable))
}

/// Addresses that are yet to be given their pages.
fn reserve(size: usize) -> Option<MmapRaw> {
    MmapMut::map_anon(size).ok().map(MmapRaw::from)
}

#[cfg(target_os = "linux")]
fn map_with_alias(size: usize) -> Option<(MmapRaw, MmapRaw)> {
    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap_fixed};
    let original = reserve(size)?;
    let alias = reserve(size)?;
    let flags = MapFlags::SHARED | MapFlags::FIXED | MapFlags::NORESERVE;
    // SAFETY: both calls replace the pages of mappings that we own and have not used.
    let copied = unsafe {
        let shared =
            mmap_anonymous(original.as_mut_ptr().cast(), size, ProtFlags::READ | ProtFlags::WRITE, flags).ok()?;
        // An old size of zero asks for a second mapping.
        mremap_fixed(shared, 0, size, MremapFlags::MAYMOVE, alias.as_mut_ptr().cast())
    };
    if copied.is_ok() {
        return Some((original, alias));
    }
    // QEMU cannot do that. A file is second best, because `perf` would look for names in it and not in the perf map.
    let file = std::fs::File::from(memfd_create("mini64", MemfdFlags::CLOEXEC).ok()?);
    file.set_len(size as u64).ok()?;
    Some((MmapRaw::map_raw(&file).ok()?, MmapRaw::map_raw(&file).ok()?))
}

#[cfg(target_os = "macos")]
fn map_with_alias(size: usize) -> Option<(MmapRaw, MmapRaw)> {
    use mach2::vm_statistics::{VM_FLAGS_FIXED, VM_FLAGS_OVERWRITE};
    let original = reserve(size)?;
    let alias = reserve(size)?;
    let mut address = alias.as_ptr().addr() as u64;
    let [mut rights, mut greatest_rights] = [0; 2];
    // SAFETY: this replaces the pages of a mapping that we own and have not used.
    let status = unsafe {
        let task = mach2::traps::mach_task_self();
        mach2::vm::mach_vm_remap(
            task,
            &mut address,
            size as u64,
            0,
            VM_FLAGS_FIXED | VM_FLAGS_OVERWRITE,
            task,
            original.as_ptr().addr() as u64,
            0,
            &mut rights,
            &mut greatest_rights,
            mach2::vm_inherit::VM_INHERIT_NONE,
        )
    };
    (status == mach2::kern_return::KERN_SUCCESS).then_some((original, alias))
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn map_with_alias(_: usize) -> Option<(MmapRaw, MmapRaw)> {
    None
}
