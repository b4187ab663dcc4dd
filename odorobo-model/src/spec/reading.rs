//! What reading a manifest is told about the host.

use std::path::Path;

use crate::seed::{PayloadReader, Summary};
use crate::values::VmId;

/// The state folder of a server, where VMs run as root.
pub const SYSTEM_STATE_FOLDER: &str = "/var/lib/odorobo";

/// Whether a manifest's payloads are read, and whether they are checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// Read the payloads, and check them.
    All,
    /// As `All`, but user-data and vendor-data are not checked again in a seed that the VM has
    /// started with. The spec then has no tasks.
    Changed,
    /// As `All`, but a missing file or credential is passed over. The seed is then incomplete.
    AllowMissing,
    /// As `AllowMissing`, for credentials alone. Only the VM's unit may have those.
    AllowMissingCredentials,
    /// Read the payloads, and do not check them.
    ReadOnly,
    /// Do not read the payloads. The spec then has no seed.
    ManifestOnly,
}

/// The seeds that a VM has already started with. An error in such a seed does not stop the VM from
/// starting again.
#[derive(Default)]
pub struct SeedHistory {
    /// The seeds that this host has given it.
    pub seeds: Vec<Summary>,
    /// Whether the guest is being restored or migrated here, and so has already booted.
    pub is_resumed: bool,
}

/// The settings and callbacks with which a manifest is turned into a spec.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// How far they are read and checked.
    pub checks: Checks,
    /// Reads their files.
    pub reader: &'a PayloadReader<'a>,
    /// The host's state folder, which has the fetched images and the disks without a `uri`.
    pub state_folder: &'a Path,
    /// Looks a VM's history up. It is called only where that matters.
    pub history: &'a dyn Fn(VmId) -> SeedHistory,
}
