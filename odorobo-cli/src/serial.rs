//! A connection to the socket of a guest's serial port, which steers around two faults of the VMM.
//!
//! - What did not fit into the socket stays in the VMM until the guest next prints, or until a client
//!   connects. The socket holds about 278 bytes, since the VMM sends each by itself. So a connection
//!   that was full and has gone quiet is made anew, until nothing is left.
//! - A client that closes with unread data ends the console until the next boot. So a connection is
//!   always half-closed first, and read to its end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::connect_now;
use rustix::event::{PollFd, PollFlags};

/// A read of this many bytes may have emptied a socket that was full.
const FULL_READ: usize = 64;

/// How long a guest must have been quiet before its connection is made anew.
const QUIET: Duration = Duration::from_millis(50);
/// The same for a connection that is new, and so is being sent what the VMM has kept.
const QUIET_WHILE_CATCHING_UP: Duration = Duration::from_millis(2);

/// What a read has brought.
pub enum Received<'a> {
    Output(&'a [u8]),
    Nothing,
    /// The connection has been made anew.
    Renewed,
    Closed,
}

/// No call but [`close`](Self::close) ever waits.
pub struct SerialConnection {
    /// Where to connect anew. A monitor holds nothing back, so a connection to one has no path.
    vmm_socket: Option<PathBuf>,
    stream: UnixStream,
    /// What has been typed, and has not fitted into the socket yet.
    unsent: Vec<u8>,
    state: State,
    is_new_until: Deadline,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// The VMM may be holding output back. The connection is made anew if none comes by then.
    WasFull(Deadline),
    HalfClosed,
}

impl SerialConnection {
    pub fn to_vmm(socket: &Path) -> io::Result<Self> {
        Ok(Self {
            vmm_socket: Some(socket.to_owned()),
            ..Self::to_monitor(socket)?
        })
    }

    pub fn to_monitor(socket: &Path) -> io::Result<Self> {
        let stream = connect_now(socket)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            vmm_socket: None,
            stream,
            unsent: Vec::new(),
            state: State::Open,
            is_new_until: Deadline::after(QUIET),
        })
    }

    /// What to wait for before the next [`read`](Self::read) and [`flush`](Self::flush).
    pub fn to_poll(&self) -> PollFd<'_> {
        let mut flags = PollFlags::IN;
        if !self.unsent.is_empty() && self.state != State::HalfClosed {
            flags |= PollFlags::OUT;
        }
        PollFd::new(&self.stream, flags)
    }

    /// When the next [`read`](Self::read) is due even if nothing has come.
    pub fn deadline(&self) -> Option<Deadline> {
        match self.state {
            State::WasFull(deadline) => Some(deadline),
            State::Open | State::HalfClosed => None,
        }
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Received<'a> {
        match self.stream.read(buffer) {
            Ok(count @ 1..) => {
                self.note_output(count);
                Received::Output(&buffer[..count])
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                if self.deadline().is_some_and(Deadline::has_passed) {
                    self.half_close();
                }
                Received::Nothing
            }
            Ok(_) | Err(_) if self.state == State::HalfClosed => self.renew(),
            Ok(_) | Err(_) => Received::Closed,
        }
    }

    fn note_output(&mut self, count: usize) {
        if self.state == State::HalfClosed || self.vmm_socket.is_none() {
            return;
        }
        self.state = if count < FULL_READ {
            State::Open
        } else if self.is_new_until.has_passed() {
            State::WasFull(Deadline::after(QUIET))
        } else {
            State::WasFull(Deadline::after(QUIET_WHILE_CATCHING_UP))
        };
    }

    fn half_close(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
        self.state = State::HalfClosed;
    }

    fn renew(&mut self) -> Received<'static> {
        let Some(Ok(mut renewed)) = self.vmm_socket.as_deref().map(Self::to_vmm) else {
            return Received::Closed;
        };
        renewed.unsent = std::mem::take(&mut self.unsent);
        *self = renewed;
        Received::Renewed
    }

    /// How many of the bytes that were given to [`send`](Self::send) are still waiting.
    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    pub fn send(&mut self, typed: &[u8]) {
        self.unsent.extend_from_slice(typed);
        self.flush();
    }

    pub fn flush(&mut self) {
        if self.unsent.is_empty() || self.state == State::HalfClosed {
            return;
        }
        match self.stream.write(&self.unsent) {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The next read shows that the connection has closed.
            Err(_) => self.unsent.clear(),
        }
    }

    /// Closes without harm to the console, and gives `show` what was still to be read. It waits a
    /// second at most.
    pub fn close(mut self, mut show: impl FnMut(&[u8])) {
        self.flush();
        self.half_close();
        let deadline = Deadline::in_seconds(1);
        let _ = self.stream.set_nonblocking(false);
        let mut buffer = [0; 4096];
        while let Ok(left) = deadline.remaining()
            && self.stream.set_read_timeout(Some(left)).is_ok()
            && let Ok(count @ 1..) = self.stream.read(&mut buffer)
        {
            show(&buffer[..count]);
        }
    }
}

impl AsFd for SerialConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
