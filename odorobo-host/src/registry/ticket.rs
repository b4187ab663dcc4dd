//! What the target of a migration has decided, kept so that a source which has missed the answer can
//! ask again at any later time.

use std::path::PathBuf;

use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::values::VmId;
use serde::{Deserialize, Serialize};

use super::store::{Registry, with_state_fix};
use crate::files;

/// A random number that tells one migration of a VM from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket(pub u64);

/// How a migration to this host stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TicketState {
    /// It has begun, and the VM is still the source's.
    Begun,
    /// The VM has become this host's, and may have run here.
    Accepted,
}

impl Registry {
    /// Returns `None` if this host was never the target of that migration.
    pub fn ticket_state(&self, id: VmId, ticket: Ticket) -> Result<Option<TicketState>> {
        let path = self.ticket_file(id, ticket);
        match files::if_present(std::fs::read(&path)).cannot_at("read", &path)? {
            Some(bytes) => serde_json::from_slice(&bytes).cannot_at("read", &path),
            None => Ok(None),
        }
    }

    /// Notes the state durably. The caller has locked the VM's disks.
    pub fn set_ticket_state(&self, id: VmId, ticket: Ticket, state: TicketState) -> Result<()> {
        let path = self.ticket_file(id, ticket);
        files::replace_json(&path, &state).map_err(with_state_fix)?;
        files::sync_folder(&path.with_file_name(""))
    }

    fn ticket_file(&self, id: VmId, ticket: Ticket) -> PathBuf {
        self.fence_file(id, &format!("{:016x}", ticket.0))
    }
}
