//! A VM's vsock device, and the guest agent behind it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::values::Cid;

/// The VMM's id for the vsock device.
pub const VSOCK_ID: &str = "odorobo-vsock";

/// The vsock port on which a guest offers SSH.
pub const SSH_PORT: u32 = 22;

/// The vsock port of an agent for which the manifest gives none.
pub const DEFAULT_AGENT_PORT: u32 = 1024;

/// A vsock device, through which the host reaches the guest without a network.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Vsock {
    /// The guest's vsock address. By default it is allocated from the host's registry.
    pub guest_cid: Option<Cid>,
    /// The Unix socket on the host. The default is `vsock.sock` in the VM's runtime folder.
    pub socket: Option<PathBuf>,
    /// Says that an agent listens on vsock in the guest.
    pub agent: Option<Agent>,
}

/// The guest agent, which listens on vsock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(description = ""))]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// The vsock port that it listens on.
    #[serde(default = "default_agent_port")]
    #[cfg_attr(feature = "schema", schemars(description = ""))]
    pub port: u32,
    /// Adds a vendor-data part that starts qemu-guest-agent on `port` at every boot.
    #[serde(default)]
    pub setup: bool,
    /// Adds a vendor-data part that runs the builtin agent, which needs only cloud-init.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub builtin: bool,
}

impl Agent {
    /// The name of the field that makes the seed start the agent, if `builtin` or `setup` is set.
    pub fn started_by(self) -> Option<&'static str> {
        if self.builtin {
            return Some("vsock.agent.builtin");
        }
        if self.setup {
            return Some("vsock.agent.setup");
        }
        None
    }
}

fn default_agent_port() -> u32 {
    DEFAULT_AGENT_PORT
}
