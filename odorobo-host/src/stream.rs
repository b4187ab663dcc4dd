//! Unix streams whose reads and writes end at a deadline, however slowly the peer sends.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::deadline::{Deadline, timed_out};

/// Connects without waiting. A listener whose queue is full gives `WouldBlock`.
pub fn connect_now(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    let stream = UnixStream::from(socket);
    stream.set_nonblocking(false)?;
    Ok(stream)
}

/// A connected Unix stream whose reads and writes fail with `TimedOut` at a deadline.
pub struct Stream {
    stream: UnixStream,
    /// The deadline for all further reads and writes.
    pub deadline: Deadline,
}

impl Stream {
    /// Puts a deadline on a stream that is connected already.
    pub fn new(stream: UnixStream, deadline: Deadline) -> Self {
        Self { stream, deadline }
    }

    /// Connects, and waits until the deadline if the listener's queue is full.
    pub fn connect(path: &Path, deadline: Deadline) -> io::Result<Self> {
        loop {
            let error = match connect_now(path) {
                Ok(stream) => return Ok(Self::new(stream, deadline)),
                Err(error) => error,
            };
            if error.kind() != ErrorKind::WouldBlock || !deadline.pause_ms(10) {
                return Err(as_timeout(error));
            }
        }
    }

    /// Returns the plain stream, which has no deadline.
    pub fn into_inner(self) -> io::Result<UnixStream> {
        self.stream.set_read_timeout(None)?;
        self.stream.set_write_timeout(None)?;
        Ok(self.stream)
    }
}

/// The kernel reports a socket's timeout as `WouldBlock`.
fn as_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock {
        timed_out()
    } else {
        error
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream
            .set_read_timeout(Some(self.deadline.remaining()?))?;
        self.stream.read(buffer).map_err(as_timeout)
    }
}

impl Write for Stream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream
            .set_write_timeout(Some(self.deadline.remaining()?))?;
        net::send(&self.stream, buffer, SendFlags::NOSIGNAL)
            .map_err(|error| as_timeout(error.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
