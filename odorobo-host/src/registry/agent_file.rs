//! The CIDs that the Odorobo agent has assigned. We respect its file, and never write it.
//!
//! The agent replaces the file by a rename, so reading it takes no lock.

use std::collections::HashMap;
use std::path::Path;

use odorobo_model::diagnostic::{Context, ErrorKind, Result};
use odorobo_model::values::{Cid, VmId};
use serde::Deserialize;

use crate::files;

const MAX_FILE: usize = 64 << 20;

#[derive(Default)]
pub(super) struct AgentAssignments {
    holders: HashMap<Cid, VmId>,
}

#[derive(Deserialize)]
struct AgentFile {
    version: u32,
    assignments: HashMap<VmId, Cid>,
}

impl AgentAssignments {
    /// Reads the agent's file. If there is none, the agent has assigned nothing.
    pub fn read(path: &Path) -> Result<Self> {
        Self::try_read(path)
            .cannot_at("read the Odorobo agent's CIDs in", path)
            .map_err(|error| {
                error
                    .with_kind(ErrorKind::Stored)
                    .fix("repair that file, or move it away if no agent runs on this host")
            })
    }

    fn try_read(path: &Path) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let Some(bytes) = files::if_present(files::read_bounded(path, MAX_FILE))? else {
            return Ok(Self::default());
        };
        let AgentFile {
            version,
            assignments,
        } = serde_json::from_slice(&bytes)?;
        if !matches!(version, 1 | 2) {
            return Err(format!("it has version {version}, and versions 1 and 2 are known").into());
        }
        let mut holders = HashMap::new();
        for (id, cid) in assignments {
            if holders.insert(cid, id).is_some() {
                return Err("it gives one CID to two VMs".into());
            }
        }
        Ok(Self { holders })
    }

    /// The VM to which the agent gave this CID.
    pub fn holder(&self, cid: Cid) -> Option<VmId> {
        self.holders.get(&cid).copied()
    }

    /// The CID that the agent gave to this VM.
    pub fn cid_of(&self, id: VmId) -> Option<Cid> {
        let (cid, _) = self.holders.iter().find(|(_, holder)| **holder == id)?;
        Some(*cid)
    }
}
