//! Compares the tiers with the host's real processor, and with each other.
//!
//! `MINI64_ROUNDS=N` runs N times as many cases, and `MINI64_ONLY=TEXT` only the encodings with TEXT in
//! their name. `MINI64_RECORD=1` rewrites `recorded.txt` from the real processor.

mod case;
mod chains;
mod defined;
mod emulated;
mod encodings;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hardware;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod native;
mod random;
mod sequences;
mod single;

fn rounds() -> u64 {
    std::env::var("MINI64_ROUNDS").map_or(1, |rounds| rounds.parse().expect("MINI64_ROUNDS is a number"))
}
