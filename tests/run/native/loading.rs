//! The loader: addresses as Linux picks them, and files that cannot run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::build;
use crate::support::{finish, run};

#[test]
fn programs_lie_where_linux_puts_them() {
    for compiler in [
        "gcc -static",
        "gcc -static-pie",
        "gcc -static -fuse-ld=gold",
        "gcc -static -Wl,-z,execstack,-z,noseparate-code",
        "gcc -static-pie -Wl,-z,max-page-size=0x200000",
        "musl-gcc -static -Wl,-Ttext-segment=0x10000000",
        "gcc -pie",
    ] {
        let folder = build("layout.c", compiler);
        let words = ["./guest", "", "two words", "--stats", "--"];
        let expected = finish(Command::new("setarch").arg("-R").args(words).current_dir(&folder), &[]).succeeded();
        assert_eq!(run(&folder, &words).succeeded(), expected, "{compiler}");
    }
}

#[test]
fn odd_layouts_work_or_crash_as_on_linux() {
    // One segment with every right; unaligned segments; data below text; a shared page, where text loses its right.
    for (option, status) in [("-N", 0), ("-n", 0), ("-Tdata=0x200000", 0), ("-zmax-page-size=16", 139)] {
        let folder = build("bare.c", &format!("gcc -static -nostdlib -fno-stack-protector -Wl,{option}"));
        let linux = finish(Command::new("setarch").args(["-R", "./guest"]).current_dir(&folder), &[]);
        let ours = run(&folder, &["./guest"]);
        assert_eq!((ours.status, linux.status, ours.stdout), (status, status, linux.stdout), "{option}");
    }
}

#[test]
fn other_files_get_one_line_that_says_what_they_are() {
    let folder = build("layout.c", "gcc -static");
    let elf = fs::read(folder.path().join("guest")).unwrap();
    let patched = |at: usize, bytes: &[u8]| [&elf[..at], bytes, &elf[at + bytes.len()..]].concat();
    let library = fs::read(build("layout.c", "gcc -shared -fPIC").path().join("guest")).unwrap();
    for (bytes, message) in [
        (&b""[..], "an empty file"),
        (b"int main() {}\r\n", "a text file"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", "Mach-O"),
        (b"MZ\x90\0", "for Windows"),
        (&patched(18, &[183]), "64-bit ELF file for ARM"),
        (&patched(4, &[1]), "32-bit"),
        (&patched(64 + 40, &[0xff; 8]), "damaged"),
        (&elf[..30], "truncated"),
        (&elf[..elf.len() / 2], "truncated"),
        (&library, "a shared library"),
    ] {
        let path = folder.path().join("file");
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        let outcome = run(&folder, &["file"]);
        outcome.failed(126, message);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:#?}");
    }
    fs::write(folder.path().join("file"), "#!/bin/sh\r\necho\r\n").unwrap();
    run(&folder, &["file"]).failed(127, "its interpreter /bin/sh\\r: no such file");
    fs::write(folder.path().join("plain"), &elf).unwrap();
    run(&folder, &["./plain"]).failed(126, "chmod +x");
    run(&folder, &["."]).failed(126, "a directory");
    run(&folder, &["absent\x1b"]).failed(127, "absent\\u{1b}: no such file");
    run(&folder, &["--max-memory", "4K", "guest"]).failed(124, "--max-memory");
    let dynamic = build("layout.c", "gcc");
    run(&dynamic, &["--root", ".", "./guest"]).failed(127, "ld-linux-x86-64.so.2");
}

#[test]
fn no_damage_to_the_headers_makes_the_loader_panic() {
    use mini64::loader::{Executable, Image, Invocation, load};
    let mut elf = fs::read(build("layout.c", "gcc -static-pie").path().join("guest")).unwrap();
    let mut loaded = 0;
    for (at, value) in (0..64 + 56 * 12).flat_map(|at| [0, 0x7f, 0xff].map(|value| (at, value))) {
        let original = std::mem::replace(&mut elf[at], value);
        if let Ok(executable) = Executable::parse(&elf) {
            loaded +=
                usize::from(load(Image { executable: &executable, name: "" }, None, &Invocation::default()).is_ok());
        }
        elf[at] = original;
    }
    assert!(loaded > 1000);
}
