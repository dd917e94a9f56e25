//! Measures what a run costs on a fixed model of a computer, so that the figures are equal on every host.

mod cache;
mod compare;
mod counts;
mod coverage;
mod data;
mod export;
mod files;
mod functions;
mod hardware;
mod model;
mod predictor;
mod profile;
mod relay;
mod tree;

use mini64_kernel::{Ending, Event, Machine, Stop, Traps, system_call_name};

pub use compare::{Difference, differences};
pub use counts::{Counter, Counts};
pub use profile::{Part, Profile, Section};

use crate::program::mapped_code;
use crate::{Error, Program};
use relay::{Relay, Step};

/// Counts the changes to the model. Figures are comparable only within one version.
pub const MODEL_VERSION: u32 = 1;

/// How many instructions run between two reports of progress.
const SLICE: u64 = 1 << 26;

/// Runs a new machine to its end, or for `limit` instructions. `progress` hears how many have run, now and then.
pub fn measure(
    machine: &mut Machine,
    program: Program,
    limit: u64,
    mut progress: impl FnMut(u64),
) -> Result<(Profile, Ending), Error> {
    let mut relay = Relay::start(program, machine.followed_pid())
        .map_err(|error| Error::Limit(format!("cannot start a thread: {error}")))?;
    let mut code = Vec::new();
    let mut follow_code = |relay: &mut Relay, machine: &mut Machine| {
        if std::mem::replace(&mut code, mapped_code(machine)) != code {
            relay.flush();
            relay.program.refresh(machine);
            relay.find_tables();
        }
    };
    follow_code(&mut relay, machine);
    machine.set_traps(&Traps { system_calls: true, ..Traps::default() });
    let ending = loop {
        let budget = (limit - machine.instructions()).min(SLICE);
        match (machine.run(budget, Some(&mut relay)), machine.take_event()) {
            (Stop::CannotReplay(error), _) => return Err(error.into()),
            (Stop::Ended(ending), _) => break ending,
            (_, Some((_, Event::CallEntered(_)))) => relay.add(Step::CalledSystem),
            (_, Some((_, Event::CallReturned(number)))) => {
                let name = system_call_name(number).unwrap_or_default();
                if ["munmap", "mremap", "brk", "execve", "execveat"].contains(&name) {
                    relay.forget_unmapped(machine.followed_memory());
                }
                if ["mmap", "munmap", "mprotect", "execve", "execveat"].contains(&name) {
                    follow_code(&mut relay, machine);
                }
            }
            _ if machine.instructions() == limit => break machine.halt(),
            _ => {}
        }
        progress(machine.instructions());
    };
    let (program, functions, model) = relay.finish();
    Ok((Profile::new(&program, functions.all, model, machine.system_calls()), ending))
}
