//! The messages of qemu-guest-agent, and those that the responder adds. `docs/agent.md` describes
//! them.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::vsock::Unreachable;

/// A limit that is enough for any reply that does not carry a program's output.
pub const SMALL_REPLY: u64 = 1 << 20;
/// A limit that is enough for any reply. qemu-guest-agent keeps 16 MiB of each stream, and sends
/// base64.
pub const LARGEST_REPLY: u64 = 48 << 20;

/// The most bytes of a file or a stream that travel with one message.
pub const CHUNK: usize = 1 << 20;

/// This byte resets the agent's parser, and comes back in front of its next answer.
const DELIMITER: u8 = 0xff;

/// How a guest is asked to shut down.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShutdownMode {
    Powerdown,
    Reboot,
}

/// Bytes that travel as base64.
#[derive(Default)]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    pub fn of_path(path: &Path) -> Self {
        Self(path.as_os_str().as_bytes().to_vec())
    }

    pub fn into_path(self) -> PathBuf {
        OsString::from_vec(self.0).into()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = STANDARD.decode(text).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes))
    }
}

#[derive(Serialize)]
#[serde(tag = "execute", content = "arguments")]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Request<'a> {
    // Both agents know these.
    GuestSyncDelimited {
        id: u32,
    },
    GuestShutdown {
        mode: ShutdownMode,
    },
    GuestExec {
        path: &'a str,
        arg: &'a [String],
        capture_output: bool,
        #[serde(skip_serializing_if = "Base64::is_empty")]
        input_data: Base64,
    },
    GuestExecStatus {
        pid: i64,
    },
    GuestFsfreezeFreeze {},
    GuestFsfreezeThaw {},

    // Only qemu-guest-agent knows these.
    GuestNetworkGetInterfaces {},
    GuestFileOpen {
        path: &'a str,
    },
    GuestFileRead {
        handle: i64,
        count: usize,
    },
    GuestFileClose {
        handle: i64,
    },

    // Only the responder knows these.
    OdoroboSsh {},
    OdoroboStart {
        id: &'a str,
        path: &'a str,
        arg: &'a [String],
    },
    OdoroboFeed {
        id: &'a str,
        number: u64,
    },
    OdoroboPoll {
        id: &'a str,
        number: u64,
    },
    OdoroboStop {
        id: &'a str,
        signal: i32,
    },
    OdoroboCloseStdout {
        id: &'a str,
    },
    OdoroboForget {
        id: &'a str,
    },
    OdoroboResolve {
        path: Base64,
    },
    OdoroboList {
        path: Base64,
        first: bool,
    },
    OdoroboRead {
        path: Base64,
        first: bool,
    },
    OdoroboWrite {
        path: Base64,
        mode: u32,
        first: bool,
        last: bool,
    },
    OdoroboMakeFolder {
        path: Base64,
    },
    OdoroboSetMode {
        path: Base64,
        mode: u32,
    },
    OdoroboReadLink {
        path: Base64,
    },
    OdoroboMakeLink {
        path: Base64,
        target: Base64,
    },
}

#[derive(Serialize)]
struct RequestLine<'a> {
    #[serde(flatten)]
    request: &'a Request<'a>,
    /// How many bytes follow the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    attachment: Option<usize>,
}

/// A reply's line of JSON. It is parsed into fixed types, because a hostile reply could take a lot
/// of memory as a generic JSON tree.
#[derive(Deserialize)]
struct ReplyLine<T> {
    #[serde(rename = "return")]
    value: Option<T>,
    error: Option<Refusal>,
    /// How many bytes follow the line.
    #[serde(default)]
    attachment: usize,
    /// The version of the responder's protocol. Only the responder sends it, in its reply to a
    /// sync.
    odorobo: Option<u32>,
}

#[derive(Deserialize)]
struct Refusal {
    desc: String,
}

pub struct Reply<T> {
    pub value: T,
    pub attachment: Vec<u8>,
    is_from_responder: bool,
}

/// Why a request has no answer.
pub enum Failure {
    Unreachable(Unreachable),
    /// The connection has failed. A new one may work.
    Broken(io::Error),
    /// The agent has answered with an error, in these words.
    Refused(String),
    Malformed,
    /// The reply is larger than this many bytes.
    TooLarge(u64),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

fn closed() -> Failure {
    Failure::Broken(io::Error::other("it closed the connection"))
}

pub struct Connection {
    stream: BufReader<Stream>,
    /// Whether the agent is the responder, and not qemu-guest-agent.
    pub is_responder: bool,
    /// The turn lock, which keeps other `ch-odorobo` processes waiting. This field is last, so that
    /// the stream is closed before the lock is released.
    turn: Option<File>,
}

impl Connection {
    /// Discards any incomplete message of an earlier client, and finds out which agent this is.
    pub fn open(stream: Stream, turn: Option<File>) -> Result<Self, Failure> {
        let mut connection = Self {
            stream: BufReader::new(stream),
            is_responder: false,
            turn,
        };
        let token = std::process::id();
        let request = Request::GuestSyncDelimited { id: token };
        connection.write(vec![DELIMITER], &request, &[])?;
        connection.read_until(DELIMITER, SMALL_REPLY)?;
        let reply = connection.receive::<u32>(SMALL_REPLY)?;
        if reply.value != token {
            return Err(io::Error::other("it answered another request").into());
        }
        if reply.is_from_responder {
            connection.is_responder = true;
            connection.turn = None;
        }
        Ok(connection)
    }

    /// The stream, and what has been read from it beyond the last reply.
    pub fn into_stream(self) -> (Stream, Vec<u8>) {
        let unread = self.stream.buffer().to_vec();
        (self.stream.into_inner(), unread)
    }

    pub fn set_deadline(&mut self, deadline: Deadline) {
        self.stream.get_mut().deadline = deadline;
    }

    pub fn send(&mut self, request: &Request<'_>, attachment: &[u8]) -> Result<(), Failure> {
        self.write(Vec::new(), request, attachment)
    }

    /// Sends `bytes` and the request after them, in one write.
    fn write(
        &mut self,
        mut bytes: Vec<u8>,
        request: &Request<'_>,
        attachment: &[u8],
    ) -> Result<(), Failure> {
        let line = RequestLine {
            request,
            attachment: Some(attachment.len()).filter(|size| *size > 0),
        };
        serde_json::to_writer(&mut bytes, &line).map_err(io::Error::from)?;
        bytes.push(b'\n');
        bytes.extend_from_slice(attachment);
        Ok(self.stream.get_mut().write_all(&bytes)?)
    }

    /// Reads a reply, whose line of JSON may have at most `limit` bytes.
    pub fn receive<T: DeserializeOwned>(&mut self, limit: u64) -> Result<Reply<T>, Failure> {
        let line = self.read_until(b'\n', limit)?;
        let reply: ReplyLine<T> = serde_json::from_slice(&line).map_err(|_| Failure::Malformed)?;
        if let Some(refusal) = reply.error {
            return Err(Failure::Refused(refusal.desc));
        }
        // The largest attachment is one chunk of standard output and one of standard error.
        if reply.attachment > 2 * CHUNK {
            return Err(Failure::TooLarge(2 * CHUNK as u64));
        }
        let mut attachment = vec![0; reply.attachment];
        match self.stream.read_exact(&mut attachment) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Err(closed()),
            read => read?,
        }
        Ok(Reply {
            value: reply.value.ok_or(Failure::Malformed)?,
            attachment,
            is_from_responder: reply.odorobo.is_some(),
        })
    }

    fn read_until(&mut self, end: u8, limit: u64) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        let mut bounded = self.stream.by_ref().take(limit);
        let count = bounded.read_until(end, &mut bytes)?;
        if bytes.last() == Some(&end) {
            return Ok(bytes);
        }
        if count as u64 == limit {
            return Err(Failure::TooLarge(limit));
        }
        Err(closed())
    }
}
