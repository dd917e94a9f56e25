//! Prints or saves what a link was asked to report.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::arguments::Arguments;
use super::{complain, output, print};
use crate::error::Error;
use crate::report::{Extraction, Report};

/// Empties `report`, so that nothing is said twice.
pub fn give(arguments: &Arguments, report: &mut Report) -> Result<(), Error> {
    let Report { warnings, explanation, map, extractions, lines } = std::mem::take(report);
    let story = explanation.iter().map(ToString::to_string);
    print(&lines.into_iter().map(|line| line + "\n").chain(story).collect::<String>());
    warnings.iter().filter(|_| !arguments.hides_warnings).for_each(|warning| complain("warning", warning));
    if let Some((path, map)) = arguments.map_file.as_ref().zip(map) {
        let heading = "Archive member included to satisfy reference by file (symbol)\n\n";
        let members = listing(extractions.as_deref().unwrap_or_default(), |member, file, symbol| {
            format!("{member}\n{:30}{file} ({symbol})\n", "")
        });
        save(path, format!("{heading}{members}\n{map}"))?;
    }
    if let Some((path, extractions)) = arguments.why_extract_file.as_ref().zip(extractions) {
        let rows = listing(&extractions, |member, file, symbol| format!("{file}\t{member}\t{symbol}\n"));
        save(path, format!("reference\textracted\tsymbol\n{rows}"))?;
    }
    Ok(())
}

fn listing(extractions: &[Extraction], line: impl Fn(&str, &str, &str) -> String) -> String {
    let line = |Extraction { member, cause }: &Extraction| match cause {
        Some(cause) => line(member, &cause.file, &cause.symbol),
        None => line(member, "--whole-archive", ""),
    };
    extractions.iter().map(line).collect()
}

/// `-` stands for stdout.
fn save(path: &Path, text: String) -> Result<(), Error> {
    if path == "-" {
        print(&text);
        return Ok(());
    }
    output::save(path, text.as_bytes())
}

/// `--dependency-file`: a rule for make that says which files the output was made from.
pub fn list_dependencies(arguments: &Arguments, inputs: &[PathBuf]) -> Result<(), Error> {
    let Some(path) = &arguments.dependency_file else { return Ok(()) };
    let escaped = |path: &PathBuf| -> Vec<u8> {
        let escape = |&byte: &u8| match byte {
            b' ' | b'#' => vec![b'\\', byte],
            b'$' => vec![byte; 2],
            _ => vec![byte],
        };
        path.as_os_str().as_bytes().iter().flat_map(escape).collect()
    };
    let mut rules = [escaped(&arguments.output), b":".into()].concat();
    inputs.iter().for_each(|input| rules.extend([b" \\\n  ".into(), escaped(input)].concat()));
    // An input that has since been deleted must not stop make.
    inputs.iter().for_each(|input| rules.extend([b"\n\n".into(), escaped(input), b":".into()].concat()));
    rules.push(b'\n');
    output::save(path, &rules)
}
