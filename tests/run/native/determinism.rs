//! The same inputs give the same run, wherever and however it is made.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::{BUSYBOX, build};
use crate::support::{ENGINES, finish, mini64, run};

#[test]
fn nothing_of_the_host_shows() {
    let inputs: [&[&str]; 3] = [&["one\ntwo\nend"], &["o", "ne\nt", "wo\nend"], &["one\n", "two\n", "e", "nd"]];
    let runs = ENGINES.into_iter().zip(inputs).enumerate().map(|(index, (engine, input))| {
        let folder = build("curious.c", "gcc -static");
        let mut names = ["a", "b", "c"];
        names.rotate_left(index);
        for name in names {
            let file = fs::File::create(folder.path().join(name)).unwrap();
            file.set_permissions(fs::Permissions::from_mode(0o644)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
        }
        let mut command = mini64(
            &folder,
            &["--engine", engine, "--date", "2100-01-01", "--entropy", "c0ffee", "--stats-json", "stats", "./guest"],
        );
        let output =
            finish(command.env("TZ", format!("ABC{index}")).env("EXTRA", "x".repeat(index * 99)), input).succeeded();
        let written = fs::metadata(folder.path().join("written")).unwrap().modified().unwrap();
        assert!(written < SystemTime::now() + Duration::from_secs(60), "the host's file has the guest's time");
        (output, fs::read_to_string(folder.path().join("stats")).unwrap())
    });
    let runs: Vec<_> = runs.collect();
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:#?}");
    assert!(
        runs[0].0.contains("Fri Jan  1 01:00:00 2100") && runs[0].0.contains("read 4\nread 4\nread 3\n"),
        "{}",
        runs[0].0
    );
    let stats: serde_json::Value = serde_json::from_str(&runs[0].1).unwrap();
    assert_eq!((&stats["version"], &stats["exit"]), (&1.into(), &0.into()));
    assert!(stats["instructions"].is_u64() && stats["digest"].is_string() && stats["state"].is_string());
}

#[test]
fn secrets_are_fresh_unless_pinned() {
    let secret =
        |options: &[&str]| run("/usr", &[options, &["--stats", BUSYBOX, "xxd", "-l32", "/dev/urandom"]].concat());
    let (first, second) = (secret(&[]), secret(&[]));
    let figure =
        |text: &str, name| text.lines().find_map(|line| line.strip_prefix(name)).map(|rest| rest.trim().to_owned());
    assert_ne!(first.stdout, second.stdout);
    assert_ne!(figure(&first.stderr, "digest"), figure(&second.stderr, "digest"));
    assert_eq!(secret(&["--entropy", &figure(&first.stderr, "entropy").unwrap()]), first);
    assert_eq!(figure(&run("/usr", &["--stats", BUSYBOX, "true"]).stderr, "entropy"), None);
}

#[test]
fn only_named_variables_reach_the_guest() {
    let mut command = mini64("/usr", &["--env", "A=1=2", "--env", "B", "--env", "HOME=/", BUSYBOX, "env"]);
    let output = finish(command.env("B", "mine").env("C", "private"), &[]).succeeded();
    assert!(
        output.contains("\nHOME=/\n") && output.ends_with("A=1=2\nB=mine\n") && !output.contains("private"),
        "{output}"
    );
}
