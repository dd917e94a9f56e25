//! The commands that the manual and `--help` show.

use std::path::Path;

use crate::{REPOSITORY, assert_in_order, shell};

/// Makes the files that the pages take for granted.
const SETTING: &str = r#"set -e
    mini64 examples; mkdir -p linker tests/run; cp -R "$REPOSITORY/linker/runtime" linker; cp -R "$REPOSITORY/tests/run/corpus" tests/run
    cp programs/square/*.c .; cp programs/frames/frames.c hello.c; cp hello.c mine.c; echo 'fn main() {}' > hello.rs
    gcc -g -ffunction-sections -c hello.c -o main.o; gcc -static main.o -o program; cp program before; cp program after
    printf '#!/bin/sh\neval "$(echo "$1" | sed "s/=/=\\"/")\\""; $CC hello.c\n' > configure; chmod +x configure
    mkdir ours; ln -s "$(command -v mini64-ld)" ours/ld"#;

/// The contents of each of the manual's blocks that is marked as `language`.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(REPOSITORY);
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "programs/README.md"].map(|page| root.join(page)));
    let texts = pages
        .filter(|page| page.extension().is_some_and(|it| it == "md"))
        .map(|page| std::fs::read_to_string(page).unwrap());
    let blocks = texts.flat_map(|text| Vec::from_iter(text.split("```").skip(1).step_by(2).map(String::from)));
    blocks.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into())).collect()
}

/// `scripts/test` and the scripts that it calls see to the commands that build.
fn builds(line: &str) -> bool {
    ["cargo ", "scripts/", "web/", "perf "].iter().any(|start| line.starts_with(start))
}

#[test]
fn the_shell_commands_work() {
    let (original, blocks) = (tempfile::tempdir().unwrap(), blocks("sh"));
    shell(&original, SETTING).succeeded();
    assert!(blocks.len() > 10);
    for block in blocks {
        // A comment tells of a line that is meant to fail.
        let lines = block.lines().filter(|line| !builds(line));
        let script =
            Vec::from_iter(lines.map(|line| {
                if line.contains("# fails") { format!("if {line}\nthen exit 1; fi") } else { line.into() }
            }));
        let setting = format!(
            "cp -R '{}/.' .; HOME=$PWD; {}",
            original.path().display(),
            if block.contains("mkdir ours") { "rm -r ours" } else { "" }
        );
        let outcome = shell(tempfile::tempdir().unwrap(), &format!("set -e; {setting}\n{}", script.join("\n")));
        assert_eq!(outcome.status, 0, "{block}{outcome:#?}");
    }
}

/// Such a block has a command, and then its output, in which `...` stands for what is left out.
#[test]
fn the_excerpts_are_from_real_output() {
    let excerpts = Vec::from_iter(blocks("text").into_iter().filter(|block| block.starts_with("$ ")));
    assert!(excerpts.len() >= 2);
    for block in excerpts {
        let (command, shown) = block[2..].split_once('\n').unwrap();
        let output = shell(REPOSITORY, &format!("exec 2>&1; {command}")).stdout;
        assert_in_order(&output, &Vec::from_iter(shown.split("...").flat_map(str::lines)));
    }
}

#[test]
fn each_command_has_an_example_a_page_and_completions() {
    let folder = tempfile::tempdir().unwrap();
    let help = shell(&folder, "mini64 --help").succeeded();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands =
        Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help"));
    assert!(commands.len() >= 15 && help.contains("Examples:"), "{help}");
    let completions =
        shell(&folder, "mini64 man pages && mini64 completions bash | tee script && bash -n script").succeeded();
    assert!(completions.contains("--max-instructions"));
    for command in commands {
        assert!(shell(&folder, &format!("mini64 {command} --help")).succeeded().contains("Example"), "{command}");
        let page = std::fs::read_to_string(folder.path().join(format!("pages/mini64-{command}.1"))).unwrap();
        assert!(page.contains("Example") && completions.contains(command), "{command}");
    }
}

#[test]
fn a_perf_map_names_the_guest_s_functions() {
    let line = r#"sh -c 'echo $$ > pid; exec mini64 run --perf-map --engine jit "$REPOSITORY/programs/frames/frames.o"' > /dev/null
                  cat "/tmp/perf-$(cat pid).map" && rm "/tmp/perf-$(cat pid).map""#;
    let map = shell(tempfile::tempdir().unwrap(), line).succeeded();
    let is_entry = |line: &str| line.split(' ').take(2).all(|number| u64::from_str_radix(number, 16).is_ok());
    assert!(map.lines().all(is_entry) && map.contains(" func2\n") && map.contains(" main\n"), "{map}");
}
