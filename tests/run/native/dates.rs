//! The date and secrets: real unless they are pinned, and never pinned by mini64 for a run that keeps its files.

use std::time::{SystemTime, UNIX_EPOCH};

use tempfile::TempDir;

use super::{BUSYBOX, shell};
use crate::support::run;

fn in_empty_folder(script: &str) -> String {
    shell(TempDir::new().unwrap(), &format!("set -e; {script}")).succeeded()
}

#[test]
fn the_date_is_real_unless_it_is_pinned() {
    let date = |options: &[&str]| run("/usr", &[options, &[BUSYBOX, "date", "-u", "+%s %F %R"]].concat());
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let before = now();
    let seconds = date(&[]).succeeded().split(' ').next().unwrap().parse().unwrap();
    assert!((before..=now() + 1).contains(&seconds));
    for (options, expected) in [
        (&["--date", "2030-01-01"][..], "2030-01-01 00:00"),
        (&["--date", "2001-02-03T04:05:06+01:00", "--live"], "2001-02-03 03:05"),
        (&["--hermetic"], "2037-01-01 00:00"),
        (&["--hermetic", "--date", "2030-01-01"], "2030-01-01 00:00"),
    ] {
        assert!(date(options).succeeded().contains(expected), "{options:?}");
    }
    date(&["--date", "soon"]).failed(2, "such as 2030-01-01");
    date(&["--hermetic", "--net"]).failed(2, "cannot be used with");
}

#[test]
fn the_statistics_give_the_options_that_repeat_a_run() {
    for script in ["date +%s.%N; head -c9 /dev/urandom | od", "echo >/tmp/new; stat -c %y /tmp/new; rm /tmp/new"] {
        let with = |options: &[&str]| run("/usr", &[options, &["--stats", "sh", "-c", script]].concat());
        let first = with(&[]);
        let options = first.stderr.lines().find_map(|line| line.strip_prefix("repeat")).unwrap();
        assert_eq!(with(&Vec::from_iter(options.split_whitespace())), first);
        assert_ne!(with(&[]).stdout, first.stdout);
    }
}

#[test]
fn a_program_that_never_looks_at_the_date_needs_no_option() {
    let figures = || run("/usr", &["--stats", "sh", "-c", "sleep 5; cat /proc/uptime /etc/passwd | sort"]);
    let first = figures();
    assert!(first.status == 0 && !first.stderr.contains("repeat"), "{first:#?}");
    assert_eq!(figures(), first);
}

#[test]
fn tools_that_compare_times_keep_what_is_new() {
    let script = "touch new; touch -d '40 days ago' old; $mini64 run find . -type f -mtime +30 -delete; ls";
    assert_eq!(in_empty_folder(script), "new\n");
    let script = "mkdir d; touch -d yesterday d/same d/changed; $mini64 run tar -g state -cf full.tar d
        sleep 1; echo more >d/changed; $mini64 run tar -g state -cf next.tar d; tar -tf next.tar";
    assert!(in_empty_folder(script).contains("d/changed"));
    let script = "$mini64 run sh -c 'sleep 9999; touch a; cp -p a b'; find . -newermt '+1 minute'";
    assert_eq!(in_empty_folder(script), "");
}

#[test]
fn git_writes_sound_commits_and_prunes_no_new_one() {
    let script = r#"git="/usr/bin/git -c user.name=a -c user.email=a@example.org"
        $git init -q; $mini64 run $git commit -q --allow-empty -m first; $git fsck --strict
        loose=$($git commit-tree -m loose 'HEAD^{tree}'); $mini64 run $git gc -q; $git cat-file -t $loose"#;
    assert_eq!(in_empty_folder(script), "commit\n");
}

#[test]
fn a_new_certificate_is_valid_on_both_sides() {
    let make =
        "openssl req -config /dev/null -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -days 2";
    let check = "openssl verify -CAfile cert cert";
    let script = format!("{make}; $mini64 run {check}; $mini64 run {make}; sleep 2; {check}");
    assert_eq!(in_empty_folder(&script), "cert: OK\n".repeat(2));
}

#[test]
fn python_imports_no_stale_bytecode_and_repeats_no_id() {
    let script = r#"for value in 1 2; do
            $mini64 run python3 -c "open('m.py', 'w').write('print($value)'); import m"; sleep 1.1
        done
        for i in 1 2; do $mini64 run python3 -c 'import uuid; print(uuid.uuid1(node=1, clock_seq=1))'; done | uniq | wc -l"#;
    assert_eq!(in_empty_folder(script), "1\n2\n2\n");
}

#[test]
fn rustc_compiles_incrementally() {
    let script = r#"root=$(cd "$REPOSITORY"; rustc --print sysroot); echo 'pub fn f() {}' >f.rs
        $mini64 run --mount "$root:ro" "$root/bin/rustc" -C incremental=cache --crate-type lib f.rs; ls *.rlib"#;
    assert_eq!(in_empty_folder(script), "libf.rlib\n");
}

#[test]
fn only_the_seeds_of_hash_tables_are_fixed_and_on_the_network_not_even_those() {
    let script = "import ctypes, os
auxiliary = ctypes.CDLL(None).getauxval
auxiliary.restype = ctypes.c_ulong
print(ctypes.string_at(auxiliary(25), 16).hex(), os.getrandom(8, os.GRND_NONBLOCK).hex(), hash('text'))
print(os.getrandom(4, os.GRND_NONBLOCK).hex(), os.getrandom(8).hex(), os.getrandom(8, 4).hex(), os.getrandom(16, 4).hex())";
    let repeated = |option| {
        let [first, second] = [(); 2].map(|()| run("/usr", &[option, "python3", "-c", script]).succeeded());
        Vec::from_iter(first.split_whitespace().zip(second.split_whitespace()).map(|(one, other)| one == other))
    };
    assert_eq!(repeated("--seed=0"), [true, true, true, false, false, false, false]);
    assert_eq!(repeated("--net"), [false; 7]);
    assert_eq!(repeated("--hermetic"), [true; 7]);
    let script =
        "for option in --seed=0 --live; do for i in 1 2; do $mini64 run $option bash -c 'echo $SRANDOM'; done; done";
    assert_eq!(in_empty_folder(&format!("{script} | sort -u | wc -l")), "4\n");
}

#[test]
fn commands_that_pin_the_secrets_keep_no_file() {
    let guest = "sh -c 'head -c9 /dev/urandom >key; echo changed >kept; rm kept; mkdir made; od key; date +%F'";
    for command in ["run --hermetic", "run --explore 1", "bench", "order", "map --at #9999999", "stack --at #9999999"] {
        let command = command.replace('#', r"\#");
        let attempt = format!("$mini64 {command} {guest} 2>&1 || true");
        let printed = in_empty_folder(&format!(
            r#"echo kept >kept; first=$({attempt}); [ "$first" = "$({attempt})" ]; echo "$first"; ls; cat kept"#
        ));
        assert!(printed.contains("2037-01-01") && printed.ends_with("\nkept\nkept\n"), "{command}: {printed}");
        assert!(!printed.contains("\nkey\n"), "{command}: {printed}");
    }
    let script = "$mini64 trace --html page sh -c 'echo >lost' >/dev/null 2>&1 || true; ls | grep -v page || true
        $mini64 debug -e continue sh -c 'echo >kept' >/dev/null; ls kept";
    assert_eq!(in_empty_folder(script), "kept\n");
}
