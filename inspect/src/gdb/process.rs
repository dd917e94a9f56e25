//! The followed process: its threads, registers and memory, and starting it again.

use gdbstub::common::{Pid, Tid};
use gdbstub::target::ext::base::multithread::{self, MultiThreadBase};
use gdbstub::target::ext::extended_mode::{self, Args, AttachKind, CurrentActivePid, ExtendedMode, ShouldTerminate};
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd, outputln};
use gdbstub::target::ext::thread_extra_info::{self, ThreadExtraInfo};
use gdbstub::target::ext::{auxv::Auxv, exec_file::ExecFile};
use gdbstub::target::{TargetError, TargetResult};
use mini64_cpu::Register;

use super::registers::Packed;
use super::{Server, excerpt, supports};
use crate::history::Edit;
use crate::ranges::span;
use crate::{Error, Scene, code};

const EFAULT: u8 = 14;
const EROFS: u8 = 30;

pub fn thread_id(thread: i32) -> Tid {
    Tid::new(thread as usize).unwrap_or(Tid::MIN)
}

/// It follows `argv` and the environment on a new process's stack, and tells gdb where the program was loaded.
pub fn auxiliary_vector(scene: &Scene) -> Vec<u8> {
    let words = (scene.machine.registers()[Register::Rsp]..).step_by(8).map_while(|address| scene.word(address));
    let mut words =
        words.skip(1).skip_while(|&argument| argument != 0).skip(1).skip_while(|&variable| variable != 0).skip(1);
    let pairs = std::iter::from_fn(|| Some([words.next().filter(|&kind| kind != 0)?, words.next()?]));
    pairs.chain([[0, 0]]).flatten().flat_map(u64::to_le_bytes).collect()
}

impl Server<'_> {
    fn edit(&mut self, edit: Edit) -> TargetResult<(), Self> {
        self.session().history.edit(edit).map_err(|_| TargetError::Errno(EROFS))
    }

    fn registers(&self, thread: Tid) -> &mini64_cpu::Registers {
        Scene::new(self.machine(), &self.debugger.session.program).registers(thread.get() as i32)
    }
}

impl MultiThreadBase for Server<'_> {
    fn read_registers(&mut self, packed: &mut Packed, thread: Tid) -> TargetResult<(), Self> {
        *packed = Packed::of(self.registers(thread));
        Ok(())
    }

    fn write_registers(&mut self, packed: &Packed, thread: Tid) -> TargetResult<(), Self> {
        let mut registers = self.registers(thread).clone();
        match packed.store(&mut registers) {
            false => Err(TargetError::NonFatal),
            true if registers == *self.registers(thread) => Ok(()),
            true => self.edit(Edit::Registers(thread.get() as i32, registers.into())),
        }
    }

    fn read_addrs(&mut self, address: u64, buffer: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        let bytes = code::readable_bytes(self.machine().followed_memory(), span(address, buffer.len() as u64));
        if bytes.is_empty() { Err(TargetError::Errno(EFAULT)) } else { Ok(excerpt(&bytes, 0, bytes.len(), buffer)) }
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], _: Tid) -> TargetResult<(), Self> {
        if bytes.is_empty() { Ok(()) } else { self.edit(Edit::Memory(address, bytes.into())) }
    }

    fn list_active_threads(&mut self, report: &mut dyn FnMut(Tid)) -> Result<(), Error> {
        self.machine().threads().iter().for_each(|thread| report(thread_id(thread.id)));
        Ok(())
    }

    supports! {
        support_resume: multithread::MultiThreadResumeOps,
        support_thread_extra_info: thread_extra_info::ThreadExtraInfoOps,
    }
}

impl ThreadExtraInfo for Server<'_> {
    fn thread_extra_info(&self, id: Tid, buffer: &mut [u8]) -> Result<usize, Error> {
        let name = self.machine().threads().iter().find(|thread| thread_id(thread.id) == id).map(|thread| thread.name);
        Ok(excerpt(name.unwrap_or_default(), 0, usize::MAX, buffer))
    }
}

impl Auxv for Server<'_> {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        Ok(excerpt(&self.auxiliary_vector, offset, length, buffer))
    }
}

impl ExecFile for Server<'_> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(excerpt(self.machine().followed_program().as_bytes(), offset, length, buffer))
    }
}

impl ExtendedMode for Server<'_> {
    fn run(&mut self, _: Option<&[u8]>, arguments: Args) -> TargetResult<Pid, Self> {
        self.session().history.finish().map_err(TargetError::Fatal)?;
        *self.session() = (self.restart)(arguments.map(Vec::from).collect()).ok_or(TargetError::NonFatal)?;
        self.traps = Default::default();
        self.adopt();
        Ok(thread_id(self.machine().followed_pid()))
    }

    fn attach(&mut self, _: Pid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn query_if_attached(&mut self, _: Pid) -> TargetResult<AttachKind, Self> {
        Ok(AttachKind::Run)
    }

    fn kill(&mut self, _: Option<Pid>) -> TargetResult<ShouldTerminate, Self> {
        self.session().history.finish().map_err(TargetError::Fatal)?;
        Ok(ShouldTerminate::No)
    }

    fn restart(&mut self) -> Result<(), Error> {
        Err(Error::Usage("the R packet is not supported; vRun is".into()))
    }

    supports! { support_current_active_pid: extended_mode::CurrentActivePidOps }
}

impl CurrentActivePid for Server<'_> {
    fn current_active_pid(&mut self) -> Result<Pid, Error> {
        Ok(thread_id(self.machine().followed_pid()))
    }
}

impl MonitorCmd for Server<'_> {
    /// Only the commands that look are passed on, since gdb would not notice a journey.
    fn handle_monitor_cmd(&mut self, command: &[u8], mut console: ConsoleOutput) -> Result<(), Error> {
        let command = String::from_utf8_lossy(command);
        let answer = match command.split_whitespace().next() {
            Some("map" | "stack" | "who-wrote") => {
                self.debugger.follow_current_thread();
                self.debugger.execute(&command)
            }
            Some("when") => Ok(vec![crate::text::Line::plain(format_args!(
                "{} instructions have run",
                self.session().history.now()
            ))]),
            _ => Err(Error::Usage("the monitor commands are map, stack, when, and who-wrote VALUE".into())),
        };
        match answer {
            Ok(lines) => lines.iter().for_each(|line| outputln!(console, "{line}")),
            Err(error) => outputln!(console, "{}", crate::text::Line::plain(error)),
        }
        Ok(())
    }
}
