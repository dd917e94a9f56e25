//! A separate debug file is used only if it belongs to the file that names it.

use std::fs;

use tempfile::TempDir;

use crate::{assert_in_order, shell};

/// Builds `./guest`, which crashes in `part.so`, and strips both. Each has its debugging information in `NAME.debug`,
/// and that of another build, in which the functions have other names, in `NAME.stale`.
fn build(flags: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let part = "static int INNER(int *p) { return *p; }\nint part(void) { return INNER(0); }\n";
    let guest = "int part(void);\nstatic int OUTER(void) { return part(); }\nint main(void) { return OUTER(); }\n";
    fs::write(folder.path().join("part.c"), part).unwrap();
    fs::write(folder.path().join("guest.c"), guest).unwrap();
    let script = format!(
        "set -e; for kind in stale debug; do
            gcc -g {flags} -DINNER=inner_$kind -shared -fPIC part.c -o part.so
            gcc -g {flags} -DOUTER=outer_$kind guest.c ./part.so -o guest
            for file in guest part.so; do objcopy --only-keep-debug $file $file.$kind; done
        done
        for file in guest part.so; do objcopy --strip-all --add-gnu-debuglink=$file.debug $file; done"
    );
    shell(&folder, &script).succeeded();
    folder
}

#[test]
fn one_with_the_wrong_crc_is_refused_and_the_next_is_tried() {
    for (file, function, other) in [("guest", "outer_", "inner_debug"), ("part.so", "inner_", "outer_debug")] {
        let folder = build("-Wl,--build-id=none");
        let sound = shell(&folder, "mini64 run ./guest").stderr;
        assert!(sound.contains(&format!("{function}debug")) && !sound.contains("warning"), "{sound}");

        shell(&folder, &format!("mv {file}.debug kept && cp {file}.stale {file}.debug")).succeeded();
        for command in ["run", "stack", "debug -e c -e bt"] {
            let outcome = shell(&folder, &format!("mini64 {command} ./guest"));
            assert_in_order(&outcome.stderr, &["warning: ignoring", &format!("{file}.debug"), "its CRC is wrong"]);
            let printed = outcome.stdout + &outcome.stderr;
            assert!(printed.contains(other) && !printed.contains(function), "{printed}");
        }

        let found = shell(&folder, &format!("mkdir .debug && mv kept .debug/{file}.debug && mini64 run ./guest"));
        assert_in_order(&found.stderr, &[&format!("{function}debug"), "its CRC is wrong"]);
    }
}

#[test]
fn one_with_another_build_id_is_refused_even_if_its_crc_is_right() {
    let folder = build("-Wl,--build-id");
    let relink = "objcopy -R .gnu_debuglink guest && objcopy --add-gnu-debuglink=guest.stale guest";
    let printed = shell(&folder, &format!("{relink} && mini64 run ./guest")).stderr;
    assert_in_order(&printed, &["inner_debug", "guest.stale", "its build id differs"]);
    assert!(!printed.contains("outer_"), "{printed}");
}
