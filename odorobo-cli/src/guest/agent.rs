//! A client for qemu-guest-agent. It serves one client at a time, so each request has its own connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_host::stream::{Deadline, Stream};
use odorobo_model::diagnostic::{Error, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{excerpt, vsock};
use crate::vmm::Machine;

/// Enough for any reply that carries no program's output.
pub const SMALL_REPLY: u64 = 1 << 20;
/// The agent keeps 16 MiB of each stream, and sends them in base64.
pub const LARGEST_REPLY: u64 = 48 << 20;

/// Resets the agent's parser, and comes back in front of its next answer.
const DELIMITER: u8 = 0xff;

pub struct Agent<'a> {
    socket: &'a Path,
    port: u32,
}

pub struct Output {
    /// As a shell gives it: 128 and the signal's number, for a program that was killed.
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub truncated: bool,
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

fn read_until(reader: &mut impl BufRead, end: u8, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match reader.take(limit).read_until(end, &mut bytes)? as u64 {
        _ if bytes.last() == Some(&end) => Ok(bytes),
        count if count == limit => Err(io::Error::other(format!(
            "its reply is larger than {} MiB",
            limit >> 20
        ))),
        _ => Err(io::Error::other("it closed the connection")),
    }
}

fn read_reply<T: DeserializeOwned>(reader: &mut impl BufRead, limit: u64) -> io::Result<Result<T>> {
    match serde_json::from_slice(&read_until(reader, b'\n', limit)?) {
        Ok(Reply {
            error: Some(Refusal { desc }),
            ..
        }) => Ok(Err(Error::invalid(format!(
            "the agent refused: {}",
            excerpt(&desc)
        )))),
        Ok(Reply {
            value: Some(value), ..
        }) => Ok(Ok(value)),
        _ => Err(io::Error::other("its reply is malformed")),
    }
}

fn request(command: &str, arguments: Value) -> Vec<u8> {
    format!("{}\n", json!({"execute": command, "arguments": arguments})).into_bytes()
}

impl<'a> Agent<'a> {
    pub fn of(machine: &'a Machine) -> Result<Self> {
        let none = || {
            let error = Error::invalid(format!("{} has no guest agent", machine.name()));
            error.fix("add `vsock: {agent: {setup: true}}` to its manifest, and restart it")
        };
        Ok(Self {
            port: machine.record.agent_port.ok_or_else(none)?,
            socket: vsock::socket_of(machine)?,
        })
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::invalid(format!(
            "the agent on vsock port {} failed: {error}",
            self.port
        ))
    }

    /// Connects, and gets past whatever an earlier client left half said.
    fn connect(&self, deadline: Deadline) -> Result<BufReader<Stream>> {
        let fix = "the guest needs qemu-guest-agent installed; `ch-odorobo wait --for agent` waits for it";
        let mut stream =
            vsock::connect(self.socket, self.port, deadline).map_err(|error| error.fix(fix))?;
        let token = std::process::id();
        let sync = [
            vec![DELIMITER],
            request("guest-sync-delimited", json!({"id": token})),
        ]
        .concat();
        stream
            .write_all(&sync)
            .map_err(|error| self.failure(&error))?;
        let mut reader = BufReader::new(stream);
        let echo = read_until(&mut reader, DELIMITER, SMALL_REPLY)
            .and_then(|_| read_reply::<u32>(&mut reader, SMALL_REPLY));
        if echo.map_err(|error| self.failure(&error))?? != token {
            return Err(self.failure(&io::Error::other("it answered another request")));
        }
        Ok(reader)
    }

    fn call<T: DeserializeOwned>(
        &self,
        request: &[u8],
        limit: u64,
        deadline: Deadline,
    ) -> Result<T> {
        let mut reader = self.connect(deadline.within(60))?;
        reader
            .get_mut()
            .write_all(request)
            .and_then(|()| read_reply(&mut reader, limit))
            .map_err(|error| self.failure(&error))?
    }

    pub fn ping(&self, deadline: Deadline) -> Result<()> {
        self.connect(deadline.within(10)).map(drop)
    }

    /// `mode` is `powerdown` or `reboot`. The agent answers this only when it fails.
    pub fn shut_down(&self, mode: &str, deadline: Deadline) -> Result<()> {
        let mut reader = self.connect(deadline)?;
        let stream = reader.get_mut();
        stream
            .write_all(&request("guest-shutdown", json!({"mode": mode})))
            .map_err(|error| self.failure(&error))?;
        stream.deadline = deadline.within(2);
        read_reply::<IgnoredAny>(&mut reader, SMALL_REPLY).map_or(Ok(()), |reply| reply.map(drop))
    }

    /// Runs a program as root, and waits for it. `limit` bounds the reply that carries its output.
    pub fn run(
        &self,
        program: &str,
        arguments: &[String],
        input: &[u8],
        limit: u64,
        deadline: Deadline,
    ) -> Result<Output> {
        let mut exec = json!({"path": program, "arg": arguments, "capture-output": true});
        if !input.is_empty() {
            exec["input-data"] = STANDARD.encode(input).into();
        }
        let Started { pid } = self.call(&request("guest-exec", exec), SMALL_REPLY, deadline)?;
        let mut pause = 5;
        while deadline.pause(pause) && !deadline.has_passed() {
            pause = (pause * 2).min(500);
            let status: ExecStatus = match self.call(
                &request("guest-exec-status", json!({"pid": pid})),
                limit,
                deadline,
            ) {
                Err(_) if deadline.has_passed() => break,
                status => status?,
            };
            if status.exited {
                let code = status.exitcode.or(status.signal.map(|signal| signal | 128));
                let output = code
                    .zip(STANDARD.decode(status.out_data).ok())
                    .zip(STANDARD.decode(status.err_data).ok());
                let ((code, stdout), stderr) = output
                    .ok_or_else(|| self.failure(&io::Error::other("its reply is malformed")))?;
                return Ok(Output {
                    code,
                    stdout,
                    stderr,
                    truncated: status.out_truncated || status.err_truncated,
                });
            }
        }
        let error = Error::invalid(format!(
            "the command did not end in time, and may still be running as the guest's process {pid}"
        ));
        Err(error.fix("allow more with --timeout"))
    }
}
