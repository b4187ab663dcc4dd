//! Peers that misbehave as a test tells them to, in the place of a VMM's socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::{Value, json};

/// Stops accepting when dropped.
pub struct Peer(UnixListener);

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}

pub fn serve(path: &Path, client: impl Fn(UnixStream) -> io::Result<()> + Send + 'static) -> Peer {
    std::fs::remove_file(path).unwrap();
    let listener = UnixListener::bind(path).unwrap();
    let peer = Peer(listener.try_clone().unwrap());
    std::thread::spawn(move || {
        listener
            .incoming()
            .map_while(Result::ok)
            .for_each(|stream| drop(client(stream)))
    });
    peer
}

/// Reads `CONNECT PORT`, and no further.
pub fn port(client: &UnixStream) -> io::Result<String> {
    let mut line = String::new();
    BufReader::with_capacity(1, client).read_line(&mut line)?;
    match line.strip_prefix("CONNECT ") {
        Some(port) => Ok(port.trim_end().to_owned()),
        None => Err(io::Error::other(format!("{line:?} is not a handshake"))),
    }
}

/// An agent that gets through the handshake and the sync, a byte at a time, and leaves each request to `answer`.
pub fn agent(
    path: &Path,
    answer: impl Fn(&Value, &UnixStream) -> io::Result<()> + Send + 'static,
) -> Peer {
    serve(path, move |mut client| {
        port(&client)?;
        client.write_all(b"OK 1\n")?;
        for line in BufReader::new(&client).split(b'\n') {
            let line = line?;
            let request: Value =
                serde_json::from_slice(line.strip_prefix(b"\xff").unwrap_or(&line))?;
            if request["execute"] != "guest-sync-delimited" {
                answer(&request, &client)?;
                continue;
            }
            let echo = format!("{}\n", json!({"return": request["arguments"]["id"]}));
            b"{\"error\": {}}\n\xff"
                .iter()
                .chain(echo.as_bytes())
                .try_for_each(|byte| (&client).write_all(&[*byte]))?;
        }
        Ok(())
    })
}
