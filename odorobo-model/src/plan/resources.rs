//! What a VM needs from the host beside its configuration.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::manifest::Forward;
use crate::values::{Digest, VmId};

/// Where a VM's VMM listens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sockets {
    pub api: Option<PathBuf>,
    pub vsock: Option<PathBuf>,
    pub console: Option<PathBuf>,
}

impl Sockets {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.api, &self.vsock, &self.console]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tap {
    pub name: String,
    /// Whether the user chose the name, and so may mean a tap that exists.
    pub named: bool,
    pub bridge: Option<String>,
    pub vlan: Option<u16>,
    pub mtu: Option<u16>,
}

/// The same on every host, as a migration needs. It holds 48 bits of hash, and a clash is refused by the alias.
pub fn derived_name(vm: VmId, nic: &str) -> String {
    format!(
        "odo{}",
        Digest::of_parts(["tap", &vm.to_string(), nic]).short()
    )
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passt {
    pub socket: PathBuf,
    pub mtu: Option<u16>,
    pub forward: Vec<Forward>,
}
