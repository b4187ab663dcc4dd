//! Works out what an `apply` means for the guest's SSH keys.

use odorobo_host::registry::Record;
use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::manifest::KEYS_FIELD;
use odorobo_model::seed::{GuestKeys, KeyChanges, PublicKeys};
use odorobo_model::spec::Spec;

use super::observe::LockedVm;
use super::options::Options;
use crate::ops::edits::{Classed, keys_while_stopped};

/// The guest's keys as they stand once the manifest is recorded, and before the agent has changed
/// any.
pub struct Keys {
    /// Every key of every seed that the guest could read.
    of_all_seeds: PublicKeys,
    in_guest: GuestKeys,
    pub changes: KeyChanges,
}

impl Keys {
    pub fn of(vm: &LockedVm<'_>, spec: &Spec, options: Options) -> Self {
        let record = &vm.machine.record;
        let lines = spec.desired.authorized_keys();
        let mut of_all_seeds = record.public_keys();
        let mut in_guest = vm.machine.guest_keys(&vm.seeds);
        in_guest.note_payloads(lines, &spec.public_keys);
        if options.forget_removed_keys {
            of_all_seeds.keep_only(&spec.public_keys);
            in_guest.note_revoked(&in_guest.changes_for(lines).revoke);
            in_guest.doubt_all_but(lines);
            // Without an agent, nothing else can confirm that the guest has a new key.
            if spec.agent().is_none() {
                in_guest.note_installed(lines);
            }
        }
        // A VM that is not running gets its seed at its next start.
        if vm.vmm.is_up() {
            of_all_seeds.add(&spec.public_keys);
            in_guest.note_offer(&PublicKeys::of_lines(lines));
        }

        // A manifest without `cloud_init` says nothing about keys, so it locks nobody out.
        let mut changes = KeyChanges::default();
        if let (Some(seed), Some(launched)) = (&spec.seed, &record.launched.seed) {
            changes = in_guest.changes_for(lines);
            if !vm.vmm.is_up() && seed.summary.instance_id != launched.instance_id {
                // The next boot has a new instance-id, so cloud-init installs the keys.
                changes.add.clear();
            }
        }
        in_guest.is_owed = !changes.is_empty() && (in_guest.is_owed || options.live.is_some());
        Self {
            of_all_seeds,
            in_guest,
            changes,
        }
    }

    /// Whether `apply --live` has been asked for the changes, now or earlier.
    pub fn are_owed(&self) -> bool {
        self.in_guest.is_owed
    }

    /// The change of keys for a VM that is not running, if `apply --live` has asked for one.
    pub fn change_while_stopped(&self) -> Option<Classed> {
        self.are_owed()
            .then(|| keys_while_stopped(self.changes.clone()))
    }

    pub fn store_in(&self, record: &mut Record) {
        record.findings.public_keys = Some(self.of_all_seeds.clone());
        record.findings.guest_keys = Some(self.in_guest.clone());
    }

    /// Notes on the keys that have left the manifest and still give access. With `--live`, those
    /// that it revokes are left out, since its edits name them.
    pub fn notes(&self, spec: &Spec, options: Options) -> Vec<Diagnostic> {
        let mut given = self.of_all_seeds.clone();
        if options.live.is_some() {
            given = given.without(&self.changes.revoke);
        }
        let mut notes = Vec::from_iter(given.warning_if_removed(&spec.public_keys));
        let kept = self.in_guest.kept_by_payloads();
        if !kept.is_empty() {
            let note = Diagnostic::note(format!(
                "a key is not revoked while a payload has it too: {kept}"
            ));
            notes.push(
                note.fix("to revoke it, remove it there as well")
                    .at(spec.origin.place(KEYS_FIELD)),
            );
        }
        notes
    }
}
