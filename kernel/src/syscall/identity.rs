//! Calls about the process itself and the computer that it runs on.

use std::ops::RangeInclusive;

use mini64_cpu::{Access, Register};
use mini64_loader::STACK_TOP;

use super::signals::optional_signal;
use super::{require, zero};
use crate::clock::SECOND;
use crate::file::CHUNK;
use crate::kernel::Kernel;
use crate::process::{HOST_NAME, KERNEL_RELEASE, Limit, Process, RLIMIT_STACK, Settings, TOTAL_MEMORY, Thread};
use crate::table::Id;
use crate::wait::Outcome;
use crate::{Errno, Signal};

/// The priorities of a scheduling policy. Only the two real-time ones have a choice.
pub(super) fn priorities(policy: i32) -> Outcome<RangeInclusive<u64>> {
    match policy {
        1 | 2 => Ok(1..=99),
        0 | 3 | 5 | 6 => Ok(0..=0),
        _ => Err(Errno::EINVAL.into()),
    }
}

/// `text` in a field of `size` bytes.
fn padded(text: &[u8], size: usize) -> impl Iterator<Item = u8> {
    text.iter().copied().chain(std::iter::repeat(0)).take(size)
}

impl Kernel {
    /// The guest has one user id and one group id, and may only set them to what they are. -1 leaves one alone.
    pub(super) fn keep_ids(&self, ids: &[i32]) -> Result<(), Errno> {
        require(ids.iter().all(|&id| id == -1 || id == self.user as i32), Errno::EPERM)
    }

    /// An ordinary user has no capabilities. The header's version says how many words of zeros that is.
    pub(super) fn get_capabilities(&mut self, header: u64, out: u64) -> Outcome {
        const LATEST_VERSION: u32 = 0x2008_0522;
        let size = match u32::from_le_bytes(self.load_bytes(header)?) {
            0x1998_0330 => 12,
            0x2007_1026 | LATEST_VERSION => 24,
            _ => {
                self.store_bytes(header, &LATEST_VERSION.to_le_bytes())?;
                return zero(require(out == 0, Errno::EINVAL));
            }
        };
        if out == 0 { Ok(0) } else { zero(self.store_bytes(out, &[0; 24][..size])) }
    }

    pub(super) fn get_ids(&mut self, outs: [u64; 3]) -> Outcome {
        zero(outs.into_iter().try_for_each(|out| self.store_bytes(out, &self.user.to_le_bytes())))
    }

    pub(super) fn uname(&mut self, out: u64) -> Outcome {
        let fields = ["Linux", HOST_NAME, KERNEL_RELEASE, "#1 mini64", "x86_64", "(none)"];
        zero(self.store_bytes(out, &fields.iter().flat_map(|field| padded(field.as_bytes(), 65)).collect::<Vec<_>>()))
    }

    pub(super) fn sysinfo(&mut self, out: u64) -> Outcome {
        let (uptime, processes, unit) = (self.clock.now() / SECOND, self.processes.values().count() as u64, 1);
        zero(self.store_words(out, &[uptime, 0, 0, 0, TOTAL_MEMORY, TOTAL_MEMORY, 0, 0, 0, 0, processes, 0, 0, unit]))
    }

    pub(super) fn resource_limit(&mut self, pid: i32, resource: i32, new: u64, old: u64) -> Outcome {
        let process = self.process_or_own(pid)?;
        let resource = resource as usize;
        let previous = *self.processes[process].limits.get(resource).ok_or(Errno::EINVAL)?;
        if let Some([soft, hard]) = self.load_optional(new)? {
            require(soft <= hard, Errno::EINVAL)?;
            require(hard <= previous.hard, Errno::EPERM)?;
            self.processes[process].limits[resource] = Limit { soft, hard };
            if resource == RLIMIT_STACK && process == self.thread().process {
                self.grow_stack(soft)?;
            }
        }
        zero(self.store_optional(old, &[previous.soft, previous.hard]))
    }

    /// The processes that `getpriority` and `setpriority` are about: one, a group, or all of a user's.
    fn chosen_processes(&self, which: i32, who: i32) -> Outcome<Vec<Id<Process>>> {
        let group = if who == 0 { self.process().group } else { who };
        let chosen = match which {
            0 => vec![self.process_or_own(who)?],
            1 => self.processes.ids_where(|process| process.group == group),
            2 => self.processes.ids_where(|_| who == 0 || who == self.user as i32),
            _ => return Err(Errno::EINVAL.into()),
        };
        require(!chosen.is_empty(), Errno::ESRCH)?;
        Ok(chosen)
    }

    /// A negative result would be an error, so the kernel counts niceness down from 20.
    pub(super) fn get_priority(&mut self, which: i32, who: i32) -> Outcome {
        let chosen = self.chosen_processes(which, who)?;
        Ok(chosen.into_iter().map(|id| 20 - self.processes[id].settings.niceness).max().unwrap_or(0) as u64)
    }

    /// An ordinary user can only become nicer.
    pub(super) fn set_niceness(&mut self, which: i32, who: i32, niceness: i32) -> Outcome {
        for id in self.chosen_processes(which, who)? {
            let settings = &mut self.processes[id].settings;
            require(niceness >= settings.niceness, Errno::EACCES)?;
            settings.niceness = niceness.min(19);
        }
        Ok(0)
    }

    /// An ordinary user may not choose a real-time policy. Without a `policy`, the present one stays.
    pub(super) fn set_policy(&mut self, pid: i32, policy: Option<i32>, parameters: u64) -> Outcome {
        let id = self.process_or_own(pid)?;
        let policy = policy.unwrap_or(self.processes[id].settings.policy);
        let priority = self.load_int(parameters)? as u64;
        require(priorities(policy)?.contains(&priority), Errno::EINVAL)?;
        require(priority == 0, Errno::EPERM)?;
        self.processes[id].settings.policy = policy;
        Ok(0)
    }

    /// Returns the old one. The only change that mini64 can honour is to turn off random addresses.
    pub(super) fn set_personality(&mut self, persona: u32) -> Outcome {
        const QUERY: u32 = u32::MAX;
        const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;
        let current = &mut self.process_mut().settings.personality;
        match persona {
            QUERY => Ok((*current).into()),
            0 | ADDR_NO_RANDOMIZE => Ok(std::mem::replace(current, persona).into()),
            _ => Err(Errno::EINVAL.into()),
        }
    }

    /// There is one processor. Returns the size of the set.
    pub(super) fn get_affinity(&mut self, pid: i32, size: u64, out: u64) -> Outcome {
        self.process_or_own(pid)?;
        require(size >= 8 && size.is_multiple_of(8), Errno::EINVAL)?;
        Ok(self.store_words(out, &[1]).and(Ok(8))?)
    }

    pub(super) fn set_affinity(&mut self, pid: i32, set: u64) -> Outcome {
        self.process_or_own(pid)?;
        let [first] = self.load_bytes(set)?;
        zero(require(first & 1 != 0, Errno::EINVAL))
    }

    pub(super) fn get_cpu(&mut self, outs: [u64; 2]) -> Outcome {
        zero(outs.into_iter().filter(|&out| out != 0).try_for_each(|out| self.store_bytes(out, &[0; 4])))
    }

    pub(super) fn prctl(&mut self, option: i32, argument: u64) -> Outcome {
        const SET_ORPHAN_SIGNAL: i32 = 1;
        const GET_ORPHAN_SIGNAL: i32 = 2;
        const GET_DUMPABLE: i32 = 3;
        const SET_DUMPABLE: i32 = 4;
        const SET_NAME: i32 = 15;
        const GET_NAME: i32 = 16;
        const SET_TIMER_SLACK: i32 = 29;
        const GET_TIMER_SLACK: i32 = 30;
        const SET_SUBREAPER: i32 = 36;
        const GET_SUBREAPER: i32 = 37;
        const SET_NO_NEW_PRIVILEGES: i32 = 38;
        const GET_NO_NEW_PRIVILEGES: i32 = 39;
        let settings = &mut self.process_mut().settings;
        match option {
            SET_ORPHAN_SIGNAL => self.process_mut().orphan_signal = optional_signal(argument as i32)?,
            GET_ORPHAN_SIGNAL => {
                let number = self.process().orphan_signal.map_or(0, Signal::number);
                self.store_bytes(argument, &[number, 0, 0, 0])?;
            }
            SET_SUBREAPER => self.process_mut().adopts_orphans = argument != 0,
            GET_SUBREAPER => self.store_bytes(argument, &[self.process().adopts_orphans.into(), 0, 0, 0])?,
            GET_DUMPABLE => return Ok(settings.is_dumpable.into()),
            SET_DUMPABLE if argument <= 1 => settings.is_dumpable = argument == 1,
            GET_TIMER_SLACK => return Ok(settings.timer_slack),
            SET_TIMER_SLACK if argument == 0 => settings.timer_slack = Settings::DEFAULT.timer_slack,
            SET_TIMER_SLACK => settings.timer_slack = argument,
            GET_NO_NEW_PRIVILEGES => return Ok(settings.has_no_new_privileges.into()),
            SET_NO_NEW_PRIVILEGES if argument == 1 => settings.has_no_new_privileges = true,
            SET_NAME => self.thread_mut().name = self.load_string(argument, Thread::MAX_NAME_LENGTH)?,
            GET_NAME => {
                let name: Vec<u8> = padded(&self.thread().name, Thread::MAX_NAME_LENGTH + 1).collect();
                self.store_bytes(argument, &name)?;
            }
            _ => return Err(Errno::EINVAL.into()),
        }
        Ok(0)
    }

    /// Sets or gets a segment's base. `fs` is the thread pointer, through which code finds thread-local variables.
    pub(super) fn arch_prctl(&mut self, code: u32, address: u64) -> Outcome {
        let (register, sets) = match code {
            0x1001 => (Register::GsBase, true),
            0x1002 => (Register::FsBase, true),
            0x1003 => (Register::FsBase, false),
            0x1004 => (Register::GsBase, false),
            _ => return Err(Errno::EINVAL.into()),
        };
        if !sets {
            return zero(self.store_words(address, &[self.thread().registers[register]]));
        }
        require(address < STACK_TOP, Errno::EPERM)?;
        self.registers_mut()[register] = address;
        Ok(0)
    }

    pub(super) fn get_random(&mut self, buffer: u64, size: u64, flags: u32) -> Outcome {
        const NONBLOCK: u32 = 1;
        require(flags < 6, Errno::EINVAL)?;
        // This is how glibc's `malloc` asks at each start. Any other request may be for a key or an id.
        let is_seed = flags == NONBLOCK && size == 8;
        let count = self.accessible(buffer, size.min(i32::MAX as u64), Access::Write);
        require(count > 0 || size == 0, Errno::EFAULT)?;
        for done in (0..count).step_by(CHUNK) {
            let mut bytes = vec![0; CHUNK.min((count - done) as usize)];
            if is_seed {
                self.random.fill_seed(&mut self.host, &mut bytes)?
            } else {
                self.random.fill_secret(&mut self.host, &mut bytes)?
            }
            self.store_bytes(buffer + done, &bytes)?;
        }
        Ok(count)
    }
}
