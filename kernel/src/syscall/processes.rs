//! Calls that start, replace, synchronise and wait for threads and processes.

use mini64_cpu::PAGE_SIZE;

use super::attributes::Subject;
use super::signals::optional_signal;
use super::time::{CLOCK_MONOTONIC, CLOCK_REALTIME, Unit, usage};
use super::{require, zero};
use crate::errno::Result;
use crate::file::FileKind;
use crate::futex::ANY_BITS;
use crate::kernel::Kernel;
use crate::process::{Birth, Change, Process, RLIMIT_STACK, clone_flags};
use crate::signal::Info;
use crate::table::Id;
use crate::wait::{Channel, Outcome, Wait};
use crate::{Errno, Signal};

const WNOHANG: u32 = 1;
const WSTOPPED: u32 = 2;
const WEXITED: u32 = 4;
const WCONTINUED: u32 = 8;
const WNOWAIT: u32 = 0x100_0000;
const WNOTHREAD: u32 = 0x2000_0000;
const WALL: u32 = 0x4000_0000;
const WCLONE: u32 = 0x8000_0000;
const WHICH_CHILDREN: u32 = WNOTHREAD | WALL | WCLONE;

/// The size of the head of a robust list.
const ROBUST_HEAD_SIZE: u64 = 24;

/// Which children a wait is for.
#[derive(Clone, Copy)]
enum Children {
    All,
    Process(i32),
    Group(i32),
}

/// What a wait found.
struct Report {
    change: Change,
    info: Info,
    pid: i32,
    time: u64,
}

impl Kernel {
    pub(super) fn fork(&mut self, flags: u64) -> Outcome {
        self.create_child(Birth { flags, exit_signal: Some(Signal::SIGCHLD), ..Birth::default() })
    }

    pub(super) fn clone_with(&mut self, flags: u32, stack: u64, [parent, child, thread_pointer]: [u64; 3]) -> Outcome {
        self.create_child(Birth {
            flags: (flags & !0xff).into(),
            exit_signal: optional_signal(flags as i32 & 0xff)?,
            stack,
            thread_pointer,
            id_for_parent: parent,
            id_for_child: child,
            descriptor_for_parent: parent,
        })
    }

    pub(super) fn clone3(&mut self, arguments: u64, size: u64) -> Outcome {
        // The child of a `vfork` may have changed the arguments, which a second try does not need.
        if self.thread().call.progress != 0 {
            return self.create_child(Birth::default());
        }
        require(size >= 64, Errno::EINVAL)?;
        let [flags, descriptor_for_parent, id_for_child, id_for_parent, signal, stack, stack_size, thread_pointer] =
            self.load_words(arguments)?;
        // The later fields choose the child's id and its control group, which takes privileges.
        let later_fields = self.load_vector(arguments.wrapping_add(64), (size.min(PAGE_SIZE) - 64) as usize)?;
        require(later_fields.iter().all(|&byte| byte == 0), Errno::EPERM)?;
        require((stack == 0) == (stack_size == 0) && flags < 2 * clone_flags::CLEAR_SIGHAND, Errno::EINVAL)?;
        self.create_child(Birth {
            flags,
            exit_signal: optional_signal(signal as i32)?,
            stack: stack.wrapping_add(stack_size),
            thread_pointer,
            id_for_parent,
            id_for_child,
            descriptor_for_parent,
        })
    }

    pub(super) fn execve(&mut self, (at, path): (i32, u64), arguments: u64, environment: u64, flags: u32) -> Outcome {
        let (entry, mut name) = (self.locate(Subject::Named(at, path, flags))?, self.load_path(path)?);
        require(!entry.is_link(), Errno::ELOOP)?;
        // A script's interpreter must be able to find it again.
        if at >= 0 && !name.starts_with(b"/") {
            let separator = if name.is_empty() { "" } else { "/" };
            name = [format!("/dev/fd/{at}{separator}").as_bytes(), &name].concat();
        }
        let (arguments, environment) = (self.load_strings(arguments)?, self.load_strings(environment)?);
        self.replace_program(entry, &name, arguments, environment)?;
        self.grow_stack(self.process().limits[RLIMIT_STACK].soft)?;
        Ok(0)
    }

    pub(super) fn wait4(&mut self, pid: i32, status: u64, options: u32, usage_out: u64) -> Outcome {
        require(options & !(WNOHANG | WSTOPPED | WCONTINUED | WHICH_CHILDREN) == 0, Errno::EINVAL)?;
        let children = match pid {
            1.. => Children::Process(pid),
            0 => Children::Group(self.process().group),
            -1 => Children::All,
            _ => Children::Group(pid.wrapping_neg()),
        };
        let Some(report) = self.await_child(children, options | WEXITED)? else { return Ok(0) };
        let bytes = match report.change {
            Change::Exited(status) => [0, status, 0, 0],
            Change::Killed(signal) => [signal.number(), 0, 0, 0],
            Change::Stopped(signal) => [0x7f, signal.number(), 0, 0],
            Change::Continued => [0xff, 0xff, 0, 0],
        };
        if status != 0 {
            self.store_bytes(status, &bytes)?;
        }
        self.store_optional(usage_out, &usage(report.time, 0))?;
        Ok(report.pid as u64)
    }

    pub(super) fn waitid(&mut self, kind: i32, id: i32, out: u64, options: u32, usage_out: u64) -> Outcome {
        const CHANGES: u32 = WSTOPPED | WEXITED | WCONTINUED;
        require(
            options & CHANGES != 0 && options & !(CHANGES | WNOHANG | WNOWAIT | WHICH_CHILDREN) == 0,
            Errno::EINVAL,
        )?;
        let children = match (kind, id) {
            (0, _) => Children::All,
            (1, 1..) => Children::Process(id),
            (2, 0) => Children::Group(self.process().group),
            (2, 1..) => Children::Group(id),
            (3, 0..) => Children::Process(self.process_behind(id)?),
            _ => return Err(Errno::EINVAL.into()),
        };
        let report = self.await_child(children, options)?;
        self.store_optional(usage_out, &usage(report.as_ref().map_or(0, |report| report.time), 0))?;
        zero(self.store_optional(out, &report.map_or([0; 16], |report| report.info.words())[..4]))
    }

    /// The id of the process that a descriptor from `pidfd_open` names.
    pub(super) fn process_behind(&mut self, fd: i32) -> Result<i32> {
        let file = self.file(fd)?;
        if let FileKind::Process(pid) = self.files[file].kind { Ok(pid) } else { Err(Errno::EBADF) }
    }

    fn await_child(&mut self, children: Children, options: u32) -> Outcome<Option<Report>> {
        let parent = self.process().pid;
        let is_meant = |child: &Process| {
            let is_ordinary = child.exit_signal == Some(Signal::SIGCHLD);
            let is_named = match children {
                Children::All => true,
                Children::Process(pid) => child.pid == pid,
                Children::Group(group) => child.group == group,
            };
            child.parent == parent && is_named && (options & WALL != 0 || is_ordinary == (options & WCLONE == 0))
        };
        let is_wanted = |change: &Change| match change {
            Change::Exited(_) | Change::Killed(_) => options & WEXITED != 0,
            Change::Stopped(_) => options & WSTOPPED != 0,
            Change::Continued => options & WCONTINUED != 0,
        };
        let meant = self.processes.ids_where(is_meant);
        require(!meant.is_empty(), Errno::ECHILD)?;
        let changed = meant.into_iter().filter_map(|id| Some((id, self.processes[id].unreported.filter(is_wanted)?)));
        match changed.min_by_key(|&(id, _)| self.processes[id].pid) {
            Some((child, change)) => Ok(Some(self.take_report(child, change, options & WNOWAIT == 0))),
            None if options & WNOHANG != 0 => Ok(None),
            None => Err(self.block(Wait::on(Channel::Children(parent)))),
        }
    }

    fn take_report(&mut self, id: Id<Process>, change: Change, consumes: bool) -> Report {
        let Process { pid, time, children_time, ending, .. } = self.processes[id];
        let report = Report { change, info: self.child_info(id, change), pid, time: time + children_time };
        if consumes {
            self.processes[id].unreported = None;
            if ending.is_some() {
                self.processes.remove(id);
                self.process_mut().children_time += report.time;
            }
        }
        report
    }

    pub(super) fn describe_process(&self, pid: i32, property: fn(&Process) -> i32) -> Outcome {
        Ok(property(&self.processes[self.process_or_own(pid)?]) as u64)
    }

    pub(super) fn set_robust_list(&mut self, head: u64, size: u64) -> Outcome {
        require(size == ROBUST_HEAD_SIZE, Errno::EINVAL)?;
        self.thread_mut().robust_list = head;
        Ok(0)
    }

    pub(super) fn get_robust_list(&mut self, tid: i32, head: u64, size: u64) -> Outcome {
        let thread = if tid == 0 { self.current } else { self.find_thread(tid)? };
        self.store_words(size, &[ROBUST_HEAD_SIZE])?;
        zero(self.store_words(head, &[self.threads[thread].robust_list]))
    }

    /// `timeout` is a second count for the operations that have no timeout.
    pub(super) fn futex(
        &mut self,
        word: u64,
        operation: i32,
        value: u32,
        timeout: u64,
        other: u64,
        extra: u32,
    ) -> Outcome {
        const WAIT: i32 = 0;
        const WAKE: i32 = 1;
        const REQUEUE: i32 = 3;
        const CMP_REQUEUE: i32 = 4;
        const WAKE_OP: i32 = 5;
        const LOCK_PI: i32 = 6;
        const UNLOCK_PI: i32 = 7;
        const TRYLOCK_PI: i32 = 8;
        const WAIT_BITSET: i32 = 9;
        const WAKE_BITSET: i32 = 10;
        const LOCK_PI2: i32 = 13;
        const PRIVATE: i32 = 0x80;
        const REALTIME: i32 = 0x100;
        require(word.is_multiple_of(4), Errno::EINVAL)?;
        let clock = if operation & REALTIME != 0 { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
        // Linux counts a waiter before it compares, so asking for none wakes one.
        let at_least_one = |count: u32| (count as i32).max(1) as usize;
        match operation & !(PRIVATE | REALTIME) {
            WAIT_BITSET | WAKE_BITSET if extra == 0 => Err(Errno::EINVAL.into()),
            WAIT => self.futex_wait(word, value, ANY_BITS, self.load_deadline(timeout, Unit::Nanoseconds)?),
            WAIT_BITSET => self.futex_wait(word, value, extra, self.load_moment(clock, timeout)?),
            WAKE => Ok(self.futex_wake(word, ANY_BITS, at_least_one(value))),
            WAKE_BITSET => Ok(self.futex_wake(word, extra, at_least_one(value))),
            kind @ (REQUEUE | CMP_REQUEUE) => {
                require((value | timeout as u32) as i32 >= 0 && other.is_multiple_of(4), Errno::EINVAL)?;
                require(kind == REQUEUE || self.load_futex(word)? == extra, Errno::EAGAIN)?;
                Ok(self.futex_wake(word, ANY_BITS, value as usize)
                    + self.futex_requeue(word, other, timeout as u32 as usize))
            }
            WAKE_OP => {
                let wakes_other = self.change_futex(other, extra)?;
                let woken = self.futex_wake(word, ANY_BITS, at_least_one(value));
                Ok(woken + if wakes_other { self.futex_wake(other, ANY_BITS, at_least_one(timeout as u32)) } else { 0 })
            }
            LOCK_PI => self.futex_lock(word, true, self.load_moment(CLOCK_REALTIME, timeout)?),
            LOCK_PI2 => self.futex_lock(word, true, self.load_moment(clock, timeout)?),
            TRYLOCK_PI => self.futex_lock(word, false, None),
            UNLOCK_PI => zero(self.futex_unlock(word)),
            _ => Err(Errno::ENOSYS.into()),
        }
    }

    /// `code` packs an operation, a comparison of the old value, and a signed 12-bit operand for each.
    fn change_futex(&mut self, address: u64, code: u32) -> Result<bool> {
        let (old, code) = (self.load_futex(address)? as i32, code as i32);
        let (operand, compared) = (code << 8 >> 20, code << 20 >> 20);
        let operand = if code < 0 { 1 << (operand & 31) } else { operand };
        let results = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
        let new = results.get((code >> 28 & 7) as usize).ok_or(Errno::ENOSYS)?;
        self.store_bytes(address, &new.to_le_bytes())?;
        let tests =
            [old == compared, old != compared, old < compared, old <= compared, old > compared, old >= compared];
        tests.get((code >> 24 & 15) as usize).copied().ok_or(Errno::ENOSYS)
    }
}
