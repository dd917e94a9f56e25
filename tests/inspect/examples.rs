//! The tools on the examples in `programs/`. They need no compiler, so they run on every host.

use serde_json::{Value, json};

use crate::support::{ENGINES, Outcome, finish};
use crate::{REPOSITORY, assert_in_order, json, shell, shell_command};

const FAULTY: &str = "programs/soft-modularity/main.o programs/soft-modularity/faulty.o";
const FRAMES: &str = "programs/frames/frames.o";

fn mini64(arguments: &str) -> Outcome {
    shell(REPOSITORY, &format!("mini64 {arguments}"))
}

fn functions(arguments: &str) -> Vec<String> {
    let stack = json(REPOSITORY, &format!("mini64 stack --json {arguments}"));
    let users = stack["frames"].as_array().unwrap().iter().filter(|frame| frame["library"] == false);
    users.map(|frame| frame["function"].as_str().unwrap().into()).collect()
}

#[test]
fn the_map_has_each_thing_where_the_program_finds_it() {
    let outcome = mini64("map --json --at regions.c:18 programs/address-space/regions.o");
    let map: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((&map["version"], outcome.stderr.lines().count()), (&json!(1), 6));
    for (name, address) in outcome.stderr.lines().map(|line| line.split_once("0x").unwrap()) {
        let region = map["regions"].as_array().unwrap().iter().find(|region| region["name"] == name.trim()).unwrap();
        let range = region["start"].as_u64().unwrap()..region["end"].as_u64().unwrap();
        assert!(range.contains(&u64::from_str_radix(address, 16).unwrap()), "{name}");
    }
}

#[test]
fn every_way_to_name_a_moment_leads_there() {
    let inside = json(REPOSITORY, &format!("mini64 stack --json --at func2 {FRAMES}"));
    let address = format!("{:#x}", inside["frames"][0]["address"].as_u64().unwrap());
    for place in ["frames.c:5", "frames/frames.c:3", &address, &format!("'#{}'", inside["instructions"])] {
        assert_eq!(json(REPOSITORY, &format!("mini64 stack --json --at {place} {FRAMES}")), inside, "{place}");
    }
    assert_eq!(functions(FAULTY), ["main"]);
    assert_eq!(functions(&format!("{FAULTY} -- null")), ["clear", "work", "main"]);
}

#[test]
fn a_moment_that_never_comes_is_an_error() {
    mini64(&format!("stack --at funk2 {FRAMES}")).failed(2, "did you mean func2?");
    mini64(&format!("stack --at frames.c:99 {FRAMES}")).failed(2, "no code at or after frames.c:99");
    mini64(&format!("map --at '#999999' {FRAMES}")).failed(2, "never got to #999999");
    mini64(&format!("map --at '#x' {FRAMES}")).failed(2, "is not a function");
    mini64(&format!("map --max-instructions 9999 --at clear {FAULTY} -- loop")).failed(124, "limit");
}

#[test]
fn looking_changes_nothing_and_prints_nothing_twice() {
    let figures = |outcome: Outcome| outcome.stderr[outcome.stderr.find("instructions ").unwrap()..].to_string();
    let commands = "-e 'watch balance' -e c -e 'who-wrote balance' -e c -e rs -e map -e 'goto 7' -e d -e c";
    for engine in ENGINES {
        let outcome = mini64(&format!("debug --stats --engine {engine} {commands} {FAULTY}"));
        assert_in_order(&outcome.stdout, &["was 100, and is 0", "in clear at faulty.c:7", "exited with status 0"]);
        assert_eq!(outcome.stderr.matches("balance").count(), 2);
        assert_eq!(figures(outcome), figures(mini64(&format!("run --stats {FAULTY}"))));
    }
}

#[test]
fn a_script_may_be_saved_in_any_usual_way() {
    let run = |script: &str| {
        finish(&mut shell_command(REPOSITORY, &format!("mini64 debug -x /dev/stdin {FRAMES}")), &[script])
    };
    let clean = run("break func2 if a == 7\ncontinue\nprint a * b\n");
    assert!(clean.stdout.ends_with("a * b = 56\n"));
    assert_eq!(run("\u{feff}break func2 if a == 7 \r\n\r\n# a comment\r\n\tcontinue\r\nprint a * b"), clean);
    assert_eq!(run("break func2 if a == 7\rcontinue\rprint a * b\r"), clean);
    run("next\nfrobnicate\nnext").failed(2, "/dev/stdin:2: there is no command `frobnicate`");
}

#[test]
fn expressions_follow_c() {
    let cases = [
        ("first", "{value = 1, next = 0x"),
        ("first.next->value + 2 * 3", "8"),
        ("(&second)[0].value << 3 | 1", "17"),
        ("second.next && second.next->value", "0"),
        ("*(char *)&first.value", "1 '\\x01'"),
        ("-7 / 2 < 1.5 == !0", "1"),
        ("sizeof first", "16"),
        ("/x first.value - 2", "0xffffffffffffffff"),
        ("(long)$rsp % 16", "0"),
    ];
    for (expression, value) in cases {
        let printed = mini64(&format!("debug -e n -e 'p {expression}' programs/crashes/null.o")).succeeded();
        assert!(printed.lines().last().unwrap().contains(&format!(" = {value}")), "{printed}");
    }
    for (expression, error) in [
        ("1 / 0", "division by zero"),
        ("first.size", "no member"),
        ("(1", "expected `)`"),
        ("first = 1", "cannot be changed"),
    ] {
        mini64(&format!("debug -e 'p {expression}' programs/crashes/null.o")).failed(2, error);
    }
}

#[test]
fn stepping_back_from_a_crash_leads_to_its_line() {
    let outcome = mini64("debug -e c -e rs -e 'p list' -e rf -e 'p first.value' programs/crashes/null.o");
    assert_in_order(
        &outcome.succeeded(),
        &["`list` is NULL", "nth at null.c:13", "list = 0x0", "main at null.c:18", "value = 1"],
    );
}

#[test]
fn costs_are_the_same_on_every_engine_and_add_up() {
    let [first, rest @ ..] =
        ENGINES.map(|engine| json(REPOSITORY, &format!("mini64 bench --json --engine {engine} programs/square/*.o")));
    rest.iter().for_each(|other| assert_eq!(*other, first));
    let stats = json(REPOSITORY, "mini64 run --stats-json /dev/stderr programs/square/*.o 2>&1 >/dev/null");
    assert_eq!((&first["instructions"], &first["system_calls"]), (&stats["instructions"], &stats["system_calls"]));
    for parts in ["functions", "objects", "archives"] {
        let sum: u64 = first[parts].as_array().unwrap().iter().map(|part| part["cycles"].as_u64().unwrap()).sum();
        assert_eq!(first["cycles"], sum, "{parts}");
    }
}

#[test]
fn a_baseline_of_the_first_release_still_opens() {
    let line =
        "bench --baseline tests/inspect/format-1.json --limit loads=5% programs/square/m.o programs/square/sqr.o";
    let report = mini64(line).succeeded();
    assert_in_order(&report, &["baseline", "\ninstructions", "35,235", "\nloads", "4,349"]);
}

#[test]
fn a_baseline_catches_growth_past_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let bench = |options: &str, program: &str| {
        shell(&folder, &format!(r#"mini64 bench {options} "$REPOSITORY"/programs/{program}"#))
    };
    let baseline = bench("--json", "frames/frames.o").succeeded();
    std::fs::write(folder.path().join("old"), format!("\u{feff}{}", baseline.replace('\n', "\r\n"))).unwrap();
    bench("--baseline old --limit loads=0,cycles=0%", "frames/frames.o").succeeded();
    bench("--baseline old --limit loads=1%", "square/*.o").failed(3, "regression: loads went from");
    bench("--baseline old --limit loads=100000%", "square/*.o").succeeded();
    bench("--baseline old --limit laods=1%", "square/*.o").failed(2, "the figures are instructions, loads");
    bench("--baseline /dev/null", "square/*.o").failed(125, "cannot use /dev/null as a baseline");
    // The first version of the format must always be understood.
    bench(r#"--baseline "$REPOSITORY/tests/inspect/baseline-1.json" --limit instructions=0"#, "square/*.o")
        .failed(3, "instructions went from");
}
