//! Opens a guest's vsock port through the VMM's Unix socket.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;
use odorobo_model::diagnostic::{Error, Result};

/// The VMM's answer is `OK`, a port number and a line break, which fits in this.
const MAX_ANSWER: usize = 32;

/// A refusal that takes this long is probably the VMM's own timeout, which is two seconds.
const LATE: Duration = Duration::from_millis(1900);

/// Why a port cannot be opened.
pub enum Unreachable {
    /// The VMM does not listen on its socket.
    NoSocket(io::Error),
    /// The VMM has closed the connection promptly, which is how it reports a closed port.
    Refused,
    /// The VMM has closed the connection only after [`LATE`], as it does when the guest's kernel
    /// does not answer.
    RefusedLate,
    Failed(io::Error),
}

impl Unreachable {
    pub fn into_error(self, socket: &Path, port: u32) -> Error {
        match self {
            Self::NoSocket(error) => Error::guest(format!(
                "cannot reach vsock port {port} through {}: {error}",
                socket.display()
            ))
            .fix("the socket exists once the guest has booted")
            .caused_by(error),
            Self::Refused | Self::RefusedLate => {
                Error::guest(format!("nothing listens on the guest's vsock port {port}"))
            }
            Self::Failed(error) => Error::guest(format!(
                "cannot connect to the guest's vsock port {port}: {error}"
            ))
            .caused_by(error),
        }
    }
}

pub fn connect(socket: &Path, port: u32, deadline: Deadline) -> Result<Stream> {
    open(socket, port, deadline).map_err(|cause| cause.into_error(socket, port))
}

/// As [`connect`], for a caller that acts on the cause of a failure.
pub fn open(socket: &Path, port: u32, deadline: Deadline) -> Result<Stream, Unreachable> {
    let mut stream = Stream::connect(socket, deadline).map_err(|error| match error.kind() {
        ErrorKind::TimedOut => Unreachable::Failed(error),
        _ => Unreachable::NoSocket(error),
    })?;
    let started = Instant::now();
    handshake(&mut stream, port).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            if started.elapsed() < LATE {
                Unreachable::Refused
            } else {
                Unreachable::RefusedLate
            }
        }
        _ => Unreachable::Failed(error),
    })?;
    Ok(stream)
}

/// Reads one byte at a time, because what follows the VMM's answer is already the guest's.
fn handshake(stream: &mut Stream, port: u32) -> io::Result<()> {
    stream.write_all(format!("CONNECT {port}\n").as_bytes())?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\n") && answer.len() < MAX_ANSWER {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        answer.extend(byte);
    }
    if !answer.starts_with(b"OK ") || !answer.ends_with(b"\n") {
        return Err(io::Error::other("a malformed answer"));
    }
    Ok(())
}
