//! Sets `cfg(translates)` if the JIT is wanted and has a back end for the target. Other hosts interpret.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(translates)");
    let has_back_end = matches!(var("CARGO_CFG_TARGET_ARCH").as_deref(), Ok("x86_64" | "aarch64"));
    if has_back_end && var("CARGO_FEATURE_JIT").is_ok() {
        println!("cargo::rustc-cfg=translates");
    }
}
