//! The Odorobo agent's CID assignments, which we respect and never write.
//!
//! The agent replaces its file by rename, so reading it takes no lock.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::values::{Cid, VmId};
use serde::Deserialize;

use crate::files;

#[derive(Default)]
pub struct AgentAssignments {
    pub path: PathBuf,
    holders: HashMap<Cid, VmId>,
}

impl AgentAssignments {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Contents {
            version: u32,
            assignments: HashMap<VmId, Cid>,
        }
        let read = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let Some(bytes) = files::if_present(files::read_bounded(path, 64 << 20))? else {
                return Ok(HashMap::new());
            };
            let Contents {
                version,
                assignments,
            } = serde_json::from_slice(&bytes)?;
            let holders: HashMap<_, _> = assignments.iter().map(|(id, cid)| (*cid, *id)).collect();
            match version {
                1 | 2 if holders.len() == assignments.len() => Ok(holders),
                1 | 2 => Err("it gives one CID to two VMs".into()),
                _ => {
                    Err(format!("it has version {version}, and versions 1 and 2 are known").into())
                }
            }
        };
        let holders = read().cannot_at("read the Odorobo agent's CIDs in", path);
        let fix = |error: Error| {
            error.fix("repair that file, or move it away if no agent runs on this host")
        };
        Ok(Self {
            path: path.to_owned(),
            holders: holders.map_err(fix)?,
        })
    }

    pub fn holder(&self, cid: Cid) -> Option<VmId> {
        self.holders.get(&cid).copied()
    }

    pub fn cid_of(&self, id: VmId) -> Option<Cid> {
        self.holders
            .iter()
            .find(|(_, holder)| **holder == id)
            .map(|(cid, _)| *cid)
    }
}
