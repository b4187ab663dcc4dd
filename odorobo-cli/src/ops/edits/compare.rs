//! Compares a running VM with a plan, and gives each difference its class.

use odorobo_host::files;
use odorobo_model::diff::{
    Abilities, Change, Class, DeviceChange, Drift, Observed, Seeds, Verdict, Wanted, classify, diff,
};
use odorobo_model::release::Behaviour;
use odorobo_model::seed::KeyChanges;
use odorobo_model::values::Arch;

use crate::machine::{Machine, Vmm};

/// A difference between a VM and its manifest, with the class that says how it can be applied.
pub struct Classed {
    pub change: Change,
    pub verdict: Verdict,
}

impl Classed {
    /// Whether it is the removal of a disk or a NIC that could be unplugged.
    pub fn is_live_removal(&self) -> bool {
        let Change::Hardware(Drift::Disk(change) | Drift::Nic(change)) = &self.change else {
            return false;
        };
        self.verdict.class == Class::Live && matches!(change, DeviceChange::Removed(_))
    }
}

/// Lists and classifies the differences between the VM and `wanted`. The VMM must be up.
pub fn classed_changes(
    machine: &Machine,
    vmm: &Vmm,
    seeds: &Seeds,
    wanted: Wanted<'_>,
) -> Vec<Classed> {
    let record = &machine.record;
    let disk_ids: Vec<String> = record
        .disks()
        .into_iter()
        .filter_map(|disk| disk.id)
        .collect();
    let observed = Observed {
        launched: &record.launched.manifest.desired,
        live: &machine.live_changes(),
        nics: &record.nics(),
        disk_ids: &disk_ids,
        info: vmm.info(),
        actual_vcpus: machine.actual_vcpus(),
        seeds,
        real_path: files::real_path,
    };
    let changes = diff(observed, wanted);
    if changes.is_empty() {
        return Vec::new();
    }
    let abilities = Abilities {
        arch: Arch::HOST,
        has_acpi_without_firmware: machine.vmm_has(Behaviour::HotplugWithoutFirmware) == Some(true),
    };
    let mut classed = Vec::new();
    for change in changes {
        let verdict = classify(&change, observed, wanted, abilities);
        classed.push(Classed { change, verdict });
    }
    classed
}

/// A change of keys for a VM that is not running.
pub fn keys_while_stopped(changes: KeyChanges) -> Classed {
    Classed {
        change: Change::Keys(changes),
        verdict: Class::Live.because("the agent edits authorized_keys, once the VM runs"),
    }
}
