//! The breakpoints, watchpoints and catchpoints that gdb has set. None of them changes the guest's memory.

use std::collections::BTreeSet;

use gdbstub::stub::MultiThreadStopReason;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::breakpoints::{self, Breakpoints, HwBreakpoint, HwWatchpoint, SwBreakpoint, WatchKind};
use gdbstub::target::ext::catch_syscalls::{CatchSyscallPosition, CatchSyscalls, SyscallNumbers};
use mini64_cpu::{Access, Watch};
use mini64_kernel::{Event, Traps};

use super::process::thread_id;
use super::{Server, supports};
use crate::ranges::span;

#[derive(Default)]
pub struct Set {
    software: BTreeSet<u64>,
    hardware: BTreeSet<u64>,
    watches: Vec<Watch>,
    /// The system calls to stop at. An empty set means all.
    calls: Option<BTreeSet<u64>>,
}

impl Set {
    pub fn traps(&self) -> Traps {
        Traps {
            breakpoints: &self.software | &self.hardware,
            watches: self.watches.clone(),
            system_calls: self.calls.is_some(),
        }
    }

    /// What to tell gdb of an event in a thread that is at `rip`, if gdb has asked for it.
    pub fn reason(&self, thread: i32, rip: u64, event: Event) -> Option<MultiThreadStopReason<u64>> {
        let tid = thread_id(thread);
        let call = |number, position| {
            let is_caught = self.calls.as_ref().is_some_and(|calls| calls.is_empty() || calls.contains(&number));
            is_caught.then_some(MultiThreadStopReason::CatchSyscall { tid: Some(tid), number, position })
        };
        match event {
            Event::Breakpoint if self.software.contains(&rip) => Some(MultiThreadStopReason::SwBreak(tid)),
            Event::Breakpoint => self.hardware.contains(&rip).then_some(MultiThreadStopReason::HwBreak(tid)),
            Event::Touch(touch) => {
                let kind = if touch.access == Access::Write { WatchKind::Write } else { WatchKind::Read };
                Some(MultiThreadStopReason::Watch { tid, kind, addr: touch.address })
            }
            Event::CallEntered(number) => call(number, CatchSyscallPosition::Entry),
            Event::CallReturned(number) => call(number, CatchSyscallPosition::Return),
        }
    }
}

impl Breakpoints for Server<'_> {
    supports! {
        support_sw_breakpoint: breakpoints::SwBreakpointOps,
        support_hw_breakpoint: breakpoints::HwBreakpointOps,
        support_hw_watchpoint: breakpoints::HwWatchpointOps,
    }
}

impl SwBreakpoint for Server<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.traps.software.insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(self.traps.software.remove(&address))
    }
}

impl HwBreakpoint for Server<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.traps.hardware.insert(address);
        Ok(true)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(self.traps.hardware.remove(&address))
    }
}

fn watch(address: u64, size: u64, kind: WatchKind) -> Watch {
    Watch { range: span(address, size), reads: kind != WatchKind::Write, writes: kind != WatchKind::Read }
}

impl HwWatchpoint for Server<'_> {
    fn add_hw_watchpoint(&mut self, address: u64, size: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        self.traps.watches.push(watch(address, size, kind));
        Ok(true)
    }

    fn remove_hw_watchpoint(&mut self, address: u64, size: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        let index = self.traps.watches.iter().position(|set| *set == watch(address, size, kind));
        Ok(index.map(|index| self.traps.watches.remove(index)).is_some())
    }
}

impl CatchSyscalls for Server<'_> {
    fn enable_catch_syscalls(&mut self, filter: Option<SyscallNumbers<u64>>) -> TargetResult<(), Self> {
        self.traps.calls = Some(filter.into_iter().flatten().collect());
        Ok(())
    }

    fn disable_catch_syscalls(&mut self) -> TargetResult<(), Self> {
        self.traps.calls = None;
        Ok(())
    }
}
