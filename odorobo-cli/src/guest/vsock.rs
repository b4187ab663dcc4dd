//! Opens a guest's vsock port through the VMM's Unix socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use odorobo_host::stream::{Deadline, Stream};
use odorobo_model::diagnostic::{Error, Result};

use crate::vmm::Machine;

pub const SSH_PORT: u32 = 22;

pub fn socket_of(machine: &Machine) -> Result<&Path> {
    let no_device = || {
        Error::invalid(format!("{} has no vsock device", machine.name()))
            .fix("add `vsock: {}`, and restart it")
    };
    machine
        .record
        .sockets
        .vsock
        .as_deref()
        .ok_or_else(no_device)
}

pub fn connect(socket: &Path, port: u32, deadline: Deadline) -> Result<Stream> {
    let mut stream = Stream::connect(socket, deadline).map_err(|error| {
        let error = Error::invalid(format!(
            "cannot reach vsock port {port} through {}: {error}",
            socket.display()
        ));
        error.fix("the socket exists once the guest has booted")
    })?;
    handshake(&mut stream, port).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            Error::invalid(format!("nothing listens on the guest's vsock port {port}"))
        }
        _ => Error::invalid(format!(
            "cannot connect to the guest's vsock port {port}: {error}"
        )),
    })?;
    Ok(stream)
}

/// Reads a byte at a time, because what follows the answer's line is already the guest's.
fn handshake(stream: &mut Stream, port: u32) -> io::Result<()> {
    stream.write_all(format!("CONNECT {port}\n").as_bytes())?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\n") && answer.len() < 32 {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        answer.extend(byte);
    }
    if answer.starts_with(b"OK ") && answer.ends_with(b"\n") {
        Ok(())
    } else {
        Err(io::Error::other("a malformed answer"))
    }
}

/// Succeeds once an SSH server greets.
pub fn probe_ssh(socket: &Path, deadline: Deadline) -> Result<()> {
    let fix =
        "sshd listens there by itself from systemd 256; see docs/guest-images.md for older guests";
    let stream = connect(socket, SSH_PORT, deadline.within(30)).map_err(|error| error.fix(fix))?;
    // A server may send other lines first.
    let mut lines = BufReader::new(stream.take(8192))
        .split(b'\n')
        .map_while(Result::ok);
    if lines.any(|line| line.starts_with(b"SSH-")) {
        Ok(())
    } else {
        Err(Error::invalid("sshd has not greeted"))
    }
}
