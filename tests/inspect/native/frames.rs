//! Frames and values, held against gdb's for the same program run natively.

use serde_json::{Value, json};

use super::build;
use crate::{assert_in_order, json, shell};

/// gdb writes C++ names with their parameters, and only some with their namespaces.
fn bare(name: &Value) -> &str {
    name.as_str().unwrap().split(['(', '<']).next().unwrap().rsplit("::").next().unwrap()
}

fn agrees_with_gdb(source: &str, compiler: &str) -> Value {
    let folder = build(source, compiler);
    let oracle =
        r#"gdb -nx -batch -ex 'break stop' -ex run -x "$REPOSITORY/tests/inspect/native/guests/oracle.py" ./guest"#;
    let printed = shell(&folder, oracle).succeeded();
    let expected: Vec<Value> = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let stack = json(&folder, "mini64 stack --json --at stop ./guest");
    let mut compared = 0;
    for (index, theirs) in expected.iter().enumerate() {
        let ours = &stack["frames"][index];
        let outline =
            |frame: &Value| json!([bare(&frame["function"]), frame["line"], frame["inlined"], frame["tail_call"]]);
        assert_eq!(outline(ours), outline(theirs), "{compiler}");
        // Where gdb knows nothing, knowing more is no disagreement.
        for (name, value) in theirs["variables"].as_object().unwrap().iter().filter(|(_, value)| value.is_number()) {
            let variable = ours["variables"].as_array().unwrap().iter().rfind(|variable| variable["name"] == **name);
            let text =
                variable.unwrap_or_else(|| panic!("{compiler}: no {name} in {ours:#}"))["value"].as_str().unwrap();
            let number = text.replace("true", "1").replace("false", "0").split(' ').next().unwrap().parse::<f64>().ok();
            assert_eq!(number, value.as_f64(), "{compiler}: {name} is {text}");
            compared += 1;
        }
    }
    assert!(expected.len() >= 3 && compared >= 3, "{printed}");
    stack
}

fn value<'a>(stack: &'a Value, name: &str) -> &'a str {
    let mut variables =
        stack["frames"].as_array().unwrap().iter().flat_map(|frame| frame["variables"].as_array().unwrap());
    variables.find(|variable| variable["name"] == name).unwrap()["value"].as_str().unwrap()
}

#[test]
fn c_agrees_with_gdb() {
    for compiler in
        ["gcc -g", "gcc -g -O2", "gcc -gdwarf-4 -O2 -static -gz", "musl-gcc -g -Og -static", "clang -g -O2 -w"]
    {
        let stack = agrees_with_gdb("values.c", compiler);
        assert_eq!(value(&stack, "grid"), "{{1, 2, 3}, {4, 5, 6}}");
        assert_eq!(value(&stack, "copy"), "{x = 49, y = 2.5, flag = 1, level = -9}");
        assert_eq!((value(&stack, "name"), value(&stack, "colour")), ("\"mini\"", "BLUE"));
    }
}

#[test]
fn cpp_agrees_with_gdb() {
    for compiler in ["g++ -g", "g++ -g -O2"] {
        let stack = agrees_with_gdb("values.cc", compiler);
        assert_eq!(stack["frames"][1]["function"], "shapes::Box::measure");
        assert!(
            compiler.ends_with("-O2")
                || value(&stack, "sizes") == "{16, 20, 30}" && value(&stack, "title").starts_with("\"a title")
        );
    }
}

#[test]
fn rust_agrees_with_gdb() {
    agrees_with_gdb("values.rs", "rustc --edition 2024 -g -O");
    let stack = agrees_with_gdb("values.rs", "rustc --edition 2024 -g");
    let shown = ["shapes", "numbers", "title", "label", "limit", "pair"].map(|name| value(&stack, name));
    assert_eq!(shown, ["{Circle{radius = 4}, Empty}", "{1, 2, 3}", "\"crab\"", "\"label\"", "Some(9)", "(-2, 1.5)"]);
}

#[test]
fn without_dwarf_the_code_tells_the_slots() {
    let folder = build("values.c", "gcc -O2 -fstack-protector-strong -fno-asynchronous-unwind-tables");
    let picture = shell(&folder, "mini64 stack --at stop ./guest").succeeded();
    assert_in_order(
        &picture,
        &[
            "main",
            "records",
            "saved rbx",
            "canary",
            "passes (made a tail call",
            "jumps",
            "many",
            "7  (argument, passed on the stack)",
            "stop",
            "rdi",
            "red zone",
        ],
    );
    assert!(picture.contains("heap block of 16 bytes") && !picture.contains('!'), "{picture}");
}

#[test]
fn a_stripped_program_has_the_same_frames() {
    for compiler in ["gcc -O1", "gcc -O1 -static", "musl-gcc -O1 -static"] {
        let folder = build("values.c", compiler);
        let addresses = |stack: &Value| {
            Vec::from_iter(stack["frames"].as_array().unwrap().iter().take(6).map(|frame| frame["address"].clone()))
        };
        let named = json(&folder, "mini64 stack --json --at stop ./guest");
        let stripped =
            json(&folder, &format!("strip guest && mini64 stack --json --at '#{}' ./guest", named["instructions"]));
        assert_eq!(
            (addresses(&stripped), &stripped["frames"][5]["function"]),
            (addresses(&named), &json!("main")),
            "{compiler}"
        );
    }
}

#[test]
fn debugging_information_may_be_in_a_file_of_its_own() {
    let folder = build("values.c", "gcc -g");
    let split = "objcopy --only-keep-debug guest notes && objcopy --strip-all --add-gnu-debuglink=notes guest";
    let printed =
        shell(&folder, &format!("{split} && mini64 debug -e 'b records' -e c -e 'p per_thread' -e map ./guest"))
            .succeeded();
    assert_in_order(
        &printed,
        &[
            "per_thread = 7",
            "libc.so.6",
            "block of 16 bytes  from calloc in main at values.c",
            "volatile long int sink = 0",
        ],
    );
}

#[test]
fn hand_written_assembly_language_has_frames_too() {
    for assembler in ["as", "as -g"] {
        let folder = build("labels.s", assembler);
        let picture = shell(&folder, "mini64 stack --at done guest").succeeded();
        assert_in_order(
            &picture,
            &["#3 _start", "#2 fact", "#1 fact", "saved rbx       3", "#0 fact", "saved rbx       2"],
        );
        assert_in_order(
            &shell(&folder, "mini64 map guest").succeeded(),
            &["count = 0x5", "msg = ", "fact()", "_start()"],
        );
        shell(&folder, "mini64 run guest").failed(139, "there is 0x6, left by `push %rdi` in bad");
    }
}
