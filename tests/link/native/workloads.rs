//! The real programs of `benches/workloads`, against Debian's real libraries.

use super::Scratch;

#[test]
fn the_workloads_print_what_they_print_with_gnu_ld() {
    let scratch = Scratch::new();
    scratch.run("workloads/build gnu; workloads/build mini -B \"$PWD/ours\"");
    let commands = scratch.run("cut -f2 mini/commands | grep '^[.]/' | grep -v busybox");
    assert!(commands.lines().count() >= 7, "{commands}");
    for command in commands.lines() {
        let [gnu, mini] = ["gnu", "mini"].map(|folder| scratch.run(&format!("cd {folder}; {command}")));
        assert!(!gnu.is_empty() && gnu == mini, "{command}\n{gnu}\n{mini}");
        scratch.inspect(&format!("mini/{}", command.split(' ').next().unwrap()));
    }
}

#[test]
fn the_recorded_links_give_working_programs() {
    let scratch = Scratch::new();
    scratch.run("workloads/record-links .");
    for job in ["hello", "sqlite", "streams", "python", "rust", "llvm"] {
        let arguments = if job == "python" { "-I -S -B -c 'print(6 * 7)'" } else { "" };
        let [gnu, mini] = ["ld", "mini64-ld"]
            .map(|linker| scratch.run(&format!("{linker} @{job}.args -o {job}; ./{job} {arguments} </dev/null")));
        assert!(!gnu.is_empty() && gnu == mini, "{job}\n{gnu}\n{mini}");
        scratch.run_quietly(&format!("readelf -a -W {job} >/dev/null"));
    }
}
