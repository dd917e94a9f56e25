//! The examples in `programs/`, linked in memory. They need no compiler, so they run on every host.

use std::process::Command;

use crate::support::{ENGINES, Outcome, finish, run};

/// Runs the words of `line` in an example's folder. Every engine must do the same.
fn example(name: &str, line: &str) -> Outcome {
    let folder = format!("{}/programs/{name}", env!("CARGO_MANIFEST_DIR"));
    let [first, rest @ ..] =
        ENGINES.map(|engine| run(&folder, &Vec::from_iter(["--engine", engine].into_iter().chain(line.split(' ')))));
    rest.iter().for_each(|outcome| assert_eq!(*outcome, first));
    first
}

#[test]
fn examples_print_their_results() {
    assert_eq!(example("square", "m.o sqr.o").succeeded(), "The square of 1.500000 is 2.250000\n");
    assert_eq!(example("resolution", "root.o").succeeded(), "The square root of 2 is 1.414214\n");
    assert_eq!(example("frames", "frames.o").succeeded(), "77\n");
    assert_eq!(example("relocation", "main.o a.o b.o").status, 100);
}

#[test]
fn without_start_up_code_main_returns_to_argc() {
    let folder = tempfile::tempdir().unwrap();
    let mut link = Command::new(env!("CARGO_BIN_EXE_mini64"));
    link.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/relocation"));
    link.args(["link", "main.o", "a.o", "b.o", "-o"]).arg(folder.path().join("bare"));
    finish(&mut link, &[]).failed(0, "_start");
    run(&folder, &["bare", "second", "third"]).failed(139, "jump to 0x3,");
}

#[test]
fn link_errors_have_status_1() {
    example("square", "m.o sqr.o sqr.o").failed(1, "sqr");
    example("relocation", "main.o b.o").failed(1, "foo");
    example("square", "m.o sqr.o input.txt").failed(1, "arguments go after --");
    example("archive-quiz", "foo.o libex.a bar.o").failed(1, "bar");
}

#[test]
fn the_order_of_archives_picks_the_definition() {
    assert!(example("archive-quiz", "foo.o bar.o libex.a").succeeded().contains("bar from bar.o"));
    assert!(example("archive-quiz", "libbar.a foo.o libex.a").succeeded().contains("bar from b.o"));
}

#[test]
fn regions_lie_in_order() {
    let output = example("address-space", "regions.o").succeeded();
    let addresses = output.lines().map(|line| u64::from_str_radix(line.split_once("0x").unwrap().1, 16).unwrap());
    let [stack, heap, bss, data, rodata, text] = addresses.collect::<Vec<_>>().try_into().unwrap();
    assert!(
        [0x40_0000, text.min(rodata), text.max(rodata), data, bss, heap, stack, 0x7fff_ffff_f000].is_sorted(),
        "{output}"
    );
}

#[test]
fn one_module_brings_down_the_program() {
    assert!(example("soft-modularity", "main.o faulty.o").succeeded().ends_with("balance after: 0\n"));
    example("soft-modularity", "main.o faulty.o -- null").failed(139, "write to 0x0, which is not mapped");
    example("soft-modularity", "--max-instructions 99999 main.o faulty.o -- loop").failed(124, "limit of 99999");
}

#[test]
fn traces_and_figures_go_to_standard_error() {
    let outcome = example("frames", "--strace --stats frames.o");
    outcome.failed(0, "write(1, \"77\\n\", 3) = 3\n");
    outcome.failed(0, "\ndigest ");
    assert_eq!(outcome.stdout, "77\n");
}

#[test]
fn bad_options_have_status_2() {
    for line in ["--entropy xyz frames.o", "--max-memory lots frames.o", "--mount absent frames.o", "--fast frames.o"] {
        example("frames", line).failed(2, "error:");
    }
}
