//! Tells the user how a guest ended and, if it failed, what mini64 had to do with that.

use mini64::kernel::{Crash, Ending, Machine, Mount, Printable, Refusal, Signal};

use super::{print_line, say};

/// How to come by the x86-64 programs and libraries that this host lacks.
pub const ROOT_ADVICE: &str = if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
    "install the package that has it, or give --root the folder of an x86-64 system that does"
} else if cfg!(target_os = "linux") {
    "give --root the folder of an x86-64 system that has it, such as one made by \
     `debootstrap --foreign --arch=amd64 stable DIR`; Debian's libc6-amd64-cross package is enough for the C library"
} else {
    "give --root the folder of an x86-64 system that has it, such as one unpacked by \
     `docker export $(docker create --platform linux/amd64 debian) | tar -xC DIR`"
};

/// A deadlock of more threads than this is shown in part.
const WAITERS_SHOWN: usize = 32;

pub fn ending(machine: &Machine, name: &str, ending: &Ending) {
    aftermath(machine, name, ending, headline(machine, name, ending));
}

/// Says how the guest ended, unless that is plain. Returns whether it failed.
pub fn headline(machine: &Machine, name: &str, ending: &Ending) -> bool {
    let (clues, rip) = (machine.clues(), machine.registers().rip);
    match ending {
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
        Ending::Deadlocked(_) => {
            deadlock(name, &clues.waiters);
            true
        }
        Ending::Halted => {
            say(format_args!(
                "{name}: stopped at {rip:#x}: it reached the limit of {} instructions",
                machine.instructions()
            ));
            false
        }
    }
}

/// What the run has left behind and, if it `has_failed`, what it was refused.
pub fn aftermath(machine: &Machine, name: &str, ending: &Ending, has_failed: bool) {
    let clues = machine.clues();
    if has_failed {
        machine.refusals().iter().for_each(refusal);
        if !clues.missing_calls.is_empty() {
            let names = Vec::from_iter(clues.missing_calls.iter().map(String::as_str)).join(", ");
            say(format_args!("note: the program made system calls that mini64 does not have: {names}"));
        }
        if let (Some(library), Ending::Exited(1 | 126 | 127)) = (&clues.missing_library, ending) {
            say(format_args!("note: the program did not find {}; {ROOT_ADVICE}", Printable(library)));
        }
        if clues.network_refused {
            say("note: the program tried to reach another computer; to allow that, add --net");
        }
        if clues.thread_limit_reached {
            say("note: the program was refused a thread or process, because it had as many as its limit allows");
        }
        if clues.memory_limit_reached {
            say("note: the program was refused memory beyond the limit that --max-memory sets");
        }
    }
    if !clues.left_running.is_empty() {
        say(format_args!("{name} left processes running, which end with it: {}", clues.left_running.join(", ")));
    }
    if let Some(folder) = &clues.kept_folder {
        say(format_args!("the files that the program left in /tmp are in {folder}"));
    }
}

fn deadlock(name: &str, waiters: &[String]) {
    if let [only] = waiters {
        return say(format_args!("{name}: deadlock: {only}, and nothing can ever wake it"));
    }
    say(format_args!("{name}: deadlock: all {} threads are blocked for good", waiters.len()));
    waiters.iter().take(WAITERS_SHOWN).for_each(|waiter| print_line(format_args!("  {waiter}")));
    if waiters.len() > WAITERS_SHOWN {
        print_line(format_args!("  and {} more", waiters.len() - WAITERS_SHOWN));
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
