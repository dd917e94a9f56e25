//! A server for gdb's remote protocol, which lldb speaks too. It follows one process.

mod files;
mod link;
mod process;
mod registers;
mod running;
mod traps;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::rc::Rc;

use gdbstub::stub::GdbStub;
use gdbstub::target::Target;
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::{auxv, breakpoints, catch_syscalls, exec_file, extended_mode, host_io, monitor_cmd};
use mini64_kernel::host::Bytes;

use crate::debugger::Debugger;
use crate::{Error, Session, Syntax};
use link::{Incoming, Link};

/// gdb reads libraries through the connection, a packet at a time.
const PACKET_SIZE: usize = 1 << 17;

/// Starts the program again, with other arguments if there are any.
pub type Restart<'a> = &'a mut dyn FnMut(Vec<Vec<u8>>) -> Option<Session>;

struct Server<'a> {
    /// It holds the session, and answers `monitor` commands.
    debugger: Debugger,
    restart: Restart<'a>,
    incoming: Rc<Incoming>,
    auxiliary_vector: Vec<u8>,
    traps: traps::Set,
    plan: running::Plan,
    files: BTreeMap<u32, Bytes>,
}

/// Serves one gdb until it leaves, and returns the last session. The first must be at its start.
pub fn serve(
    session: Session,
    restart: Restart,
    incoming: impl Read + Send + 'static,
    outgoing: impl Write + 'static,
) -> Result<Session, Error> {
    let link = Link::new(incoming, outgoing);
    let mut server = Server {
        debugger: Debugger::new(session, Syntax::default(), Box::new(|_| None)),
        restart,
        incoming: link.incoming.clone(),
        auxiliary_vector: Vec::new(),
        traps: traps::Set::default(),
        plan: running::Plan::default(),
        files: BTreeMap::new(),
    };
    server.adopt();
    let stub = GdbStub::builder(link).packet_buffer_size(PACKET_SIZE).build().expect("the buffer is not fixed");
    match server.converse(stub) {
        Ok(()) => Ok(server.debugger.session),
        Err(error) => server.session().history.finish().and(Err(error)),
    }
}

impl Server<'_> {
    fn converse(&mut self, stub: GdbStub<Self, Link>) -> Result<(), Error> {
        use gdbstub::stub::state_machine::GdbStubStateMachine::*;
        let mut step = stub.run_state_machine(self);
        loop {
            step = match step {
                Err(error) if error.is_connection_error() => return Ok(()),
                Err(error) => return Err(Error::Usage(format!("gdb's protocol: {error}"))),
                Ok(Idle(stub)) => {
                    let Some(byte) = self.incoming.take() else { return Ok(()) };
                    stub.incoming_data(self, byte)
                }
                Ok(Running(stub)) => match self.carry_out()? {
                    Some(reason) => stub.report_stop(self, reason),
                    None => {
                        let Some(byte) = self.incoming.take() else { return Ok(()) };
                        stub.incoming_data(self, byte)
                    }
                },
                Ok(CtrlCInterrupt(stub)) => stub.interrupt_handled(self, Some(self.interruption())),
                // gdb may run the program again, and otherwise closes the connection.
                Ok(Disconnected(stub)) => Ok(stub.return_to_idle()),
            };
        }
    }

    fn session(&mut self) -> &mut Session {
        &mut self.debugger.session
    }

    fn machine(&self) -> &mini64_kernel::Machine {
        self.debugger.session.history.machine()
    }

    /// Sets up a session that is at its first instruction.
    fn adopt(&mut self) {
        let incoming = self.incoming.clone();
        self.session().history.should_stop = Box::new(move || incoming.is_ready());
        self.auxiliary_vector = process::auxiliary_vector(&self.session().scene());
        self.plan = running::Plan::default();
    }
}

/// Declares which of the protocol's extensions are implemented.
macro_rules! supports {
    ($($method:ident: $module:ident::$operations:ident),* $(,)?) => {
        $(fn $method(&mut self) -> Option<$module::$operations<'_, Self>> {
            Some(self)
        })*
    };
}
use supports;

impl Target for Server<'_> {
    type Arch = registers::X86_64;
    type Error = Error;

    fn base_ops(&mut self) -> BaseOps<'_, Self::Arch, Error> {
        BaseOps::MultiThread(self)
    }

    // gdb would otherwise expect to hear of each fork.
    fn use_fork_stop_reason(&self) -> bool {
        false
    }

    fn use_vfork_stop_reason(&self) -> bool {
        false
    }

    fn use_vforkdone_stop_reason(&self) -> bool {
        false
    }

    supports! {
        support_auxv: auxv::AuxvOps,
        support_breakpoints: breakpoints::BreakpointsOps,
        support_catch_syscalls: catch_syscalls::CatchSyscallsOps,
        support_exec_file: exec_file::ExecFileOps,
        support_extended_mode: extended_mode::ExtendedModeOps,
        support_host_io: host_io::HostIoOps,
        support_monitor_cmd: monitor_cmd::MonitorCmdOps,
    }
}

/// Copies the part of `all` that gdb has asked for.
fn excerpt(all: &[u8], offset: u64, length: usize, buffer: &mut [u8]) -> usize {
    let rest = all.get(offset as usize..).unwrap_or_default();
    let length = length.min(rest.len()).min(buffer.len());
    buffer[..length].copy_from_slice(&rest[..length]);
    length
}
