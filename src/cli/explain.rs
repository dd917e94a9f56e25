//! Tells the user how a guest ended and, if it failed, what mini64 had to do with that.

use mini64::kernel::{Crash, Ending, Machine, Mount, Refusal, Signal};

use super::say;

pub fn ending(machine: &Machine, name: &str, ending: &Ending) {
    let (clues, rip) = (machine.clues(), machine.registers().rip);
    let has_failed = match ending {
        Ending::Exited(status) => *status != 0,
        // Like a shell, say nothing of Ctrl-C or of a reader that had read enough.
        Ending::Killed(Signal::SIGINT | Signal::SIGPIPE, None) => false,
        Ending::Killed(signal, None) => {
            say(format_args!("{name}: {signal} ({signal:?})"));
            true
        }
        Ending::Killed(signal, Some(Crash { rip, cause })) => {
            say(format_args!("{name}: {signal} ({signal:?}) at {rip:#x}: {cause}"));
            true
        }
        Ending::Deadlocked(call) => {
            say(format_args!("{name}: stopped at {rip:#x}: it waits in {call}, and nothing can ever wake it"));
            true
        }
        Ending::Halted => {
            say(format_args!(
                "{name}: stopped at {rip:#x}: it reached the limit of {} instructions",
                machine.instructions()
            ));
            false
        }
    };
    if has_failed {
        machine.refusals().iter().for_each(refusal);
        if !clues.missing_calls.is_empty() {
            let names = Vec::from_iter(clues.missing_calls.iter().map(String::as_str)).join(", ");
            say(format_args!("note: the program made system calls that mini64 does not have: {names}"));
        }
        if clues.memory_limit_reached {
            say("note: the program was refused memory beyond the limit that --max-memory sets");
        }
    }
    for (path, error) in &clues.lost_writes {
        say(format_args!("could not save what the program stored in its mapping of {path}: {error}"));
    }
    if let Some(folder) = &clues.kept_folder {
        say(format_args!("the files that the program left in /tmp are in {folder}"));
    }
}

fn refusal(Refusal { path, writing, cure }: &Refusal) {
    let problem = if *writing { "may not write to" } else { "cannot see" };
    say(format_args!(
        "note: the program {problem} {path}; to allow that, add --mount {}",
        shell_word(&mount_option(cure))
    ));
}

fn mount_option(Mount { host, guest, writable }: &Mount) -> String {
    let place = if host == guest { String::new() } else { format!(":{guest}") };
    format!("{host}{place}{}", if *writable { "" } else { ":ro" })
}

/// The guest chose part of the text, and the user may paste it into a shell.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "/:._-+,@".contains(character));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
