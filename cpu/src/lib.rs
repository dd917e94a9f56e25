//! The processor of mini64: guest memory, an x86-64 interpreter and a JIT compiler.
