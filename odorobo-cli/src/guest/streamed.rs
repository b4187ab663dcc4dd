//! Runs a program through the responder, which streams its input and output while it runs.
//!
//! Every request may be repeated, so a dropped connection loses nothing and runs nothing twice.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Context, Result};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::de::IgnoredAny;

use super::agent::Agent;
use super::client::AgentClient;
use super::program::{Program, Started, Status, not_started, outcome_unknown};
use super::protocol::{Failure, Request};

/// One thread's handle to a program in the guest.
pub struct Streamed {
    client: AgentClient,
    /// The random id by which requests refer to this run of the program.
    id: String,
    pid: i64,
    /// How many polls and feeds of this handle have been answered. Requests are numbered, so that
    /// the responder can recognise a repeated one.
    polls: u64,
    feeds: u64,
}

/// The output of a program since it was last polled.
pub struct Piece {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Its exit code, once it has ended and all its output has been taken.
    pub code: Option<u8>,
}

/// Returns a random name, which will not collide with any other in the guest.
pub fn random_name() -> Result<String> {
    let mut random = [0; 16];
    getrandom(&mut random, GetRandomFlags::empty()).cannot("draw a random name")?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}

impl Streamed {
    /// Creates a handle to a program that is yet to be started.
    pub fn new(client: AgentClient) -> Result<Self> {
        Ok(Self {
            client,
            id: random_name()?,
            pid: 0,
            polls: 0,
            feeds: 0,
        })
    }

    /// Creates a second handle to the same program, for another thread. At most one handle may
    /// poll, and at most one may feed.
    pub fn share(&self) -> Self {
        Self {
            client: AgentClient::new(self.agent()),
            id: self.id.clone(),
            pid: self.pid,
            polls: 0,
            feeds: 0,
        }
    }

    pub fn start(&mut self, program: &Program<'_>, deadline: Deadline) -> Result<()> {
        let request = Request::OdoroboStart {
            id: &self.id,
            path: program.path,
            arg: program.arguments,
        };
        let started = self
            .client
            .call_until_answered::<Started>(&request, &[], deadline);
        self.pid = started
            .map_err(|failure| not_started(self.agent(), program, failure))?
            .value
            .pid;
        Ok(())
    }

    /// Returns the program's new output. If there is none, this waits a few seconds at most.
    pub fn poll(&mut self, deadline: Deadline) -> Result<Piece> {
        let request = Request::OdoroboPoll {
            id: &self.id,
            number: self.polls + 1,
        };
        let reply = self
            .client
            .call_until_answered::<Status>(&request, &[], deadline)
            .map_err(|failure| outcome_unknown(self.agent(), self.pid, failure, deadline))?;
        self.polls += 1;

        let mut stdout = reply.attachment;
        if reply.value.stdout_size > stdout.len() {
            return Err(self.agent().error(Failure::Malformed));
        }
        let stderr = stdout.split_off(reply.value.stdout_size);
        Ok(Piece {
            stdout,
            stderr,
            code: reply.value.code(),
        })
    }

    /// Sends input to the program, and waits until the responder has accepted it. An empty `input`
    /// closes the program's standard input.
    pub fn feed(&mut self, input: &[u8], deadline: Deadline) -> Result<()> {
        let request = Request::OdoroboFeed {
            id: &self.id,
            number: self.feeds + 1,
        };
        loop {
            let is_taken = self
                .client
                .call_until_answered::<bool>(&request, input, deadline)
                .map_err(|failure| outcome_unknown(self.agent(), self.pid, failure, deadline))?;
            if is_taken.value {
                self.feeds += 1;
                return Ok(());
            }
        }
    }

    /// Sends a signal to the program and its children. They are killed if that does not end them.
    pub fn stop(&mut self, signal: i32, deadline: Deadline) -> Result<()> {
        let request = Request::OdoroboStop {
            id: &self.id,
            signal,
        };
        self.client
            .call_until_answered::<IgnoredAny>(&request, &[], deadline)
            .map_err(|failure| self.agent().error(failure))?;
        Ok(())
    }

    /// Closes the reading end of the program's standard output, so that its next write fails.
    pub fn close_stdout(&mut self, deadline: Deadline) -> Result<()> {
        let request = Request::OdoroboCloseStdout { id: &self.id };
        self.client
            .call_until_answered::<IgnoredAny>(&request, &[], deadline)
            .map_err(|failure| outcome_unknown(self.agent(), self.pid, failure, deadline))?;
        Ok(())
    }

    /// Tells the responder that no more output is wanted. If the request is lost, the responder
    /// notices later by itself.
    pub fn forget(mut self) {
        let request = Request::OdoroboForget { id: &self.id };
        let _ = self
            .client
            .call::<IgnoredAny>(&request, &[], Deadline::in_seconds(2));
    }

    fn agent(&self) -> &Agent {
        &self.client.agent
    }
}
