//! A series of requests to an agent, over as many connections as that takes.

use std::time::Instant;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;
use serde::de::DeserializeOwned;

use super::agent::Agent;
use super::protocol::{Connection, Failure, Reply, Request, SMALL_REPLY};
use super::vsock::Unreachable;

/// How long one try of a request that may be repeated can take.
const TRY_SECONDS: u64 = 60;

/// An agent that is busy with a client of someone else's turns us away, just as a closed port does.
/// So we try for this long, before we say that nothing listens.
const BUSY_SECONDS: u64 = 3;

/// How long an agent that has answered before may be gone.
const GONE_SECONDS: u64 = 60;

/// A connection to the responder is kept. One to qemu-guest-agent ends with each request, since it
/// keeps all other clients out.
pub struct AgentClient {
    pub agent: Agent,
    /// The most bytes in the line of a reply.
    pub reply_limit: u64,
    connection: Option<Connection>,
}

impl AgentClient {
    /// A line that connects when it is first used.
    pub fn new(agent: &Agent) -> Self {
        Self {
            agent: agent.clone(),
            reply_limit: SMALL_REPLY,
            connection: None,
        }
    }

    /// Connects, and returns whether the agent is our responder.
    pub fn has_responder(&mut self, deadline: Deadline) -> Result<bool> {
        let connection = self
            .take_connection(deadline)
            .map_err(|failure| self.agent.error(failure))?;
        let is_responder = connection.is_responder;
        self.keep(connection);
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
        self.keep(connection);
        Ok(reply)
    }

    /// Sends a request that does no harm if it arrives twice, until it is answered.
    pub fn call_until_answered<T: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        attachment: &[u8],
        deadline: Deadline,
    ) -> Result<Reply<T>, Failure> {
        let mut gone_too_long = None;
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
                    let limit = gone_too_long.get_or_insert(Deadline::in_seconds(GONE_SECONDS));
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

    fn keep(&mut self, connection: Connection) {
        if connection.is_responder {
            self.connection = Some(connection);
        }
    }
}
