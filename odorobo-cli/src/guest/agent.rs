//! Connects to the agent in a guest, which is either qemu-guest-agent or the responder.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::de::IgnoredAny;

use super::excerpt::excerpt;
use super::protocol::{Connection, Failure, Request, SMALL_REPLY, ShutdownMode};
use super::vsock;

/// How long an agent may take to accept a connection. Waiting for the turn lock does not count.
const CONNECT_SECONDS: u64 = 60;

/// The address of a guest's agent.
#[derive(Clone)]
pub struct Agent {
    /// The VMM's vsock socket.
    pub socket: PathBuf,
    pub port: u32,
    /// The folder to lock while a connection is open, which is the VM's runtime folder.
    /// qemu-guest-agent serves one client at a time and refuses most others, so `ch-odorobo`
    /// processes take turns with this lock. The responder serves many clients, and needs no lock.
    pub turn_lock: Option<PathBuf>,
}

impl Agent {
    /// Succeeds if the agent answers.
    pub fn ping(&self, deadline: Deadline) -> Result<()> {
        self.connect(deadline.at_most_seconds(10))
            .map_err(|failure| self.error(failure))?;
        Ok(())
    }

    /// Asks the guest to shut down, and does not wait until it has.
    pub fn shut_down(&self, mode: ShutdownMode, deadline: Deadline) -> Result<()> {
        let ask = || {
            let mut connection = self.connect(deadline)?;
            connection.send(&Request::GuestShutdown { mode }, &[])?;
            // The agent answers this request only if it fails, so silence is success.
            connection.set_deadline(deadline.at_most_seconds(2));
            match connection.receive::<IgnoredAny>(SMALL_REPLY) {
                Err(refusal @ Failure::Refused(_)) => Err(refusal),
                _ => Ok(()),
            }
        };
        ask().map_err(|failure| self.error(failure))
    }

    pub(super) fn connect(&self, deadline: Deadline) -> Result<Connection, Failure> {
        let turn = self.await_turn(deadline)?;
        let deadline = deadline.at_most_seconds(CONNECT_SECONDS);
        let stream =
            vsock::open(&self.socket, self.port, deadline).map_err(Failure::Unreachable)?;
        Connection::open(stream, turn)
    }

    /// Waits for the turn lock. Returns `None` if none is needed or the folder cannot be locked,
    /// and the caller then connects without it.
    fn await_turn(&self, deadline: Deadline) -> io::Result<Option<File>> {
        let Some(Ok(folder)) = self.turn_lock.as_ref().map(File::open) else {
            return Ok(None);
        };
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Some(folder)),
                Err(TryLockError::Error(_)) => return Ok(None),
                Err(TryLockError::WouldBlock) => {}
            }
            deadline.remaining()?;
            deadline.pause_ms(3);
        }
    }

    /// Turns the failure of a request into an error for the user.
    pub fn error(&self, failure: Failure) -> Error {
        let failed = |cause: &str| {
            Error::guest(format!(
                "the agent on vsock port {} failed: {cause}",
                self.port
            ))
        };
        match failure {
            Failure::Unreachable(cause) => cause.into_error(&self.socket, self.port).fix(
                "`ch-odorobo wait --for agent` waits for the agent, and `ch-odorobo doctor` says \
                why there is none",
            ),
            Failure::Refused(reason) => {
                Error::guest(format!("the agent refused: {}", excerpt(&reason)))
            }
            Failure::Broken(error) if error.kind() == io::ErrorKind::TimedOut => {
                failed(&error.to_string())
                    .fix("the guest may be busy, paused or hung; `ch-odorobo doctor` looks at it")
                    .caused_by(error)
            }
            Failure::Broken(error) => failed(&error.to_string())
                .fix("the guest may have rebooted, or its agent restarted; `ch-odorobo wait` waits for it")
                .caused_by(error),
            Failure::Malformed => failed("its reply is malformed"),
            Failure::TooLarge(limit) => {
                failed(&format!("its reply is larger than {} MiB", limit >> 20))
            }
        }
    }
}
