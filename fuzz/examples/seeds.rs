//! Writes each target's seeds into a folder of its name, under the folder given.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let root = PathBuf::from(std::env::args_os().nth(1).expect("a folder is given"));
    for (target, _) in mini64_fuzz::TARGETS {
        std::fs::create_dir_all(root.join(target))?;
        for (number, seed) in mini64_fuzz::seeds(target).iter().enumerate() {
            std::fs::write(root.join(target).join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
