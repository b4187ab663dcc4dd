//! A connection to the socket of a guest's serial port. It works around four faults of the VMM:
//!
//! - Output that does not fit into the socket stays in the VMM until the guest prints again, or
//!   until a client connects. The socket holds only about 278 bytes, because the VMM sends each
//!   byte by itself. So when a full connection goes quiet, it is renewed (replaced by a new
//!   connection), until no output is left.
//! - What the guest prints while the VMM changes clients is lost, unless the VMM is holding output
//!   back. So only a connection that has really been full is renewed.
//! - When a client closes, the guest reads a NUL byte, which a boot loader takes for a key. So the
//!   old connection stays open until the VMM has evicted it for the new one.
//! - A client that closes with unread data ends the console until the next boot. So a connection is
//!   always read to its end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::connect_now;
use odorobo_host::sys;
use rustix::event::{PollFd, PollFlags};

/// How many bytes a full socket holds. If that cannot be measured, any output counts as a full
/// socket, so that none stays in the VMM.
static FULL_SOCKET_BYTES: LazyLock<usize> = LazyLock::new(|| measure_full_socket().unwrap_or(0));

/// How long a guest must have been quiet before its connection is renewed.
const QUIET: Duration = Duration::from_millis(50);
/// The shorter wait for a new connection, which is being sent the output that the VMM has held
/// back.
const QUIET_WHILE_CATCHING_UP: Duration = Duration::from_millis(2);

/// The result of one read.
pub enum Received<'a> {
    Output(&'a [u8]),
    Nothing,
    /// The connection has been replaced by a new one.
    Renewed,
    Closed,
}

/// A connection to a serial port. Only [`close`](Self::close) can block.
pub struct SerialConnection {
    /// The socket to connect to for a renewal. It is `None` for a connection to a monitor, which
    /// holds no output back.
    vmm_socket: Option<PathBuf>,
    stream: UnixStream,
    /// The connection before `stream`, until its end has been read.
    replaced: Option<UnixStream>,
    /// What has been typed, and has not fitted into the socket yet.
    unsent: Vec<u8>,
    /// How many bytes have been read since the socket was last empty.
    read_since_empty: usize,
    /// When to renew the connection if no more output comes. This is set only while the VMM may be
    /// holding output back.
    renewal: Option<Deadline>,
    is_new_until: Deadline,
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
            replaced: None,
            unsent: Vec::new(),
            read_since_empty: 0,
            renewal: None,
            is_new_until: Deadline::after(QUIET),
        })
    }

    /// What to wait for before the next [`read`](Self::read) and [`flush`](Self::flush).
    pub fn to_poll(&self) -> PollFd<'_> {
        if let Some(replaced) = &self.replaced {
            return PollFd::new(replaced, PollFlags::IN);
        }
        let mut flags = PollFlags::IN;
        flags.set(PollFlags::OUT, !self.unsent.is_empty());
        PollFd::new(&self.stream, flags)
    }

    /// When the next [`read`](Self::read) is due even if nothing has come.
    pub fn deadline(&self) -> Option<Deadline> {
        self.renewal
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Received<'a> {
        if let Some(replaced) = &mut self.replaced {
            match replaced.read(buffer) {
                Ok(count @ 1..) => return Received::Output(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Received::Nothing,
                Ok(_) | Err(_) => self.replaced = None,
            }
        }
        match self.stream.read(buffer) {
            Ok(count @ 1..) => {
                self.read_since_empty += count;
                self.renewal = self.next_renewal();
                // A read that does not fill the buffer has emptied the socket.
                if count < buffer.len() {
                    self.read_since_empty = 0;
                }
                Received::Output(&buffer[..count])
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.renew_if_due(),
            Ok(_) | Err(_) => Received::Closed,
        }
    }

    /// When to renew the connection, if the output that has just been read is the last.
    fn next_renewal(&self) -> Option<Deadline> {
        if self.vmm_socket.is_none() || self.read_since_empty < *FULL_SOCKET_BYTES {
            None
        } else if self.is_new_until.has_passed() {
            Some(Deadline::after(QUIET))
        } else {
            Some(Deadline::after(QUIET_WHILE_CATCHING_UP))
        }
    }

    fn renew_if_due(&mut self) -> Received<'static> {
        if !self.renewal.is_some_and(Deadline::has_passed) {
            return Received::Nothing;
        }
        // Wait while typed bytes are still in the socket, because the VMM discards the unread input
        // of a client that it evicts.
        if sys::has_unread_output(&self.stream) {
            self.renewal = Some(Deadline::after(QUIET));
            return Received::Nothing;
        }
        self.renewal = None;
        // If the socket has gone, this connection is about to close too.
        let Some(Ok(renewed)) = self.vmm_socket.as_deref().map(Self::to_vmm) else {
            return Received::Nothing;
        };
        let earlier = std::mem::replace(self, renewed);
        self.replaced = Some(earlier.stream);
        self.unsent = earlier.unsent;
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
        if self.unsent.is_empty() {
            return;
        }
        match self.stream.write(&self.unsent) {
            Ok(count) => {
                self.unsent.drain(..count);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The next read shows that the connection has closed.
            Err(_) => self.unsent.clear(),
        }
    }

    /// Closes without harm to the console, and gives `show` what was still to be read. It waits a
    /// second at most.
    pub fn close(mut self, mut show: impl FnMut(&[u8])) {
        self.flush();
        let _ = self.stream.shutdown(Shutdown::Write);
        let deadline = Deadline::in_seconds(1);
        let mut buffer = [0; 4096];
        for mut stream in self.replaced.into_iter().chain([self.stream]) {
            let _ = stream.set_nonblocking(false);
            while let Ok(left) = deadline.remaining()
                && stream.set_read_timeout(Some(left)).is_ok()
                && let Ok(count @ 1..) = stream.read(&mut buffer)
            {
                show(&buffer[..count]);
            }
        }
    }
}

impl AsFd for SerialConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Fills a socket one byte at a time, as the VMM does. The result depends on the kernel and on its
/// settings.
fn measure_full_socket() -> io::Result<usize> {
    let (mut sender, _receiver) = UnixStream::pair()?;
    sender.set_nonblocking(true)?;
    let mut bytes = 0;
    while sender.write_all(b".").is_ok() {
        bytes += 1;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    /// Sends up to `bytes` bytes one at a time, reads them, and says whether a renewal is planned.
    fn plans_renewal_after(bytes: usize, buffer: &mut [u8]) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("serial.sock");
        let listener = UnixListener::bind(&path).unwrap();
        let mut connection = SerialConnection::to_vmm(&path).unwrap();
        let (mut vmm, _) = listener.accept().unwrap();
        vmm.set_nonblocking(true).unwrap();
        let sent = (0..bytes).take_while(|_| vmm.write(b".").is_ok()).count();

        let mut received = 0;
        while received < sent {
            if let Received::Output(output) = connection.read(buffer) {
                received += output.len();
            }
        }
        connection.deadline().is_some()
    }

    #[test]
    fn only_a_connection_that_has_been_full_is_renewed() {
        for buffer_bytes in [7, 4096] {
            let buffer = &mut vec![0; buffer_bytes];
            assert!(plans_renewal_after(usize::MAX, buffer));
            assert!(!plans_renewal_after(*FULL_SOCKET_BYTES - 1, buffer));
        }
    }
}
