//! Connects to a guest's sshd.

use std::io::Read;
use std::path::Path;

use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest::SSH_PORT;
use serde::de::IgnoredAny;

use super::agent::Agent;
use super::protocol::{Request, SMALL_REPLY};
use super::vsock;

/// How much an SSH server may send before its greeting.
const MAX_BEFORE_GREETING: usize = 8192;

/// How long sshd may take to send its greeting, which is the line that starts with `SSH-`.
const GREETING_SECONDS: u64 = 30;

/// A connection on which sshd has sent its greeting.
pub struct Greeted {
    pub stream: Stream,
    /// All that sshd has sent.
    pub received: Vec<u8>,
    pub is_through_agent: bool,
}

/// Connects to vsock port 22, and falls back to a tunnel through `responder`. The fallback is used
/// after any failure, because systemd may listen on the port for an sshd that SELinux forbids to
/// use it.
pub fn connect(socket: &Path, responder: Option<&Agent>, deadline: Deadline) -> Result<Greeted> {
    let on_port = vsock::connect(socket, SSH_PORT, deadline.at_most_seconds(GREETING_SECONDS))
        .and_then(|stream| await_greeting(stream, Vec::new()));
    if on_port.is_err()
        && let Some(responder) = responder
        && let Some(greeted) =
            connect_through(responder, deadline.at_most_seconds(GREETING_SECONDS))
    {
        return Ok(greeted);
    }
    on_port
}

fn connect_through(responder: &Agent, deadline: Deadline) -> Option<Greeted> {
    let mut connection = responder.connect(deadline).ok()?;
    connection.send(&Request::OdoroboSsh {}, &[]).ok()?;
    connection.receive::<IgnoredAny>(SMALL_REPLY).ok()?;
    let (stream, received) = connection.into_stream();
    Some(Greeted {
        is_through_agent: true,
        ..await_greeting(stream, received).ok()?
    })
}

/// Reads until sshd's greeting has arrived. `received` is what has been read from the stream so
/// far.
pub fn await_greeting(mut stream: Stream, mut received: Vec<u8>) -> Result<Greeted> {
    let mut buffer = [0; 512];
    while !has_greeting(&received) {
        let count = stream.read(&mut buffer).unwrap_or(0);
        if count == 0 || received.len() > MAX_BEFORE_GREETING {
            return Err(Error::guest("sshd has not greeted"));
        }
        received.extend_from_slice(&buffer[..count]);
    }
    Ok(Greeted {
        stream,
        received,
        is_through_agent: false,
    })
}

fn has_greeting(received: &[u8]) -> bool {
    let mut lines = received.split(|byte| *byte == b'\n');
    lines.any(|line| line.starts_with(b"SSH-"))
}
