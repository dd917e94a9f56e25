//! This process's standard streams, and the terminal behind them.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::SeekFrom;
use rustix::io::{self, Errno as HostErrno};
use rustix::stdio;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use super::signals;
use crate::Errno;
use crate::errno::Result;
use crate::host::{Bytes, Reply, Stream, TerminalMode};

pub(super) fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Input => stdio::stdin(),
        Stream::Output => stdio::stdout(),
        Stream::Error => stdio::stderr(),
    }
}

/// Repeats `transfer` until it moves something, even if whoever started mini64 left the stream non-blocking.
fn blocking(stream: Stream, mut transfer: impl FnMut(BorrowedFd) -> io::Result<usize>) -> Result<usize> {
    let fd = descriptor(stream);
    loop {
        if signals::any_arrived() {
            return Err(Errno::EINTR);
        }
        match transfer(fd) {
            Err(HostErrno::INTR) => {}
            Err(HostErrno::AGAIN) => {
                let event = if stream == Stream::Input { PollFlags::IN } else { PollFlags::OUT };
                // Whatever ends the wait, the next attempt reports it.
                let _ = poll(&mut [PollFd::new(&fd, event)], None);
            }
            result => return Ok(result?),
        }
    }
}

pub(super) fn read(length: usize) -> Result<Bytes> {
    let mut bytes = vec![0; length];
    let count = blocking(Stream::Input, |fd| io::read(fd, &mut bytes[..]))?;
    bytes.truncate(count);
    bytes.shrink_to_fit();
    Ok(Bytes::new(bytes))
}

pub(super) fn write(stream: Stream, bytes: &[u8]) -> Result<u64> {
    let mut written = 0;
    while written < bytes.len() {
        match blocking(stream, |fd| io::write(fd, &bytes[written..])) {
            Ok(count) => written += count,
            Err(Errno::EINTR) if written > 0 => break,
            Err(error) => return Err(error),
        }
    }
    Ok(written as u64)
}

pub(super) fn seek(stream: Stream, offset: Option<u64>) -> Result<u64> {
    Ok(rustix::fs::seek(descriptor(stream), offset.map_or(SeekFrom::Current(0), SeekFrom::Start))?)
}

/// The descriptor stays in use, or the next file to be opened would become standard output.
pub(super) fn close_output() -> Result<()> {
    Ok(stdio::dup2_stdout(std::fs::File::options().write(true).open("/dev/null")?)?)
}

pub(super) fn window(stream: Stream) -> Result<Reply> {
    let size = termios::tcgetwinsize(descriptor(stream)).map_err(|_| Errno::ENOTTY)?;
    Ok(Reply::Window(size.ws_row, size.ws_col))
}

pub(super) fn wait(input: bool, mut watched: Vec<PollFd>, nanoseconds: Option<u64>) -> Result<Reply> {
    // A signal that another thread takes, or that comes just before `poll`, does not end it; so it is kept short.
    const LONGEST_POLL: Duration = Duration::from_millis(200);
    let start = Instant::now();
    watched.extend(input.then(|| PollFd::from_borrowed_fd(stdio::stdin(), PollFlags::IN)));
    let duration = nanoseconds.map_or(Duration::MAX, Duration::from_nanos);
    let woken = |input| Reply::Woken { input, waited: start.elapsed().min(duration).as_nanos() as u64 };
    while !signals::any_arrived() {
        let left = duration.saturating_sub(start.elapsed());
        let timeout = Timespec { tv_sec: 0, tv_nsec: left.min(LONGEST_POLL).subsec_nanos().into() };
        match poll(&mut watched, Some(&timeout)) {
            Ok(0) if left.is_zero() => break,
            Ok(0) | Err(HostErrno::INTR) => {}
            Ok(_) => return Ok(woken(input && watched.last().is_some_and(|stdin| !stdin.revents().is_empty()))),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(woken(false))
}

/// Remembers the terminal's settings from before the guest changed them.
#[derive(Default)]
pub(super) struct Terminal {
    original: Option<(Stream, Termios)>,
}

impl Terminal {
    pub fn set_mode(&mut self, stream: Stream, mode: TerminalMode) -> Result<()> {
        let current = termios::tcgetattr(descriptor(stream))?;
        let mut settings = self.original.get_or_insert((stream, current)).1.clone();
        settings.local_modes.set(LocalModes::ICANON | LocalModes::IEXTEN, mode.lines);
        settings.local_modes.set(LocalModes::ECHO, mode.echo);
        settings.local_modes.set(LocalModes::ISIG, mode.signals);
        settings.input_modes.set(InputModes::IXON, mode.flow_control);
        settings.input_modes.set(InputModes::ICRNL, mode.translate_input);
        settings.output_modes.set(OutputModes::OPOST, mode.translate_output);
        // The kernel does its own timing of reads, on the guest's clock.
        settings.special_codes[SpecialCodeIndex::VMIN] = 1;
        settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        Ok(termios::tcsetattr(descriptor(stream), OptionalActions::Now, &settings)?)
    }

    /// Gives the user's shell its own settings back for as long as `pause` takes.
    pub fn while_restored(&mut self, pause: impl FnOnce()) -> Result<()> {
        let Some((fd, original)) = self.original.as_ref().map(|(stream, original)| (descriptor(*stream), original))
        else {
            pause();
            return Ok(());
        };
        let current = termios::tcgetattr(fd)?;
        termios::tcsetattr(fd, OptionalActions::Now, original)?;
        pause();
        Ok(termios::tcsetattr(fd, OptionalActions::Now, &current)?)
    }

    pub fn restore(&mut self) -> Result<()> {
        match self.original.take() {
            Some((stream, settings)) => Ok(termios::tcsetattr(descriptor(stream), OptionalActions::Now, &settings)?),
            None => Ok(()),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = self.restore();
    }
}
