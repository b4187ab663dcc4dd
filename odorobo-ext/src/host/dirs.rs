//! Where durable state and runtime files are kept.

use std::fs;
use std::path::{Path, PathBuf};

use super::files;
use crate::error::{Context, Error, Result};
use crate::manifest::VmId;

#[derive(Clone, Debug)]
pub struct Dirs {
    pub state: PathBuf,
    pub runtime: PathBuf,
}

pub fn path_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

impl Dirs {
    pub fn from_env() -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let state = path_from_env("ODOROBO_STATE_DIR").or_else(|| match user {
            0 => Some("/var/lib/odorobo".into()),
            _ => Some(
                path_from_env("XDG_STATE_HOME")
                    .or(path_from_env("HOME").map(|home| home.join(".local/state")))?
                    .join("odorobo"),
            ),
        });
        let state = state.ok_or_else(|| {
            Error::new("there is no home folder to keep state in").fix("set ODOROBO_STATE_DIR")
        })?;
        let runtime = path_from_env("ODOROBO_RUNTIME_DIR").unwrap_or_else(|| match user {
            0 => "/run/odorobo".into(),
            _ => path_from_env("XDG_RUNTIME_DIR")
                .or_else(|| {
                    Some(format!("/run/user/{user}").into())
                        .filter(|folder: &PathBuf| folder.is_dir())
                })
                .map_or_else(
                    || format!("/dev/shm/odorobo-{user}").into(),
                    |folder| folder.join("odorobo"),
                ),
        });
        Ok(Self {
            state: absolute(&state)?,
            runtime: absolute(&runtime)?,
        })
    }

    pub fn vm_folder(&self, id: VmId) -> VmFolder {
        VmFolder(self.runtime.join("vms").join(id.to_string()))
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    let path: PathBuf = std::path::absolute(path)
        .cannot_at("resolve", path)?
        .components()
        .collect();
    if path.to_str().is_none() {
        return Err(Error::new(format!(
            "{} is not UTF-8, which the VMM needs",
            path.display()
        ))
        .fix("use another folder"));
    }
    Ok(path)
}

/// `vms/<id>` in the runtime folder. The sockets in it have Odorobo's names.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct VmFolder(PathBuf);

impl VmFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn runtime(&self) -> &Path {
        self.0.ancestors().nth(2).unwrap_or(&self.0)
    }

    pub fn api_socket(&self) -> PathBuf {
        self.0.join("ch.sock")
    }

    pub fn console_socket(&self) -> PathBuf {
        self.0.join("console.sock")
    }

    pub fn vsock_socket(&self) -> PathBuf {
        self.0.join("vsock.sock")
    }

    /// The guest's console, where the VMM cannot serve it on a socket.
    pub fn console_log(&self) -> PathBuf {
        self.0.join("console.log")
    }

    /// What a detached VMM prints.
    pub fn vmm_log(&self) -> PathBuf {
        self.0.join("vmm.log")
    }

    pub fn passt_socket(&self, nic: usize) -> PathBuf {
        self.0.join(format!("passt{nic}.sock"))
    }

    pub fn create(&self) -> Result<()> {
        let made = [self.runtime(), &self.0]
            .into_iter()
            .try_for_each(files::private_folder);
        made.map_err(|error| error.fix("set ODOROBO_RUNTIME_DIR to a folder of your own"))
    }

    /// Removes the files that we and the VMM make here, and the folder unless it holds anything else.
    pub fn remove(&self) -> Result<()> {
        for name in files::names_in(&self.0)? {
            let of_passt = name.starts_with("passt")
                && [".sock", ".repair", ".log", ".pid"]
                    .iter()
                    .any(|end| name.ends_with(end));
            if of_passt || ["ch.sock.lock", "console.log", "vmm.log"].contains(&&*name) {
                files::remove(&self.0.join(name))?;
            }
        }
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }
}
