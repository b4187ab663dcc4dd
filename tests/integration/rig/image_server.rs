//! Serves one file over HTTP on loopback, and can misbehave as servers and networks do.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::command::Cmd;

/// How the server answers requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Well,
    /// It sends the whole file even if a range is asked for.
    WithoutRanges,
    /// It breaks off at this offset, and sends nothing from there on.
    BreaksAt(u64),
    /// It stops sending at this offset, and keeps the connection open.
    StallsAt(u64),
    NotFound,
}

struct State {
    manner: Manner,
    /// The offset that each request has asked for.
    requests: Vec<u64>,
}

pub struct ImageServer {
    pub url: String,
    /// The file's digest, as `sha256sum` gives it.
    pub sha256: String,
    state: Arc<Mutex<State>>,
}

impl ImageServer {
    pub fn of(file: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            manner: Manner::Well,
            requests: Vec::new(),
        }));
        let server = Self {
            url: format!("http://{}/image", listener.local_addr().unwrap()),
            sha256: Cmd::new("sha256sum").arg(file).ok()[..64].to_owned(),
            state: Arc::clone(&state),
        };
        let file = file.to_owned();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (file, state) = (file.clone(), Arc::clone(&state));
                // A client that gets no answer fails its own test.
                std::thread::spawn(move || answer(&client, file, &state));
            }
        });
        server
    }

    /// The value for a disk's `base` in a manifest, with the file's URL and digest.
    pub fn base(&self) -> String {
        format!("{{url: '{}', sha256: '{}'}}", self.url, self.sha256)
    }

    pub fn behave(&self, manner: Manner) {
        self.state.lock().unwrap().manner = manner;
    }

    /// The offsets that have been asked for since the last call.
    pub fn take_requests(&self) -> Vec<u64> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut client: &TcpStream, path: PathBuf, state: &Mutex<State>) -> io::Result<()> {
    let mut start = 0;
    for line in BufReader::new(client).lines() {
        let line = line?;
        if line.is_empty() {
            break;
        }
        if let Some(range) = line.strip_prefix("Range: bytes=") {
            start = range.trim_end_matches('-').parse().unwrap();
        }
    }
    let manner = {
        let mut state = state.lock().unwrap();
        state.requests.push(start);
        state.manner
    };

    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    if manner == Manner::WithoutRanges {
        start = 0;
    }
    if manner == Manner::NotFound {
        return write!(
            client,
            "HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno"
        );
    }
    if start >= size {
        return write!(
            client,
            "HTTP/1.1 416 Range Not Satisfiable\r\nContent-Length: 0\r\n\r\n"
        );
    }
    let status = match start {
        0 => "200 OK".to_owned(),
        _ => format!(
            "206 Partial Content\r\nContent-Range: bytes {start}-{}/{size}",
            size - 1
        ),
    };
    write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n",
        size - start
    )?;

    let end = match manner {
        Manner::BreaksAt(offset) | Manner::StallsAt(offset) => offset,
        _ => size,
    };
    file.seek(SeekFrom::Start(start))?;
    io::copy(&mut file.take(end.saturating_sub(start)), &mut client)?;
    if matches!(manner, Manner::StallsAt(_)) {
        client.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
