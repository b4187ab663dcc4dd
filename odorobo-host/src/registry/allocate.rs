//! Chooses a VM's CID: the one that it asks for, the one that it has, or a new one from its id's
//! hash.

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::values::{Cid, Digest, VmId};

use super::agent_file::AgentAssignments;
use super::entry::Entry;
use super::format::Stored;
use super::store::{Claimant, Registry};
use crate::deadline::Deadline;

const MAX_ATTEMPTS: u32 = 1000;

/// The CIDs that a VM tries, in order, except those that the Odorobo agent has assigned.
fn candidates(id: VmId, agent: &AgentAssignments) -> impl Iterator<Item = Cid> {
    (0..MAX_ATTEMPTS)
        .filter_map(move |attempt| {
            let hash = Digest::of_parts(["cid", &id.to_string(), &attempt.to_string()]);
            // Below 2^31, no tool in a guest takes the number for a negative one.
            let number = u32::from_be_bytes(hash.prefix()) >> 1;
            Cid::try_from(i64::from(number)).ok()
        })
        .filter(|cid| agent.holder(*cid).is_none())
}

fn none_is_free() -> Error {
    Error::conflict("no free CID was found").fix("ask for one with `guest_cid`")
}

impl Registry {
    /// The CID that a start would get now. This changes nothing.
    pub fn predict_cid(&self, id: VmId, requested: Option<Cid>) -> Result<Cid> {
        let agent = AgentAssignments::read(&self.agent_file)?;
        let own = self.read(id)?.valid().and_then(|record| record.cid);
        if let Some(cid) = requested.or(agent.cid_of(id)).or(own) {
            return Ok(cid);
        }
        for cid in candidates(id, &agent) {
            let claimant = self.claimant(cid)?;
            if claimant.is_none() || claimant == Some(Claimant::Vm(id)) {
                return Ok(cid);
            }
        }
        Err(none_is_free())
    }

    /// The other VM that has been assigned this CID, by us or by the Odorobo agent. This changes
    /// nothing.
    pub fn other_holder_of(&self, cid: Cid, id: VmId) -> Result<Option<VmId>> {
        let mut holder = AgentAssignments::read(&self.agent_file)?.holder(cid);
        if let Some(Claimant::Vm(claimant)) = self.claimant(cid)?
            && self
                .read(claimant)?
                .valid()
                .is_some_and(|record| record.cid == Some(cid))
        {
            holder = Some(claimant);
        }
        Ok(holder.filter(|holder| *holder != id))
    }

    /// Drops another VM's claim if a crash left it behind.
    fn drop_if_abandoned(&self, cid: Cid, claimant: VmId) -> Result<()> {
        // While that VM's entry is locked, its start may be under way, and the claim must stay.
        let Ok(Some(entry)) = self.lock_before(claimant, Deadline::in_seconds(0)) else {
            return Ok(());
        };
        let is_abandoned = match entry.stored() {
            Stored::Absent => !self.is_leased(claimant)?,
            Stored::Valid(record) => record.cid != Some(cid),
            Stored::Damaged(_) => false,
        };
        if is_abandoned {
            entry.release(cid)?;
        }
        Ok(())
    }
}

impl Entry<'_> {
    /// The VM's CID. If the VM has no valid record, the CID is taken from its claim.
    pub fn cid(&self) -> Result<Option<Cid>> {
        if let Some(record) = self.stored().valid() {
            return Ok(record.cid);
        }
        for cid in self.marked_cids()? {
            if self.holds(cid)? {
                return Ok(Some(cid));
            }
        }
        Ok(None)
    }

    /// Claims a CID for the VM. It becomes an assignment when a record that names it is committed.
    pub fn assign(&self, requested: Option<Cid>, warnings: &mut Vec<Diagnostic>) -> Result<Cid> {
        let own = self.cid()?;
        let keeps_its_own = own.is_some() && (requested.is_none() || requested == own);
        let agent = match AgentAssignments::read(&self.registry.agent_file) {
            Ok(agent) => agent,
            // A damaged agent file must not stop a VM that already has its CID.
            Err(error) if keeps_its_own => {
                warnings.push(Diagnostic::warning(error.cause()));
                AgentAssignments::default()
            }
            Err(error) => return Err(error),
        };
        let from_agent = agent.cid_of(self.id);
        let Some(cid) = requested.or(from_agent).or(own) else {
            return self.claim_first_free(&agent);
        };

        let agent_file = self.registry.agent_file.display();
        if let Some(given) = from_agent
            && given != cid
        {
            let message = format!(
                "CID {cid} is asked for, and the Odorobo agent gave this VM {given} in {agent_file}"
            );
            return Err(
                Error::conflict(message).fix(format!("ask for {given}, or remove `guest_cid`"))
            );
        }
        let taken_by = |holder: String| {
            let fix = if requested.is_some() {
                "ask for another, or for none to have one allocated; `ch-odorobo rm` \
                    frees a VM's CID"
            } else {
                "ask for another with `guest_cid`, or `ch-odorobo rm` this VM to have \
                    a new one allocated"
            };
            Error::conflict(format!("CID {cid} is taken by {holder}")).fix(fix)
        };
        if let Some(holder) = agent.holder(cid)
            && holder != self.id
        {
            return Err(taken_by(format!(
                "the Odorobo agent's VM {holder}, in {agent_file}"
            )));
        }
        match self.claim_or_name_holder(cid)? {
            None => Ok(cid),
            Some(holder) => Err(taken_by(holder)),
        }
    }

    fn claim_first_free(&self, agent: &AgentAssignments) -> Result<Cid> {
        for cid in candidates(self.id, agent) {
            if self.claim(cid)? {
                return Ok(cid);
            }
        }
        Err(none_is_free())
    }

    /// Claims `cid`, even if a crashed start has left a claim on it. Otherwise returns who has it.
    fn claim_or_name_holder(&self, cid: Cid) -> Result<Option<String>> {
        if self.claim(cid)? {
            return Ok(None);
        }
        let claimant = self.registry.claimant(cid)?;
        if let Some(Claimant::Vm(holder)) = claimant {
            self.registry.drop_if_abandoned(cid, holder)?;
        }
        if self.claim(cid)? {
            return Ok(None);
        }
        Ok(Some(match claimant {
            Some(Claimant::Vm(holder)) => format!("the VM {}", self.registry.describe(holder)),
            Some(Claimant::Unknown(text)) => text,
            // It was free for a moment, and was taken again.
            None => "another VM".to_owned(),
        }))
    }
}
