//! The kernel of mini64: Linux system calls that behave the same on every host.
