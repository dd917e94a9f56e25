//! The loader of mini64: an ELF executable in, an address space out.
