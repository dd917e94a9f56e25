//! `bench`, `compare` and `order`.

use serde_json::{Value, json};

use super::build;
use crate::support::ENGINES;
use crate::{assert_in_order, json, shell};

const BARE: &str = "gcc -static -nostdlib";

#[track_caller]
fn assert_costs(symbols: &str, expected: Value) {
    let folder = build("counted.s", &format!("{BARE} -Wa,--defsym,{}", symbols.replace(' ', ",--defsym,")));
    for engine in ENGINES {
        let figures = json(&folder, &format!("mini64 bench --json --engine {engine} ./guest"));
        let measured = Value::from_iter(expected.as_object().unwrap().keys().map(|name| (name, figures[name].clone())));
        assert_eq!(measured, expected, "{engine}");
    }
}

#[test]
fn small_loops_cost_what_can_be_worked_out_by_hand() {
    // The loop's jump is guessed wrongly for each of the 13 histories that it starts with, and at its end.
    assert_costs(
        "CASE=1",
        json!({
            "instructions": 2 + 4 * 1000 + 3, "loads": 1000, "stores": 1000, "taken_branches": 999, "branch_misses": 13 + 1,
            "l1i_misses": 1, "l1d_misses": 1000, "l2_misses": 1001, "itlb_misses": 1, "dtlb_misses": 16,
            "code_pages": 1, "data_pages": 16, "peak_memory": 17 * 4096, "system_calls": 1, "unused_code_bytes": 11,
            "cycles": 4005 + 1000 + 999 + 10 * (1 + 1000 + 1 + 16) + 100 * 1001 + 15 * 14 + 1000 * 17 + 500,
        }),
    );
    assert_costs("CASE=2 LINES=8", json!({"loads": 8000, "l1d_misses": 8, "l2_misses": 8 + 1, "dtlb_misses": 8}));
    assert_costs("CASE=2 LINES=9", json!({"loads": 9000, "l1d_misses": 9000, "l2_misses": 9 + 1, "dtlb_misses": 9}));
    // 65 pages put nine in one set of the TLB, whose 9000 uses all miss.
    assert_costs("CASE=2 LINES=65", json!({"l1d_misses": 65_000, "dtlb_misses": 56 + 9000, "data_pages": 65}));
    assert_costs(
        "CASE=3",
        json!({
            "instructions": 2 + 5 * 1000 + 3, "loads": 2000, "stores": 1000, "taken_branches": 2999, "branch_misses": 14,
            "l1d_misses": 3, "data_pages": 3, "unused_code_bytes": 10,
        }),
    );
    assert_costs(
        "CASE=4",
        json!({"instructions": 2 + 15 * 1000 + 3, "loads": 1000, "stores": 11_000, "l1d_misses": 157 + 1}),
    );
}

#[test]
fn counts_agree_with_cachegrind() {
    let folder = build("freestanding.c", &format!("{BARE} -O2"));
    let options = "--cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=1048576,8,64 --cachegrind-out-file=counts";
    let summary =
        shell(&folder, &format!("valgrind -q --tool=cachegrind {options} ./guest && tail -n 1 counts")).succeeded();
    let theirs = Vec::from_iter(summary.split_whitespace().skip(1).map(|count| count.parse::<u64>().unwrap()));
    let ours = json(&folder, "mini64 bench --json ./guest");
    assert_eq!(
        [&ours["instructions"], &ours["l1i_misses"], &ours["loads"], &ours["stores"]],
        [theirs[0], theirs[1], theirs[3], theirs[6]]
    );
    // Valgrind puts the stack elsewhere.
    assert!(
        ours["l1d_misses"].as_u64().unwrap().abs_diff(theirs[4] + theirs[7]) < theirs[4] / 1000,
        "{summary} {}",
        ours["l1d_misses"]
    );
}

#[test]
fn threads_signals_and_libraries_cost_the_same_on_every_engine() {
    for (folder, arguments) in [(build("walk.c", "gcc -O2"), ""), (build("trouble.c", "gcc -static"), "handler")] {
        let [first, rest @ ..] =
            ENGINES.map(|engine| json(&folder, &format!("mini64 bench --json --engine {engine} ./guest {arguments}")));
        rest.iter().for_each(|other| assert!(*other == first));
        assert!(first["startup"]["instructions"].as_u64() < first["instructions"].as_u64());
    }
}

#[test]
fn the_cost_of_dynamic_linking_shows() {
    let folder = build("walk.c", "gcc -c -O2");
    let line = "mini64 compare --json --link 'gcc guest' --linker ld.bfd,mini64-ld --flags '' --flags -Wl,-z,now --flags -static --html page.html";
    let comparison = json(&folder, line);
    assert_eq!(comparison["outputs_agree"], true);
    for programs in comparison["programs"].as_array().unwrap().chunks(3) {
        let figure = |index: usize, name: &str| programs[index][name].as_u64().unwrap();
        // walk.c calls six functions of the C library. Some linkers also give `__cxa_finalize` a lazy stub.
        assert!(matches!(figure(1, "relocations") - figure(0, "relocations"), 6 | 7));
        assert!(
            figure(0, "plt_calls") >= 6
                && figure(0, "got_loads") > figure(2, "got_loads")
                && figure(2, "file_bytes") > figure(0, "file_bytes")
        );
        assert!(programs[2]["objects"].as_array().unwrap().iter().any(|object| object["name"] == "libc.a(msort.o)"));
        assert!(programs[0]["link_seconds"].as_f64().unwrap() > 0.0);
    }
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.contains("mini64-ld -static") && !page.contains("http") && !page.contains("<script"));
}

#[test]
fn builds_that_behave_differently_are_not_compared_in_silence() {
    let folder = build("walk.c", "gcc -O2");
    let outcome = shell(
        &folder,
        "sed -i 's/3, 1, 2/3, 1, 5/' walk.c && gcc walk.c -o '<b>' && mini64 compare --html page guest '<b>'",
    );
    outcome.failed(1, "line 1 of stdout is \"total 35\", not \"total 14\"");
    assert!(!std::fs::read_to_string(folder.path().join("page")).unwrap().contains("<b>:"));
    shell(&folder, "mini64 compare --html guest guest guest").failed(125, "one of the program's inputs");
}

#[test]
fn other_tools_read_the_exports() {
    let folder = build("walk.c", "gcc -g");
    let total = json(
        &folder,
        "mini64 bench --json --figure instructions --callgrind calls --folded folded --flame-graph flames.svg ./guest",
    );
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let folded = read("folded");
    assert_eq!(
        total["instructions"],
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    );
    assert!(
        folded.contains(";main;square 27\n") && folded.contains(";work 11\n") && read("flames.svg").contains("main"),
        "{folded}"
    );
    let annotated =
        shell(&folder, "callgrind_annotate --inclusive=yes --show=instructions --threshold=100 --tree=caller calls");
    assert_in_order(&annotated.stdout, &["PROGRAM TOTALS", "walk.c:main (3x)", "walk.c:square"]);
}

#[test]
fn ordering_by_one_input_saves_pages_on_another() {
    let folder = build("freestanding.c", "true");
    let link = r#"gcc -O2 -I/usr/include/lua5.4 "$REPOSITORY/benches/workloads/lua.c" -static -llua5.4 -lm -B ."#;
    let script = format!(
        r#"ln -s "$(command -v mini64-ld)" ld && {link} -o plain
        echo 'local t = {{}} for i = 1, 99 do t[i] = i .. "x" end print(#table.concat(t))' > train.lua
        echo 'function f(n) return n < 2 and n or f(n - 1) + f(n - 2) end print(("x"):rep(f(7)))' > other.lua
        mini64 order -o order ./plain train.lua && {link} -Wl,--symbol-ordering-file=order -o ordered
        mini64 compare --json plain ordered -- other.lua"#
    );
    let comparison = json(&folder, &script);
    let [plain, ordered] = [0, 1].map(|index| comparison["programs"][index]["code_pages"].as_u64().unwrap());
    assert!(comparison["outputs_agree"] == true && ordered < plain, "{plain} pages became {ordered}");
}
