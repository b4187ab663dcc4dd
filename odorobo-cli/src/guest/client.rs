//! Sends requests to an agent, and reconnects when necessary.

use std::time::Instant;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;
use serde::de::DeserializeOwned;

use super::agent::Agent;
use super::protocol::{Connection, Failure, Reply, Request, SMALL_REPLY};
use super::vsock::Unreachable;

/// The time limit for one attempt at a request that can be repeated.
const TRY_SECONDS: u64 = 60;

/// How long to retry a refused connection before reporting that nothing listens. An agent that is
/// busy with another program refuses connections just as a closed port does.
const BUSY_SECONDS: u64 = 3;

/// How long a repeatable request waits for an agent that has stopped listening to come back.
const GONE_SECONDS: u64 = 60;

/// A client of either agent. It keeps a connection to the responder open between requests. It
/// closes a connection to qemu-guest-agent after each request, because that agent serves only one
/// client at a time.
pub struct AgentClient {
    pub agent: Agent,
    /// The largest size of a reply's line of JSON, in bytes.
    pub reply_limit: u64,
    connection: Option<Connection>,
}

impl AgentClient {
    /// Creates a client, which connects when it is first used.
    pub fn new(agent: &Agent) -> Self {
        Self {
            agent: agent.clone(),
            reply_limit: SMALL_REPLY,
            connection: None,
        }
    }

    /// Connects, and returns whether the agent is the responder.
    pub fn has_responder(&mut self, deadline: Deadline) -> Result<bool> {
        let connection = self
            .take_connection(deadline)
            .map_err(|failure| self.agent.error(failure))?;
        let is_responder = connection.is_responder;
        self.keep_if_responder(connection);
        Ok(is_responder)
    }

    /// Sends a request once.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        attachment: &[u8],
        deadline: Deadline,
    ) -> Result<Reply<T>, Failure> {
        let mut connection = self.take_connection(deadline)?;
        connection.set_deadline(deadline);
        connection.send(request, attachment)?;
        let reply = connection.receive(self.reply_limit)?;
        self.keep_if_responder(connection);
        Ok(reply)
    }

    /// Repeats a request until it is answered or fails for good. The request must be safe to carry
    /// out twice.
    pub fn call_until_answered<T: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        attachment: &[u8],
        deadline: Deadline,
    ) -> Result<Reply<T>, Failure> {
        let mut comeback_deadline = None;
        loop {
            let this_try = deadline.at_most_seconds(TRY_SECONDS);
            let failure = match self.call(request, attachment, this_try) {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let may_recover = match &failure {
                Failure::Broken(_)
                | Failure::Unreachable(Unreachable::Failed(_) | Unreachable::RefusedLate) => true,
                Failure::Unreachable(Unreachable::Refused) => {
                    let limit = comeback_deadline.get_or_insert(Deadline::in_seconds(GONE_SECONDS));
                    !limit.has_passed()
                }
                Failure::Unreachable(Unreachable::NoSocket(_))
                | Failure::Refused(_)
                | Failure::Malformed
                | Failure::TooLarge(_) => false,
            };
            if !may_recover || !deadline.pause_ms(100) {
                return Err(failure);
            }
        }
    }

    fn take_connection(&mut self, deadline: Deadline) -> Result<Connection, Failure> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let mut first_refusal = None;
        loop {
            let (failure, seconds) = match self.agent.connect(deadline) {
                Err(failure @ Failure::Unreachable(Unreachable::Refused)) => {
                    (failure, BUSY_SECONDS)
                }
                Err(failure @ Failure::Unreachable(Unreachable::RefusedLate)) => {
                    (failure, TRY_SECONDS)
                }
                connected => return connected,
            };
            deadline.pause_ms(100);
            let waited = first_refusal.get_or_insert_with(Instant::now).elapsed();
            if waited.as_secs() >= seconds || deadline.has_passed() {
                return Err(failure);
            }
        }
    }

    fn keep_if_responder(&mut self, connection: Connection) {
        if connection.is_responder {
            self.connection = Some(connection);
        }
    }
}
