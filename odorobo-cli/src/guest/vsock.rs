//! Opens a guest's vsock port through the VMM's Unix socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;
use odorobo_model::diagnostic::{Error, Result};

pub const SSH_PORT: u32 = 22;

/// The VMM's answer is `OK`, a port number and a line break, which fits in this.
const MAX_ANSWER: usize = 32;

/// How much an SSH server may send before its greeting.
const MAX_BEFORE_GREETING: u64 = 8192;

pub fn connect(socket: &Path, port: u32, deadline: Deadline) -> Result<Stream> {
    let mut stream = Stream::connect(socket, deadline).map_err(|error| {
        Error::guest(format!(
            "cannot reach vsock port {port} through {}: {error}",
            socket.display()
        ))
        .fix("the socket exists once the guest has booted")
        .caused_by(error)
    })?;
    handshake(&mut stream, port).map_err(|error| {
        let message = match error.kind() {
            // The VMM reports a closed port only by closing the connection.
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                format!("nothing listens on the guest's vsock port {port}")
            }
            _ => format!("cannot connect to the guest's vsock port {port}: {error}"),
        };
        Error::guest(message).caused_by(error)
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

/// Succeeds if an SSH server greets on its port.
pub fn probe_ssh(socket: &Path, deadline: Deadline) -> Result<()> {
    let fix =
        "sshd listens there by itself from systemd 256; see docs/guest-images.md for older guests";
    let stream =
        connect(socket, SSH_PORT, deadline.at_most_seconds(30)).map_err(|error| error.fix(fix))?;
    let mut lines = BufReader::new(stream.take(MAX_BEFORE_GREETING)).split(b'\n');
    while let Some(Ok(line)) = lines.next() {
        if line.starts_with(b"SSH-") {
            return Ok(());
        }
    }
    Err(Error::guest("sshd has not greeted"))
}
