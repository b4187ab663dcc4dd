//! Servers that take the place of a VMM's socket, and behave as a test tells them to.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::{Value, json};

/// A server, which stops accepting clients when it is dropped.
pub struct Peer(pub UnixListener);

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}

/// Replaces the socket at `path` with one whose clients go to `handle`, one after another.
pub fn serve(path: &Path, handle: impl Fn(UnixStream) -> io::Result<()> + Send + 'static) -> Peer {
    std::fs::remove_file(path).unwrap();
    let listener = UnixListener::bind(path).unwrap();
    let peer = Peer(listener.try_clone().unwrap());
    std::thread::spawn(move || {
        while let Ok((client, _)) = listener.accept() {
            // The command under test may hang up at any point, and what it reports is what is
            // checked.
            let _ = handle(client);
        }
    });
    peer
}

/// Reads the line `CONNECT PORT` and nothing after it, and returns the port.
pub fn read_handshake(client: &UnixStream) -> io::Result<String> {
    let mut line = String::new();
    BufReader::with_capacity(1, client).read_line(&mut line)?;
    match line.strip_prefix("CONNECT ") {
        Some(port) => Ok(port.trim_end().to_owned()),
        None => Err(io::Error::other(format!("{line:?} is not a handshake"))),
    }
}

const SSH_PORT: &str = "22";
const SSH_GREETING: &[u8] = b"OK 1\nhello\nSSH-2.0-mock\r\n";

/// A guest on which an SSH server greets and hangs up, and nothing else listens.
pub fn sshd(path: &Path) -> Peer {
    serve(path, |mut client| {
        if read_handshake(&client)? == SSH_PORT {
            client.write_all(SSH_GREETING)?;
        }
        Ok(())
    })
}

/// A guest with that SSH server, and an agent that answers the handshake and the sync itself. It
/// passes other requests to `answer`.
pub fn agent(
    path: &Path,
    answer: impl Fn(&Value, &UnixStream) -> io::Result<()> + Send + 'static,
) -> Peer {
    serve(path, move |client| be_agent(&client, &answer))
}

/// As [`agent`], but it claims to be our responder.
pub fn responder(
    path: &Path,
    answer: impl Fn(&Value, &UnixStream) -> io::Result<()> + Send + 'static,
) -> Peer {
    serve(path, move |client| {
        converse(&client, json!({"odorobo": 1}), &answer)
    })
}

/// Serves one client as [`agent`] does.
pub fn be_agent(
    client: &UnixStream,
    answer: impl Fn(&Value, &UnixStream) -> io::Result<()>,
) -> io::Result<()> {
    converse(client, json!({}), answer)
}

fn converse(
    mut client: &UnixStream,
    mut sync_reply: Value,
    answer: impl Fn(&Value, &UnixStream) -> io::Result<()>,
) -> io::Result<()> {
    if read_handshake(client)? == SSH_PORT {
        return client.write_all(SSH_GREETING);
    }
    client.write_all(b"OK 1\n")?;
    for line in BufReader::new(client).split(b'\n') {
        let line = line?;
        // A client sends 0xFF first, to reset the agent's parser.
        let text = line.strip_prefix(b"\xff").unwrap_or(&line);
        let request: Value = serde_json::from_slice(text)?;
        if request["execute"] == "guest-sync-delimited" {
            sync_reply["return"] = request["arguments"]["id"].clone();
            answer_sync(&sync_reply, client)?;
        } else {
            answer(&request, client)?;
        }
    }
    Ok(())
}

/// Sends an error that the client must skip, and then the real reply, all one byte at a time.
fn answer_sync(reply: &Value, mut client: &UnixStream) -> io::Result<()> {
    let mut bytes = b"{\"error\": {}}\n\xff".to_vec();
    writeln!(bytes, "{reply}")?;
    for byte in bytes {
        client.write_all(&[byte])?;
    }
    Ok(())
}
