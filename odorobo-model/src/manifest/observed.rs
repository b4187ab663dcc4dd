//! What Odorobo or `ch-odorobo info` reports about a VM. A manifest may hold such a report, which
//! does not affect the launch.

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
    /// The vsock address that the VMM has.
    pub vmm_guest_cid: Option<u64>,
    /// The host's end of the vsock device.
    pub vsock_socket: Option<String>,
    /// The socket of the VMM's API.
    pub api_socket: Option<String>,
    /// The socket of the guest's serial port.
    pub console_socket: Option<String>,
    /// The manifest's path.
    pub manifest: Option<String>,
    /// Whether that file no longer exists.
    pub manifest_is_gone: Option<bool>,
    /// The instance-id in the seed.
    pub instance_id: Option<String>,
    /// The digests of the seeds.
    pub seed: Option<ObservedSeeds>,
    /// Whether the guest has yet to boot with the staged seed.
    pub reboot_required: Option<bool>,
    /// Whether an edit waits for a restart.
    pub restart_required: Option<bool>,
    /// The edits that are not in force yet.
    pub pending: Option<Vec<ObservedEdit>>,
    /// The id of the VMM's process.
    pub pid: Option<u32>,
    /// When the VMM was started.
    pub started_at: Option<String>,
    /// The guest's IP addresses.
    pub addresses: Option<Vec<String>>,
    /// How the VM's last run ended.
    pub last_exit: Option<ObservedExit>,
}

/// How a VM has ended.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct ObservedExit {
    /// When it ended.
    pub at: Option<String>,
    /// Why it ended.
    pub reason: ExitReason,
    /// The evidence for the reason.
    pub detail: Option<String>,
}

/// Why a VM has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum ExitReason {
    /// The guest has powered off of its own accord.
    Poweroff,
    /// `stop`, or a client of the VMM's API, has ended it.
    Stopped,
    /// A signal from outside has ended the VMM.
    Killed,
    /// A vCPU or the VMM has failed.
    Failed,
    /// The guest has moved to another VMM.
    Migrated,
    /// The reason is not known.
    Unknown,
}

impl ExitReason {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Poweroff => "poweroff",
            Self::Stopped => "stopped",
            Self::Killed => "killed",
            Self::Failed => "failed",
            Self::Migrated => "migrated",
            Self::Unknown => "unknown",
        }
    }
}

/// An edit that is not in force yet.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
pub struct ObservedEdit {
    /// What it takes for the edit to come into force, such as `reboot` or `restart`.
    pub class: String,
    /// The part of the VM that it changes.
    pub what: String,
    /// How it changes that.
    pub change: String,
    /// Why it has its class.
    pub reason: String,
}

/// The digests of a VM's seeds.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct ObservedSeeds {
    /// The manifest's seed.
    pub desired: Option<String>,
    /// Whether the manifest could be read.
    pub desired_is_current: Option<bool>,
    /// The seed that the next boot will read.
    pub staged: Option<String>,
    /// The seed that the guest has booted with.
    pub booted: Option<String>,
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
