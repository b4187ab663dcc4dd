//! The paths that a VM's VMM listens on, and the rules that they must keep.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::VmFolder;
use crate::config::VmConfig;
use crate::diagnostic::{Error, Result};
use crate::spec::Spec;

/// The longest path that a Unix socket's address holds.
const MAX_SOCKET_PATH: usize = 107;

/// The longest path of a vsock socket. A guest's connections arrive at that path plus `_PORT`.
pub const MAX_VSOCK_PATH: usize = MAX_SOCKET_PATH - "_4294967295".len();

/// Where a VM's VMM listens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sockets {
    /// The VMM's API.
    pub api: Option<PathBuf>,
    /// The host's end of the vsock device.
    pub vsock: Option<PathBuf>,
    /// The guest's serial port.
    pub console: Option<PathBuf>,
    /// The guest's virtio console.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub virtio_console: Option<PathBuf>,
}

impl Sockets {
    /// Those of the paths that the VM has.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.api, &self.vsock, &self.console, &self.virtio_console]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
    }

    /// The sockets of a configuration that does not have the manifest's vsock device yet.
    pub(super) fn of(spec: &Spec, config: &VmConfig, folder: &VmFolder) -> Self {
        let vsock = match &spec.desired.vsock {
            Some(own) => Some(own.socket.clone().unwrap_or_else(|| folder.vsock_socket())),
            None => config.vsock.as_ref().and_then(|stock| stock.socket.clone()),
        };
        Self {
            api: config.api_socket.as_ref().and_then(|api| api.path.clone()),
            vsock,
            console: config.serial_socket().map(Path::to_owned),
            virtio_console: config.virtio_console_socket().map(Path::to_owned),
        }
    }

    /// Checks that each of these paths, and of `others`, is used once and can be bound.
    pub(super) fn check<'a>(
        &'a self,
        others: impl Iterator<Item = &'a Path>,
        spec: &Spec,
        folder: &VmFolder,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        for path in self.paths().chain(others) {
            let is_vsock = self.vsock.as_deref() == Some(path);
            let limit = if is_vsock {
                MAX_VSOCK_PATH
            } else {
                MAX_SOCKET_PATH
            };
            let place_error = |error: Error| {
                if is_vsock {
                    return error.at(spec.origin.place("desired.vsock.socket"));
                }
                error
            };
            if !seen.insert(path) {
                return Err(place_error(named_twice(path)));
            }
            check_length(path, limit, folder).map_err(place_error)?;
        }
        Ok(())
    }
}

fn named_twice(path: &Path) -> Error {
    let shown = path.display();
    let message = format!("the socket path {shown} is named for two sockets");
    Error::invalid(message).fix("give each its own path")
}

fn check_length(path: &Path, limit: usize, folder: &VmFolder) -> Result<()> {
    let shown = path.display();
    let length = path.as_os_str().len();
    if length <= limit {
        return Ok(());
    }
    let fix = if path.starts_with(folder.path()) {
        "set ODOROBO_RUNTIME_DIR to a shorter path"
    } else {
        "choose a shorter path"
    };
    let message =
        format!("the socket path {shown} is {length} bytes long, and the limit is {limit}");
    Err(Error::invalid(message).fix(fix))
}
