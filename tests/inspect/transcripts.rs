//! Runs the commands in a page's `console` blocks, and holds their output to what the page shows.
//! With `MINI64_RECORD=1`, the page is rewritten instead.

use std::path::Path;

use crate::{REPOSITORY, shell};

fn check(page: &str) {
    let path = Path::new(REPOSITORY).join(page);
    let shown = std::fs::read_to_string(&path).unwrap();
    // What the commands write goes in a folder of their own.
    let folder = tempfile::tempdir().unwrap();
    shell(&folder, r#"cp -R "$REPOSITORY/programs" ."#).succeeded();
    let (mut actual, mut is_inside, mut commands) = (String::new(), false, 0);
    for line in shown.lines() {
        is_inside &= line != "```";
        let command = line.strip_prefix("$ ").filter(|_| is_inside);
        if !is_inside || command.is_some() {
            actual += &format!("{line}\n");
        }
        if let Some(command) = command {
            let output = shell(&folder, &format!("exec 2>&1; {command}")).stdout;
            actual.extend(output.lines().map(|line| format!("{}\n", line.trim_end())));
            commands += 1;
        }
        is_inside |= line == "```console";
    }
    assert!(commands > 0, "{page} shows no commands");
    if std::env::var_os("MINI64_RECORD").is_some() {
        return std::fs::write(path, actual).unwrap();
    }
    let difference = shown.lines().zip(actual.lines()).zip(1..).find(|((shown, actual), _)| shown != actual);
    assert!(shown == actual, "{page} is out of date at {difference:#?}; MINI64_RECORD=1 rewrites it");
}

#[test]
fn the_lectures_pictures() {
    check("tests/inspect/pictures.md");
}

#[test]
fn each_kind_of_crash_is_explained() {
    check("docs/crashes.md");
}

#[test]
fn the_tutorial() {
    check("docs/observing.md");
}

#[test]
fn the_page_on_benchmarking() {
    check("docs/benchmarking.md");
}
