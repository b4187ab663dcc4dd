//! Freezes and thaws a guest's filesystems, through its agent.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::de::IgnoredAny;

use super::agent::Agent;
use super::client::AgentClient;
use super::protocol::{Failure, Request};

/// Freezing can take long, because the guest first writes out all its cached data.
const FREEZE_SECONDS: u64 = 120;
const PING_SECONDS: u64 = 20;

/// The connection on which a guest was frozen. When it is dropped, the responder thaws the guest by
/// itself. qemu-guest-agent does not, and needs a call of [`thaw`].
pub struct Frozen {
    _client: AgentClient,
}

/// Why a freeze has failed, or was not confirmed.
pub struct NotFrozen {
    pub cause: Error,
    /// Whether the agent may have received the request, in which case the guest must still be
    /// thawed.
    pub may_be_frozen: bool,
}

pub fn freeze(agent: &Agent) -> Result<Frozen, NotFrozen> {
    let untouched = |cause| NotFrozen {
        cause,
        may_be_frozen: false,
    };
    let mut client = AgentClient::new(agent);
    let is_responder = client
        .has_responder(Deadline::in_seconds(PING_SECONDS))
        .map_err(untouched)?;
    let deadline = Deadline::in_seconds(FREEZE_SECONDS);
    match client.call::<IgnoredAny>(&Request::GuestFsfreezeFreeze {}, &[], deadline) {
        Ok(_) => Ok(Frozen { _client: client }),
        Err(Failure::Refused(reason)) if is_responder && reason.contains("has no command") => {
            let message = "its agent is from an earlier release, until the VM is restarted";
            Err(untouched(Error::guest(message)))
        }
        Err(failure) => Err(NotFrozen {
            may_be_frozen: !matches!(failure, Failure::Refused(_)),
            cause: agent.error(failure),
        }),
    }
}

/// Thaws the guest. This is harmless if the guest is not frozen.
pub fn thaw(agent: &Agent, deadline: Deadline) -> Result<()> {
    let reply =
        AgentClient::new(agent).call::<IgnoredAny>(&Request::GuestFsfreezeThaw {}, &[], deadline);
    reply.map(drop).map_err(|failure| agent.error(failure))
}
