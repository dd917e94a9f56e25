//! The linker of mini64: x86-64 objects and archives in, ELF out.
