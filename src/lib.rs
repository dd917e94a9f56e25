//! A linker, a loader and an x86-64 Linux emulator that run programs identically on any host.
