//! `mini64 run` from end to end.

mod corpus;
mod fuzzing;
mod lectures;
mod support;

// These build their guests with the host's compilers, and most run them natively too.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod native;
