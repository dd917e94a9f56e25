//! The linker, checked against GNU ld, the host's kernel, readelf and gdb. All but `memory` run x86-64 Linux programs.

mod memory;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod native;
