//! The connection to gdb. A thread reads from it, so that a running guest can notice Ctrl-C without waiting.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Write};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use gdbstub::conn::Connection;

const BUFFER_SIZE: usize = 1 << 16;

pub struct Link {
    pub incoming: Rc<Incoming>,
    outgoing: Box<dyn Write>,
    unsent: Vec<u8>,
}

pub struct Incoming {
    bytes: Receiver<u8>,
    peeked: Cell<Option<u8>>,
}

impl Link {
    pub fn new(incoming: impl Read + Send + 'static, outgoing: impl Write + 'static) -> Link {
        let (sender, bytes) = sync_channel(BUFFER_SIZE);
        std::thread::spawn(move || {
            BufReader::new(incoming).bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
        });
        Link {
            incoming: Rc::new(Incoming { bytes, peeked: Cell::new(None) }),
            outgoing: Box::new(outgoing),
            unsent: Vec::new(),
        }
    }
}

impl Incoming {
    /// Waits for a byte. Nothing, if gdb has gone.
    pub fn take(&self) -> Option<u8> {
        self.peeked.take().or_else(|| self.bytes.recv().ok())
    }

    /// Whether gdb has sent something, or has gone.
    pub fn is_ready(&self) -> bool {
        match self.peeked.get().map_or_else(|| self.bytes.try_recv(), Ok) {
            Ok(byte) => self.peeked.set(Some(byte)),
            Err(TryRecvError::Empty) => return false,
            Err(TryRecvError::Disconnected) => {}
        }
        true
    }
}

impl Connection for Link {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.unsent.push(byte);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.outgoing.write_all(&std::mem::take(&mut self.unsent))?;
        self.outgoing.flush()
    }
}
