//! Runs a program in a guest, and collects its output after it has ended. Both agents support this.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::Deserialize;

use super::agent::Agent;
use super::client::AgentClient;
use super::protocol::{Base64, Failure, Request, SMALL_REPLY};

/// The exit code that is reported if the program's own code is unknown, or does not fit in a byte.
const OTHER_CODE: u8 = 255;

/// A program to run in the guest, as root and with no shell.
pub struct Program<'a> {
    pub path: &'a str,
    pub arguments: &'a [String],
}

/// The exit code and the output of a program that has ended.
pub struct Output {
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the agent has cut either stream short.
    pub truncated: bool,
}

#[derive(Deserialize)]
pub(super) struct Started {
    pub pid: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Status {
    exited: bool,
    exitcode: Option<i64>,
    signal: Option<i64>,
    out_data: Base64,
    err_data: Base64,
    out_truncated: bool,
    err_truncated: bool,
    /// How much of a poll's attachment is standard output. The rest is standard error.
    pub stdout_size: usize,
}

impl Status {
    /// The exit code as a shell reports it: 128 plus the signal's number if the program was killed.
    /// Returns `None` while the program still runs.
    pub fn code(&self) -> Option<u8> {
        if !self.exited {
            return None;
        }
        let of_signal = self.signal.map(|signal| signal.saturating_add(128));
        let code = self.exitcode.or(of_signal);
        let fitting = code.and_then(|code| u8::try_from(code).ok());
        Some(fitting.unwrap_or(OTHER_CODE))
    }
}

impl Agent {
    /// Runs a shell script that prints little, and returns its standard output. This fails at once
    /// if the first connection fails, whereas [`run`](Self::run) retries for a few seconds.
    pub fn query(&self, script: &str, deadline: Deadline) -> Result<String> {
        self.connect(deadline)
            .map_err(|failure| self.error(failure))?;
        let shell = Program {
            path: "/bin/sh",
            arguments: &["-c".into(), script.into()],
        };
        let output = self.run(&shell, &[], SMALL_REPLY, deadline)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs a program, and waits for it. `limit` bounds the reply that carries its output.
    pub fn run(
        &self,
        program: &Program<'_>,
        input: &[u8],
        limit: u64,
        deadline: Deadline,
    ) -> Result<Output> {
        let start = Request::GuestExec {
            path: program.path,
            arg: program.arguments,
            capture_output: true,
            input_data: Base64(input.to_vec()),
        };
        // This request is not repeated, since the program would then run twice.
        let mut client = AgentClient::new(self);
        let started = client.call::<Started>(&start, &[], deadline);
        let pid = started
            .map_err(|failure| not_started(self, program, failure))?
            .value
            .pid;

        client.reply_limit = limit;
        let mut pause = 5;
        while deadline.pause_ms(pause) && !deadline.has_passed() {
            pause = (pause * 2).min(500);
            let status: Status = client
                .call_until_answered(&Request::GuestExecStatus { pid }, &[], deadline)
                .map_err(|failure| outcome_unknown(self, pid, failure, deadline))?
                .value;
            if let Some(code) = status.code() {
                return Ok(Output {
                    code,
                    stdout: status.out_data.0,
                    stderr: status.err_data.0,
                    truncated: status.out_truncated || status.err_truncated,
                });
            }
        }
        Err(timed_out(pid))
    }
}

/// The error for a program that could not be started.
pub(super) fn not_started(agent: &Agent, program: &Program<'_>, failure: Failure) -> Error {
    let is_command_line = matches!(failure, Failure::Refused(_)) && program.path.contains(' ');
    let error = agent.error(failure);
    if is_command_line {
        return error.fix("there is no shell: give the words apart, or put `sh -c` before them");
    }
    error
}

/// The error for a program that was started, and whose status can no longer be read.
pub(super) fn outcome_unknown(
    agent: &Agent,
    pid: i64,
    failure: Failure,
    deadline: Deadline,
) -> Error {
    if deadline.has_passed() {
        return timed_out(pid);
    }
    let cause = agent.error(failure);
    let message = format!(
        "the command was started as the guest's process {pid}, and its outcome is not known: {}",
        cause.cause()
    );
    Error::guest(message)
        .fix("the VM has stopped or rebooted, or its agent has restarted; see what the command did before you run it again")
        .caused_by(cause)
}

fn timed_out(pid: i64) -> Error {
    let message = format!(
        "the command did not end in time, and may still be running as the guest's process {pid}"
    );
    Error::timeout(message).fix(
        "allow more with --timeout; a child that is to run on in the background needs its output \
        redirected",
    )
}
