//! Unix streams on which nothing waits past a deadline, however slowly the peer sends.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        // Ten years is as good as longer, and cannot overflow.
        Self(Instant::now() + duration.min(Duration::from_secs(10 * 365 * 86_400)))
    }

    /// This deadline, or an earlier one `seconds` from now.
    pub fn within(self, seconds: u64) -> Self {
        self.min(Self::after(Duration::from_secs(seconds)))
    }

    pub fn remaining(self) -> io::Result<Duration> {
        let left = self.0.checked_duration_since(Instant::now());
        left.filter(|left| !left.is_zero()).ok_or_else(timed_out)
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_err()
    }

    /// Sleeps between two tries. False once the deadline has passed.
    pub fn pause(self, milliseconds: u64) -> bool {
        self.remaining()
            .map(|left| std::thread::sleep(left.min(Duration::from_millis(milliseconds))))
            .is_ok()
    }
}

fn timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "no answer in time")
}

/// Connects without waiting: a listener whose queue is full gives `WouldBlock`.
pub fn connect_now(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    let stream = UnixStream::from(socket);
    stream.set_nonblocking(false).map(|()| stream)
}

pub struct Stream {
    stream: UnixStream,
    pub deadline: Deadline,
}

impl Stream {
    pub fn connect(path: &Path, deadline: Deadline) -> io::Result<Self> {
        loop {
            match connect_now(path) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && deadline.pause(10) => {}
                connected => {
                    return connected
                        .map(|stream| Self { stream, deadline })
                        .map_err(name_timeout);
                }
            }
        }
    }

    /// The stream, with no deadline.
    pub fn into_inner(self) -> io::Result<UnixStream> {
        self.stream.set_read_timeout(None)?;
        self.stream.set_write_timeout(None)?;
        Ok(self.stream)
    }
}

fn name_timeout(error: io::Error) -> io::Error {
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
        self.stream.read(buffer).map_err(name_timeout)
    }
}

impl Write for Stream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.stream
            .set_write_timeout(Some(self.deadline.remaining()?))?;
        net::send(&self.stream, buffer, net::SendFlags::NOSIGNAL)
            .map_err(|error| name_timeout(error.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
