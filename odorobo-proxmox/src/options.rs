//! The inputs of an import, other than the guest's config.

use std::io;
use std::path::{Path, PathBuf};

use odorobo_model::values::InstanceId;

use crate::dns::Dns;
use crate::old_seed::OldSeed;
use crate::storage::Storages;
use crate::version::Version;

/// The most bytes to read of a config, a `storage.cfg` or a snippet. This is Proxmox's own limit.
pub const MAX_INPUT: usize = 1 << 20;

/// A function that reads a whole file. Cloud-init snippets are read through it.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

/// What an import needs to know that the guest's config does not say.
pub struct Options {
    /// The guest's number in Proxmox.
    pub vmid: u32,
    /// The architecture of the new host, such as `x86_64`.
    pub arch: &'static str,
    /// The storages of the Proxmox node.
    pub storages: Storages,
    /// The folder that holds the `cicustom` snippets, in place of their storage's folder.
    pub snippets_dir: Option<PathBuf>,
    /// The folder for private files. Without it, a password or a snippet is a blocker.
    pub secrets_dir: Option<PathBuf>,
    /// The instance-id that the guest has recorded, if the user knows it.
    pub instance_id: Option<InstanceId>,
    /// The contents of the guest's cloud-init drive.
    pub old_seed: Option<OldSeed>,
    /// The DNS settings of the node that last started the guest.
    pub node_dns: Option<Dns>,
    /// The version of qemu-server that last started the guest.
    pub version: Option<Version>,
    /// Whether the user vouches that a SeaBIOS guest also boots through UEFI.
    pub assume_uefi: bool,
    /// What to leave out: whole keys, and single options in the form `KEY.OPTION`.
    pub drop: Vec<String>,
}
