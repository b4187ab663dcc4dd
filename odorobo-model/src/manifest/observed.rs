//! What Odorobo reports about a VM. It is read, and does not affect the launch.

use serde::{Deserialize, Serialize};

/// Odorobo's report on a VM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct Observed {
    /// What the VM is doing.
    pub status: Status,
    /// The node that it is on.
    pub node: Option<String>,
    /// Its state, as the VMM names it.
    pub cloud_hypervisor_state: Option<String>,
    /// What went wrong, if anything did.
    pub error: Option<String>,
    /// The guest's vsock address.
    pub vsock_guest_cid: Option<u32>,
}

/// What a VM is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Its state is not known.
    #[default]
    Unknown,
    /// It has not booted yet.
    Pending,
    /// It is running.
    Running,
    /// It is not running.
    Stopped,
    /// It has failed, or its state cannot be read.
    Error,
}
