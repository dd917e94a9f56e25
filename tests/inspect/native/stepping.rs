//! The debugger's stepping, in both directions.

use super::build;
use crate::{assert_in_order, shell};

/// Where each command stopped, such as "main at walk.c:30, after 84,727 instructions".
fn stops(printed: &str) -> Vec<&str> {
    printed.lines().filter_map(|line| line.strip_prefix("#0 ")).collect()
}

fn debug(folder: &tempfile::TempDir, commands: &str) -> String {
    let options = String::from_iter(commands.split("; ").map(|command| format!("-e '{command}' ")));
    shell(folder, &format!("mini64 debug {options} ./guest")).succeeded()
}

#[test]
fn step_and_next_stop_on_the_lines_that_gdb_does() {
    let folder = build("walk.c", "gcc -g");
    for (command, count) in [("next", 16), ("step", 16)] {
        let printed = debug(&folder, &vec![command; count].join("; "));
        let ours = Vec::from_iter(stops(&printed).iter().map(|stop| stop.split([':', ',', ' ']).nth(3).unwrap()));
        let steps = format!("-ex {command} ").repeat(count);
        let theirs =
            shell(&folder, &format!("gdb -nx -batch -iex 'set debug-file-directory' -ex start {steps} ./guest"))
                .succeeded();
        let theirs = Vec::from_iter(theirs.lines().filter_map(|line| Some(line.split_once('\t')?.0)));
        assert_eq!(ours, theirs, "{command}");
    }
}

#[test]
fn going_back_retraces_the_way_forwards() {
    for (source, compiler, count) in
        [("walk.c", "gcc -g", 11), ("values.c", "gcc -g", 3), ("values.c", "clang -g -w", 3)]
    {
        let folder = build(source, compiler);
        for (forwards, count) in [("step", count + 9), ("next", count), ("stepi", 40), ("nexti", 25)] {
            let commands = [vec![forwards.to_string(); count], vec![format!("reverse-{forwards}"); count]].concat();
            let printed = debug(&folder, &commands.join("; "));
            let stops = stops(&printed);
            assert!(
                stops.len() == 2 * count + 1 && stops.iter().eq(stops.iter().rev()),
                "{compiler} {forwards}: {stops:#?}"
            );
        }
    }
}

#[test]
fn traps_spring_in_both_directions() {
    let printed = debug(
        &build("walk.c", "gcc -g"),
        "b square if number == 2; c; finish; watch total; c; c; info threads; rc; rc; rc; rf; d; rc",
    );
    assert_in_order(
        &printed,
        &[
            "Breakpoint 1, square",
            "result = 4",
            "total was 10, and is 14",
            "total was 14, and is 17",
            "work at walk.c:25 in thread",
            "main at walk.c:40",
            "total was 17, and is 14",
            "total was 14, and is 10",
            "Breakpoint 1, square",
            "call 0x",
            "start of the run",
        ],
    );
}

#[test]
fn optimised_code_is_stepped_through_its_inlined_calls() {
    let printed = debug(&build("values.c", "gcc -g -O2"), "b twice; c; bt; b stop; c; up; finish; rs; d; c; rs");
    assert_in_order(
        &printed,
        &[
            "#0 twice",
            "inlined",
            "#1 many",
            "#3 passes",
            "tail call",
            "#0 stop",
            "finish\n#0 many",
            "exited",
            "#0 main",
        ],
    );
}

#[test]
fn a_breakpoint_waits_for_its_library() {
    let folder = build("plugin.c", "gcc -g -DPLUGIN -shared -fPIC plugin.c -o plugin.so && gcc -g");
    assert_in_order(
        &debug(&folder, "b triple; c; p number; rf"),
        &["waits for a library", "#0 triple at plugin.c", "number = 14", "#0 main"],
    );
    assert_in_order(
        &shell(&folder, "mini64 map --at triple ./guest").succeeded(),
        &["plugin.so data", "int factor = 3"],
    );
}

#[test]
fn going_back_shows_a_shared_mapping_as_it_was_and_leaves_the_file_alone() {
    let folder = build("ledger.c", "gcc -g");
    let forwards = "continue; print *balance; ".repeat(4);
    let backwards = "reverse-continue; print *balance; ".repeat(3);
    let printed = debug(&folder, &format!("break entered; {forwards}{backwards}continue; print *balance"));
    let values = Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("*balance = ")));
    assert_eq!(values, ["0", "11", "22", "33", "22", "11", "0", "11"], "{printed}");
    assert_eq!(std::fs::read(folder.path().join("ledger")).unwrap()[0], 33);
}
