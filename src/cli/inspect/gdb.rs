//! `mini64 gdbserver` and `mini64 gdb`.

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use mini64::inspect::{Session, gdb};

use super::Subject;
use super::streams::{self, Output, Streams};
use crate::cli::program::Guest;
use crate::cli::{Failure, host, say, status};

const SERVER_EXAMPLES: &str = "\
Examples:
  mini64 gdbserver 1234 ./program        then, in gdb:  target extended-remote :1234
                                         or, in lldb:   gdb-remote 1234
  gdb -ex 'target extended-remote | mini64 gdbserver - ./program'";

const GDB_EXAMPLES: &str = "\
Examples:
  mini64 gdb programs/frames/frames.o
  mini64 gdb --gdb-option=-tui -e 'break main' -e continue ./program input.txt";

#[derive(Args)]
#[command(after_help = SERVER_EXAMPLES)]
pub struct ServerArguments {
    /// A TCP port on this computer's loopback interface (0 for any free one), or - for standard input and output
    #[arg(value_name = "PORT", value_parser = port)]
    port: Port,

    #[command(flatten)]
    subject: Subject,
}

#[derive(Clone)]
struct Port(Option<u16>);

fn port(text: &str) -> Result<Port> {
    let number = text.trim_start_matches("localhost").trim_start_matches("127.0.0.1").trim_start_matches(':');
    Ok(Port(if text == "-" {
        None
    } else {
        Some(number.parse().context("expected a port number or -; only loopback is served")?)
    }))
}

#[derive(Args)]
#[command(after_help = GDB_EXAMPLES)]
pub struct Arguments {
    /// Have gdb run this command once it is attached
    #[arg(long, short = 'e', value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Pass this option to gdb
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    gdb_option: Vec<OsString>,

    #[command(flatten)]
    subject: Subject,
}

/// A program that waits at its first instruction for gdb.
struct Waiting<'a> {
    subject: &'a Subject,
    guest: Guest,
    /// Whether the protocol takes up standard input and output.
    uses_streams: bool,
}

impl Waiting<'_> {
    fn open(&self) -> Result<Session, Failure> {
        let (input, output) = if self.uses_streams {
            (Some(streams::input_of(Vec::new())), Output::ToStderr)
        } else {
            (None, Output::Unchanged)
        };
        self.subject.open(&self.guest, Streams { host: host::native(), input, output })
    }

    fn serve(
        mut self,
        session: Session,
        incoming: impl Read + Send + 'static,
        outgoing: impl Write + 'static,
    ) -> Result<u8, Failure> {
        let subject = self.subject;
        let mut restart = |arguments: Vec<Vec<u8>>| {
            if !arguments.is_empty() {
                self.guest.arguments.splice(1.., arguments.into_iter().map(OsString::from_vec));
            }
            self.open().map_err(Failure::report).ok()
        };
        subject.close(gdb::serve(session, &mut restart, incoming, outgoing)?).map(|()| 0)
    }
}

pub fn serve(ServerArguments { port: Port(port), subject }: &ServerArguments) -> Result<u8, Failure> {
    let waiting = Waiting { subject, guest: subject.guest()?, uses_streams: port.is_none() };
    let session = waiting.open()?;
    let Some(port) = port else { return waiting.serve(session, std::io::stdin(), std::io::stdout()) };
    let accept = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port))?;
        say(format_args!("listening on {}", listener.local_addr()?));
        let (connection, _) = listener.accept()?;
        connection.set_nodelay(true)?;
        std::io::Result::Ok((connection.try_clone()?, connection))
    };
    let (incoming, outgoing) = accept().with_context(|| format!("cannot listen on port {port}"))?;
    waiting.serve(session, incoming, outgoing)
}

pub fn attach(arguments: &Arguments) -> Result<u8, Failure> {
    let waiting = Waiting { subject: &arguments.subject, guest: arguments.subject.guest()?, uses_streams: false };
    let session = waiting.open()?;
    // Unlike a port, a socket in a private folder is out of other users' reach.
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder =
        tempfile::Builder::new().permissions(private).tempdir().context("cannot make a folder for gdb's socket")?;
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).context("cannot make a socket for gdb")?;
    let mut gdb = start_gdb(arguments, &socket)?;
    // Ctrl-C is for gdb, which passes it on through the protocol.
    ctrlc::set_handler(|| ()).context("cannot leave Ctrl-C to gdb")?;
    let watcher = std::thread::spawn(move || {
        let status = gdb.wait();
        // If gdb never connected, this ends the wait for it.
        let _ = UnixStream::connect(socket);
        status
    });
    let connect = || listener.accept().and_then(|(connection, _)| Ok((connection.try_clone()?, connection)));
    let (incoming, outgoing) = connect().context("gdb could not connect")?;
    let served = waiting.serve(session, incoming, outgoing);
    let status = watcher.join().ok().and_then(|status| status.ok()?.code());
    served.map(|_| status.map_or(status::FAILED, |code| code as u8))
}

/// Only `gdb-multiarch` knows x86-64 on other hosts.
fn start_gdb(arguments: &Arguments, socket: &std::path::Path) -> Result<Child, Failure> {
    let mut connect = OsString::from("target extended-remote ");
    connect.push(socket);
    for name in ["gdb-multiarch", "gdb"] {
        let mut gdb = Command::new(name);
        gdb.arg("-q").args(&arguments.gdb_option).arg("-ex").arg(&connect);
        arguments.command.iter().for_each(|command| _ = gdb.arg("-ex").arg(command));
        match gdb.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            started => return Ok(started.with_context(|| format!("cannot start {name}"))?),
        }
    }
    Err(Failure::new(
        status::NOT_FOUND,
        anyhow!("neither gdb-multiarch nor gdb is installed; `mini64 debug` needs neither"),
    ))
}
