//! Finds what is pending for a VM without looking at its disks or asking its guest.

use odorobo_host::env::Dirs;
use odorobo_host::launch::gather_facts;
use odorobo_host::registry::{Record, SettledSize};
use odorobo_host::resources::disk_growth;
use odorobo_model::diff::{Change, DiskField, Field, Seeds, Wanted};
use odorobo_model::manifest::Storage;
use odorobo_model::plan::{Plan, StartOptions};
use odorobo_model::seed::{KeyChanges, Summary};
use odorobo_model::spec::{EffectiveDesired, Spec};

use super::compare::{Classed, classed_changes, keys_while_stopped};
use super::edit::{Edit, State};
use super::words::{describe, edit_of_field, fields_in_force_at_once};
use crate::machine::{Machine, Vmm};

/// How a running VM differs from its manifest.
pub struct Pending {
    /// Every edit that is not in force, including those that have no effect.
    edits: Vec<Edit>,
    /// Whether every disk has the `base` and `size` of the manifest. If not, only `apply` can say
    /// what that takes.
    disks_fit: bool,
}

impl Pending {
    /// Compares the VM with `spec`, whose seed is `seed`. Returns `None` if that cannot be planned,
    /// which `apply` and `doctor` report.
    pub fn of(
        machine: &Machine,
        vmm: &Vmm,
        seeds: &Seeds,
        spec: &Spec,
        seed: Option<&Summary>,
        dirs: &Dirs,
    ) -> Option<Self> {
        let record = &machine.record;
        // If the manifest came through a pipe, it is not known which folder the relative paths in
        // its `vmm_args` started in.
        if spec.origin.path.is_none() && !spec.desired.vmm_args.is_empty() {
            return None;
        }
        let mut dirs = dirs.clone();
        dirs.runtime = record.launched.folder.runtime().to_owned();
        let options = StartOptions {
            stock_flags: record.launched.command_line().ok()?.vm_part(),
            incoming: None,
        };
        let plan = Plan::new(spec, &options, &gather_facts(spec, &dirs)).ok()?;
        let mut cid = None;
        if let Some(request) = &plan.resources.cid {
            let predicted = || machine.registry.predict_cid(record.id, None).ok();
            cid = request.exactly.or(record.cid).or_else(predicted);
        }

        let guest_keys = machine.guest_keys(seeds);
        let mut keys = KeyChanges::default();
        if seed.is_some() && record.launched.seed.is_some() {
            keys = guest_keys.changes_for(spec.desired.authorized_keys());
        }
        let disks = spec.desired.storage.iter();
        let growths: Vec<_> = disks
            .filter_map(|disk| disk_growth::wanted_by_record(disk, record))
            .collect();
        let wanted = Wanted {
            desired: &spec.desired,
            config: &plan.config_with(cid),
            seed,
            growths: &growths,
            keys: &keys,
            keys_go_live: true,
        };

        let mut edits = Vec::new();
        for field in fields_in_force_at_once(record.desired(), &spec.desired) {
            edits.push(edit_of_field(&field));
        }
        let changes = classed_changes(machine, vmm, seeds, wanted);
        edits.extend(changes.iter().filter_map(describe));
        let has_size =
            |disk: &Storage| record.settled_size(&disk.id) == Some(SettledSize(disk.size));
        let is_new_base = |classed: &Classed| {
            matches!(
                classed.change,
                Change::Edited(Field::Disk(_, DiskField::Base))
            )
        };
        let disks_fit =
            spec.desired.storage.iter().all(has_size) && !changes.iter().any(is_new_base);
        Some(Self { edits, disks_fit })
    }

    /// Copies from `wanted` to `launched` each section whose edits have all been made live.
    pub fn update(&self, launched: &mut EffectiveDesired, wanted: &EffectiveDesired) {
        let has_taken = |what| !self.edits.iter().any(|edit| edit.what == what);
        if has_taken("cpus") && has_taken("memory") {
            launched.compute = wanted.compute.clone();
        }
        if has_taken("disks") && self.disks_fit {
            launched.storage = wanted.storage.clone();
        }
        if has_taken("nics") {
            launched.networks = wanted.networks.clone();
        }
    }

    /// The pending edits, from the least disruptive class to the most.
    pub fn into_edits(mut self) -> Vec<Edit> {
        self.edits.retain(|edit| edit.state == State::Pending);
        self.edits.sort_by_key(|edit| edit.class);
        self.edits
    }
}

/// The pending edits of a VM that is not running. Its next start applies everything but a change of
/// keys that `apply --live` has asked for.
pub fn pending_while_stopped(record: &Record) -> Vec<Edit> {
    let keys = record.guest_keys();
    let changes = keys.changes_for(record.desired().authorized_keys());
    if !keys.is_owed || changes.is_empty() {
        return Vec::new();
    }
    Vec::from_iter(describe(&keys_while_stopped(changes)))
}
