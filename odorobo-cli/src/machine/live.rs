//! Finds out which live changes and SSH keys a running guest actually has.

use odorobo_model::diff::{LiveChanges, Seeds};
use odorobo_model::seed::GuestKeys;

use super::handle::Machine;

impl Machine {
    /// The live changes in the record. The entry for offline vCPUs is left out if the guest has
    /// rebooted since it was written.
    pub fn live_changes(&self) -> LiveChanges {
        let mut live = self.record.findings.live.clone();
        live.offline_vcpus = live
            .offline_vcpus
            .filter(|offline| offline.boot == self.boot_mark().map(u32::from));
        live
    }

    /// How many vCPU threads the VMM has. Returns `None` unless a live resize may have made that
    /// number differ from the VMM's configuration.
    pub fn actual_vcpus(&self) -> Option<u32> {
        if !self.record.findings.live.has_resized_vcpus {
            return None;
        }
        self.vmm_lock()?.vcpu_count()
    }

    /// The guest's SSH keys as the record has them, updated if the guest has since booted with a
    /// new instance-id.
    pub fn guest_keys(&self, seeds: &Seeds) -> GuestKeys {
        let mut keys = self.record.guest_keys();
        let instance_id = self.record.applied.instance_id();
        if let Some(booted) = &seeds.booted
            && booted.instance_id.as_deref() == instance_id
        {
            keys.note_boot(instance_id, self.record.desired().authorized_keys());
        }
        keys
    }

    /// Whether a reboot would give the guest anything from the staged seed.
    pub fn has_seed_to_boot(&self, seeds: &Seeds) -> bool {
        let keys = self.guest_keys(seeds);
        let lines = self.record.desired().authorized_keys();
        let has_keys = keys.is_owed || keys.changes_for(lines).is_empty();
        let staged = seeds.staged.as_ref();
        staged.is_some_and(|staged| seeds.is_new_to_guest(staged, has_keys))
    }
}
