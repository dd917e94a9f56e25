//! Reconnects the guest's standard streams, when mini64 needs its own for something else.

use mini64::kernel::Errno;
use mini64::kernel::host::{Bytes, Host, NativeHost, Reply, Request, Stream};

/// Gives up to so many bytes, and none at the end.
pub type Input = Box<dyn FnMut(usize) -> Vec<u8>>;
pub type Sink = Box<dyn FnMut(&[u8])>;

pub enum Output {
    Unchanged,
    /// Standard output carries mini64's report.
    ToStderr,
    /// The same, and the guest never takes a stream for a terminal, which would change its work.
    ToStderrAsFile,
    /// To a pane that the guest takes for a terminal, so that it prints each line at once.
    Captured(Sink),
}

pub struct Streams {
    pub host: NativeHost,
    /// Without one, the guest reads mini64's standard input.
    pub input: Option<Input>,
    pub output: Output,
}

pub fn input_of(bytes: Vec<u8>) -> Input {
    let mut rest = std::collections::VecDeque::from(bytes);
    Box::new(move |length| rest.drain(..length.min(rest.len())).collect())
}

impl Host for Streams {
    fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        match (request, &mut self.input, &mut self.output) {
            (Request::OpenStream(Stream::Input), Some(_), _) => Err(Errno::ESPIPE),
            (Request::OpenStream(Stream::Input), ..) | (Request::OpenStream(_), _, Output::Unchanged) => {
                self.host.call(request)
            }
            (Request::OpenStream(_), ..) => Err(Errno::ESPIPE),
            (Request::ReadInput(length), Some(input), _) => Ok(Reply::Bytes(Bytes::new(input(length)))),
            (Request::Window(Stream::Input), Some(_), _) | (Request::Window(_), _, Output::ToStderrAsFile) => {
                Err(Errno::ENOTTY)
            }
            (Request::Wait { input: true, .. }, Some(_), _) => Ok(Reply::Woken { input: true, waited: 0 }),
            (Request::WriteOutput(_, bytes), _, Output::ToStderr | Output::ToStderrAsFile) => {
                self.host.call(Request::WriteOutput(Stream::Error, bytes))
            }
            (Request::WriteOutput(_, bytes), _, Output::Captured(sink)) => {
                sink(bytes);
                Ok(Reply::Number(bytes.len() as u64))
            }
            (Request::Window(_), _, Output::Captured(_)) => Ok(Reply::Window(24, 80)),
            (Request::SetTerminalMode(..), _, Output::Captured(_)) => Ok(Reply::Done),
            _ => self.host.call(request),
        }
    }
}
