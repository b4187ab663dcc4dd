//! Chooses a VM's CID: the one it asks for, the one it has, or a new one by hashing its id.

use std::time::Duration;

use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::values::{Cid, Digest, VmId};

use super::agent_file::AgentAssignments;
use super::{Entry, Registry, Stored};

/// The CIDs that a VM tries, in order. They stay below 2^31, where no guest tool takes them for negative.
fn candidates(id: VmId) -> impl Iterator<Item = Cid> {
    (0..1000).filter_map(move |attempt| {
        let hash = Digest::of_parts(["cid", &id.to_string(), &attempt.to_string()]);
        Cid::try_from(i64::from(u32::from_be_bytes(hash.prefix()) >> 1)).ok()
    })
}

fn exhausted() -> Error {
    Error::host("no free CID was found").fix("ask for one with `guest_cid`")
}

impl Registry {
    /// The CID that a start would get now. Changes nothing.
    pub fn predict_cid(&self, id: VmId, requested: Option<Cid>) -> Result<Cid> {
        let agent = AgentAssignments::read(&self.agent_file)?;
        if let Some(cid) = requested
            .or(agent.cid_of(id))
            .or(self.read(id)?.whole().and_then(|record| record.cid))
        {
            return Ok(cid);
        }
        for cid in candidates(id).filter(|cid| agent.holder(*cid).is_none()) {
            if self
                .claimant(cid)?
                .is_none_or(|claimant| claimant == id.to_string())
            {
                return Ok(cid);
            }
        }
        Err(exhausted())
    }

    /// Drops a claim that a crash left behind. Its VM's lock shows that no start is under way.
    fn drop_if_abandoned(&self, cid: Cid, claimant: VmId) -> Result<()> {
        let Ok(Some(entry)) = self.lock_within(claimant, Duration::ZERO) else {
            return Ok(());
        };
        let abandoned = match &entry.stored {
            Stored::Absent => !self.is_running(claimant)?,
            Stored::Whole(record) => record.cid != Some(cid),
            Stored::Damaged(_) => false,
        };
        if abandoned {
            entry.release(cid)
        } else {
            Ok(())
        }
    }
}

impl Entry<'_> {
    /// The CID that the VM has. Without a whole record, its own claim says which.
    pub fn cid(&self) -> Result<Option<Cid>> {
        if let Some(record) = self.stored.whole() {
            return Ok(record.cid);
        }
        for cid in self.marked()? {
            if self.holds(cid)? {
                return Ok(Some(cid));
            }
        }
        Ok(None)
    }

    /// Claims a CID for the VM. It is an assignment once a record that names it is committed.
    pub fn assign(&self, requested: Option<Cid>, warnings: &mut Vec<Diagnostic>) -> Result<Cid> {
        let own = self.cid()?;
        let agent = match AgentAssignments::read(&self.registry.agent_file) {
            // The agent's damage keeps no VM from the CID that it already has.
            Err(error) if own.is_some() && requested.is_none_or(|cid| Some(cid) == own) => {
                warnings.push(Diagnostic::warning(error.cause()));
                AgentAssignments::default()
            }
            agent => agent?,
        };
        let (agents, file) = (agent.cid_of(self.id), agent.path.display());
        let Some(cid) = requested.or(agents).or(own) else {
            for cid in candidates(self.id).filter(|cid| agent.holder(*cid).is_none()) {
                if self.claim(cid)? {
                    return Ok(cid);
                }
            }
            return Err(exhausted());
        };
        if let Some(agents) = agents.filter(|agents| *agents != cid) {
            let error = Error::host(format!(
                "CID {cid} is asked for, and the Odorobo agent gave this VM {agents} in {file}"
            ));
            return Err(error.fix(format!("ask for {agents}, or remove `guest_cid`")));
        }
        let holder = match agent.holder(cid).filter(|holder| *holder != self.id) {
            Some(holder) => format!("the Odorobo agent's VM {holder}, in {file}"),
            None => match self.claim_or_name_holder(cid)? {
                Some(holder) => holder,
                None => return Ok(cid),
            },
        };
        Err(Error::host(format!("CID {cid} is taken by {holder}")).fix(match requested {
            Some(_) => "ask for another, or for none to have one allocated; `ch-odorobo rm` frees a VM's CID",
            None => "ask for another with `guest_cid`, or `ch-odorobo rm` this VM to have a new one allocated",
        }))
    }

    fn claim_or_name_holder(&self, cid: Cid) -> Result<Option<String>> {
        if self.claim(cid)? {
            return Ok(None);
        }
        let claimant = self.registry.claimant(cid)?.unwrap_or_default();
        let holder = claimant.parse().ok();
        holder
            .map(|holder| self.registry.drop_if_abandoned(cid, holder))
            .transpose()?;
        let name = || {
            holder.map_or(claimant, |holder| {
                format!("the VM {}", self.registry.describe(holder))
            })
        };
        Ok((!self.claim(cid)?).then(name))
    }
}
