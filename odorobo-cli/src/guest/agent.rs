//! A client for qemu-guest-agent. The agent serves one client at a time, so each request has its
//! own connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_host::deadline::Deadline;
use odorobo_host::stream::Stream;
use odorobo_model::diagnostic::{Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::excerpt::excerpt;
use super::vsock;

/// A limit that is enough for any reply that does not carry a program's output.
pub const SMALL_REPLY: u64 = 1 << 20;
/// A limit that is enough for any reply. The agent keeps 16 MiB of each stream, and sends base64.
pub const LARGEST_REPLY: u64 = 48 << 20;

/// This byte resets the agent's parser, and comes back in front of its next answer.
const DELIMITER: u8 = 0xff;

/// The agent in one guest.
pub struct Agent<'a> {
    /// The VMM's vsock socket.
    pub socket: &'a Path,
    pub port: u32,
}

/// How a guest is asked to shut down.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShutdownMode {
    Powerdown,
    Reboot,
}

/// A program to run in the guest, as root and with no shell.
pub struct Program<'a> {
    pub path: &'a str,
    pub arguments: &'a [String],
    pub input: &'a [u8],
}

/// What a program has done.
pub struct Output {
    /// The exit code as a shell gives it, which is 128 plus the signal for a program that was
    /// killed.
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the agent has cut either stream short.
    pub truncated: bool,
}

#[derive(Serialize)]
#[serde(tag = "execute", content = "arguments", rename_all = "kebab-case")]
#[expect(clippy::enum_variant_names, reason = "these are the agent's own names")]
enum Request<'a> {
    GuestSyncDelimited {
        id: u32,
    },
    GuestShutdown {
        mode: ShutdownMode,
    },
    #[serde(rename_all = "kebab-case")]
    GuestExec {
        path: &'a str,
        arg: &'a [String],
        capture_output: bool,
        #[serde(skip_serializing_if = "String::is_empty")]
        input_data: String,
    },
    GuestExecStatus {
        pid: i64,
    },
}

/// Replies are read into types, so that a hostile one cannot grow into a large tree.
#[derive(Deserialize)]
struct Reply<T> {
    #[serde(rename = "return")]
    value: Option<T>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    desc: String,
}

#[derive(Deserialize)]
struct Started {
    pid: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ExecStatus {
    exited: bool,
    exitcode: Option<u8>,
    signal: Option<u8>,
    out_data: String,
    err_data: String,
    out_truncated: bool,
    err_truncated: bool,
}

impl ExecStatus {
    /// The output of a program that has exited, unless the reply is malformed.
    fn into_output(self) -> Option<Output> {
        Some(Output {
            code: self.exitcode.or(self.signal.map(|signal| signal | 128))?,
            stdout: STANDARD.decode(self.out_data).ok()?,
            stderr: STANDARD.decode(self.err_data).ok()?,
            truncated: self.out_truncated || self.err_truncated,
        })
    }
}

/// Why a request has no answer.
enum Failure {
    /// The agent has answered with an error, in these words.
    Refused(String),
    Broken(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

fn malformed() -> Failure {
    Failure::Broken(io::Error::other("its reply is malformed"))
}

struct Connection(BufReader<Stream>);

impl Connection {
    /// Gets past whatever an earlier client has left half said.
    fn synchronise(&mut self) -> Result<(), Failure> {
        let token = std::process::id();
        self.write(vec![DELIMITER], &Request::GuestSyncDelimited { id: token })?;
        self.read_until(DELIMITER, SMALL_REPLY)?;
        if self.receive::<u32>(SMALL_REPLY)? != token {
            return Err(io::Error::other("it answered another request").into());
        }
        Ok(())
    }

    fn send(&mut self, request: &Request<'_>) -> Result<(), Failure> {
        self.write(Vec::new(), request)
    }

    /// Sends `bytes` and the request after them, in one write.
    fn write(&mut self, mut bytes: Vec<u8>, request: &Request<'_>) -> Result<(), Failure> {
        serde_json::to_writer(&mut bytes, request).map_err(io::Error::from)?;
        bytes.push(b'\n');
        Ok(self.0.get_mut().write_all(&bytes)?)
    }

    fn receive<T: DeserializeOwned>(&mut self, limit: u64) -> Result<T, Failure> {
        let line = self.read_until(b'\n', limit)?;
        let reply: Reply<T> = serde_json::from_slice(&line).map_err(|_| malformed())?;
        if let Some(refusal) = reply.error {
            return Err(Failure::Refused(refusal.desc));
        }
        reply.value.ok_or_else(malformed)
    }

    fn read_until(&mut self, end: u8, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let count = self.0.by_ref().take(limit).read_until(end, &mut bytes)?;
        if bytes.last() == Some(&end) {
            return Ok(bytes);
        }
        if count as u64 == limit {
            return Err(io::Error::other(format!(
                "its reply is larger than {} MiB",
                limit >> 20
            )));
        }
        Err(io::Error::other("it closed the connection"))
    }
}

impl Agent<'_> {
    /// Succeeds if the agent answers.
    pub fn ping(&self, deadline: Deadline) -> Result<()> {
        self.connect(deadline.at_most_seconds(10))?;
        Ok(())
    }

    /// Asks the guest to shut down, and does not wait until it has.
    pub fn shut_down(&self, mode: ShutdownMode, deadline: Deadline) -> Result<()> {
        let mut connection = self.connect(deadline)?;
        connection
            .send(&Request::GuestShutdown { mode })
            .map_err(|failure| self.error(failure))?;
        // The agent answers this request only if it fails, so silence is success.
        connection.0.get_mut().deadline = deadline.at_most_seconds(2);
        match connection.receive::<IgnoredAny>(SMALL_REPLY) {
            Err(refusal @ Failure::Refused(_)) => Err(self.error(refusal)),
            _ => Ok(()),
        }
    }

    /// Runs a program, and waits for it. `limit` bounds the reply that carries its output.
    pub fn run(&self, program: &Program<'_>, limit: u64, deadline: Deadline) -> Result<Output> {
        let start = Request::GuestExec {
            path: program.path,
            arg: program.arguments,
            capture_output: true,
            input_data: STANDARD.encode(program.input),
        };
        let Started { pid } = self.call(&start, SMALL_REPLY, deadline)?;

        let mut pause = 5;
        while deadline.pause_ms(pause) && !deadline.has_passed() {
            pause = (pause * 2).min(500);
            let status: ExecStatus =
                match self.call(&Request::GuestExecStatus { pid }, limit, deadline) {
                    Ok(status) => status,
                    Err(_) if deadline.has_passed() => break,
                    Err(error) => return Err(error),
                };
            if status.exited {
                return status.into_output().ok_or_else(|| self.error(malformed()));
            }
        }
        let message = format!(
            "the command did not end in time, and may still be running as the guest's process {pid}"
        );
        Err(Error::timeout(message).fix("allow more with --timeout"))
    }

    fn connect(&self, deadline: Deadline) -> Result<Connection> {
        let fix = "the guest needs qemu-guest-agent installed; `ch-odorobo wait --for \
            agent` waits for it";
        let stream =
            vsock::connect(self.socket, self.port, deadline).map_err(|error| error.fix(fix))?;
        let mut connection = Connection(BufReader::new(stream));
        connection
            .synchronise()
            .map_err(|failure| self.error(failure))?;
        Ok(connection)
    }

    fn call<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
        limit: u64,
        deadline: Deadline,
    ) -> Result<T> {
        let mut connection = self.connect(deadline.at_most_seconds(60))?;
        connection
            .send(request)
            .map_err(|failure| self.error(failure))?;
        connection
            .receive(limit)
            .map_err(|failure| self.error(failure))
    }

    fn error(&self, failure: Failure) -> Error {
        match failure {
            Failure::Refused(reason) => {
                Error::guest(format!("the agent refused: {}", excerpt(&reason)))
            }
            Failure::Broken(error) => Error::guest(format!(
                "the agent on vsock port {} failed: {error}",
                self.port
            ))
            .caused_by(error),
        }
    }
}
