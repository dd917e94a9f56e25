//! What the kernel can ask of the host's sockets, when the user has opened the network to the guest.

use std::net::SocketAddr;

use super::Handle;

/// None of these waits: what cannot be done at once fails with `EAGAIN`.
#[derive(Clone, Copy, Debug, Hash)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum SocketRequest<'a> {
    /// Gives the socket its own address.
    Bind(SocketAddr),
    /// Lets it take connections, of which this many may wait.
    Listen(i32),
    /// Takes a connection: [`Reply::Socket`](super::Reply::Socket).
    Accept,
    /// Connects, or starts to and fails with `EINPROGRESS`.
    Connect(SocketAddr),
    /// Sends, to the address if there is one. How many bytes went: [`Reply::Number`](super::Reply::Number).
    Send(&'a [u8], Option<SocketAddr>),
    /// Takes up to `length` bytes, or with `peek` only looks at them: [`Reply::Received`](super::Reply::Received).
    Receive { length: usize, peek: bool },
    /// Ends one or both directions of a connection.
    ShutDown { read: bool, write: bool },
    /// The socket's own address, or its peer's: [`Reply::Address`](super::Reply::Address).
    Address { of_peer: bool },
    /// Turns an option on or off.
    SetOption(SocketOption, bool),
    /// Fails with the error that has come since the last such request, if any has.
    TakeError,
    /// What it could do now: [`Reply::Readiness`](super::Reply::Readiness).
    Readiness,
    /// Closes it.
    Close,
}

/// The options that change what other computers and programs see.
#[derive(Clone, Copy, Debug, Hash)]
pub enum SocketOption {
    /// `SO_REUSEADDR`.
    ReuseAddress,
    /// `SO_REUSEPORT`.
    ReusePort,
    /// `SO_BROADCAST`.
    Broadcast,
    /// `SO_KEEPALIVE`.
    KeepAlive,
    /// `TCP_NODELAY`.
    NoDelay,
    /// `IPV6_V6ONLY`.
    OnlyVersion6,
}

/// What a socket could do without waiting.
#[derive(Clone, Copy, Debug)]
pub struct Readiness {
    /// Receive or accept, or report the end.
    pub read: bool,
    /// Send.
    pub write: bool,
    /// Report an error.
    pub error: bool,
    /// Nothing more, because the connection is gone.
    pub hung_up: bool,
}

/// A socket that ends a [`Request::Wait`](super::Request::Wait) when it is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Awaited {
    /// The socket.
    pub socket: Handle,
    /// Whether being ready to receive counts.
    pub read: bool,
    /// Whether being ready to send counts.
    pub write: bool,
}
