//! What a host knows of a VM that its manifest does not say, and that must go with its disks to a
//! snapshot or to another host.

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::{NicSlots, VmFolder};
use odorobo_model::seed::{GuestKeys, PublicKeys};
use odorobo_model::spec::Spec;
use odorobo_model::values::Cid;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::known_disk::REPLACED_INODE;
use super::record::Record;
use super::replacement::Replacement;
use crate::files;

/// The facts about a VM that travel with its disks. The field names are part of the stored format,
/// and must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heritage {
    /// The VM's CID.
    pub cid: Option<Cid>,
    /// The PCI slots of its NICs, from which the guest derives their names.
    nic_slots: Option<NicSlots>,
    /// The SSH keys that its disks may hold.
    public_keys: PublicKeys,
    guest_keys: GuestKeys,
}

impl Heritage {
    /// What this record knows.
    pub fn of(record: &Record) -> Self {
        Self {
            cid: record.cid,
            nic_slots: record.findings.nic_slots.clone(),
            public_keys: record.public_keys(),
            guest_keys: record.guest_keys(),
        }
    }
}

impl Entry<'_> {
    /// Notes that the stopped VM is about to have disks from another time or another host. A VM that is
    /// new to this host is registered, with its CID if that is free.
    pub fn inherit(
        &mut self,
        heritage: &Heritage,
        spec: &Spec,
        folder: VmFolder,
        replacements: &[Replacement],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let mut record = match self.stored().valid() {
            Some(record) => record.clone(),
            None => {
                let mut record = Record::assumed(spec, folder);
                record.findings.disks = Some(record.applied_disks());
                record.findings.nic_slots = heritage.nic_slots.clone();
                record.cid = self.cid()?;
                if record.cid.is_none() && heritage.cid.is_some() && spec.desired.vsock.is_some() {
                    // If it is taken, the VM gets another at its start.
                    record.cid = self.assign(heritage.cid, warnings).ok();
                }
                record
            }
        };
        // Merge the inherited keys with the current ones, so that every key which a disk may hold
        // stays on record.
        let mut public_keys = record.public_keys();
        public_keys.add(&heritage.public_keys);
        record.findings.public_keys = Some(public_keys);
        record.findings.guest_keys = Some(heritage.guest_keys.clone());
        for disk in record.findings.disks.iter_mut().flatten() {
            let path = files::real_path(&disk.path);
            if replacements
                .iter()
                .any(|replacement| replacement.path == path)
            {
                disk.base = None;
                if let Some(location) = &mut disk.location {
                    location.inode = REPLACED_INODE;
                }
            }
        }
        self.registry.forget_host_keys(self.id);
        self.commit_findings(&record)
    }
}
