//! Joins the comparisons into one list: the seeds, the VMM's configuration, what the guest has
//! really done, the taps and the manifests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::edits::{edits_between, nic_edits};
use super::field::{Field, NicField};
use super::hardware::{self, DeviceChange, Drift, Transition};
use super::live::{DeviceKind, Growth, LiveChanges};
use super::overrides::is_overridden;
use super::seeds::Seeds;
use crate::config::{VmConfig, VmInfo};
use crate::manifest::{Network, SeedFile, nic_keys};
use crate::seed::{KeyChanges, Summary};
use crate::spec::EffectiveDesired;

/// A VM whose VMM is up.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    /// The manifest that it was launched with.
    pub launched: &'a EffectiveDesired,
    /// What has been changed since.
    pub live: &'a LiveChanges,
    /// How each NIC is set up on the host, by its key.
    pub nics: &'a BTreeMap<String, Network>,
    /// The ids of the disks that it has from a manifest.
    pub disk_ids: &'a [String],
    /// What its VMM reports. A VMM that waits for a migration has no VM yet.
    pub info: Option<&'a VmInfo>,
    /// How many vCPUs the guest has, where that may not be the number that was asked for.
    pub actual_vcpus: Option<u32>,
    /// Its seeds.
    pub seeds: &'a Seeds,
    /// Resolves a path on the VM's host, so that all paths to one file compare as equal.
    pub real_path: fn(&Path) -> PathBuf,
}

/// A VM as its manifest wants it.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// The manifest.
    pub desired: &'a EffectiveDesired,
    /// The configuration that a start would give the VMM.
    pub config: &'a VmConfig,
    /// The manifest's seed.
    pub seed: Option<&'a Summary>,
    /// The disks that are to grow.
    pub growths: &'a [Growth],
    /// The SSH keys that are to be added or revoked.
    pub keys: &'a KeyChanges,
    /// Whether the agent is to make those changes, so that changed keys alone need no reboot.
    pub keys_go_live: bool,
}

/// One difference between a VM and its manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The wanted seed must be staged for the next boot.
    StageSeed,
    /// The guest has not booted with the wanted seed.
    BootSeed,
    /// The guest does not have the wanted SSH keys.
    Keys(KeyChanges),
    /// The VM's hardware is not the wanted one.
    Hardware(Drift),
    /// The guest has all its vCPUs, and has not been seen to bring the new ones online.
    OfflineVcpus,
    /// A disk is to grow.
    Grow(Growth),
    /// The guest has been asked to eject the device with this id, and has not done so.
    Ejection(DeviceKind, String),
    /// The tap of the NIC with this key is to go to another bridge or VLAN.
    MoveTap(String),
    /// A field has been edited since the launch, and is not covered by any of the variants above.
    Edited(Field),
    /// A field has been edited since the launch, and a stock flag takes its place.
    Overridden(Field),
}

/// Every difference between a VM and its manifest.
///
/// If the VMM has a VM, the hardware and the seed are compared as they really are. So a new `vcpus`
/// is listed as [`Change::Hardware`], and not at all if the VM already has that many. Any other
/// field is compared with the manifest of the launch, and is listed as [`Change::Edited`].
pub fn diff(observed: Observed<'_>, wanted: Wanted<'_>) -> Vec<Change> {
    let mut changes = seed_changes(observed, wanted);
    if !wanted.keys.is_empty() {
        changes.push(Change::Keys(wanted.keys.clone()));
    }
    if let Some(info) = observed.info {
        let mut drifts = hardware::between(&info.config, wanted.config, observed.real_path);
        // A NIC that was plugged in is the VMM's last, wherever it stands in the manifest.
        if !are_nics_reordered(observed.launched, wanted.desired) {
            drifts.retain(|drift| *drift != Drift::Nic(DeviceChange::Reordered));
        }
        let left_to_guest = left_to_guest(observed, info, &drifts);
        changes.extend(drifts.into_iter().map(Change::Hardware));
        changes.extend(left_to_guest);
        changes.extend(tap_changes(observed, info, wanted));
    }
    changes.extend(wanted.growths.iter().cloned().map(Change::Grow));
    let lacks_addresses =
        changes.contains(&Change::BootSeed) && has_new_network_config(observed, wanted);
    for field in edits_between(observed.launched, wanted.desired) {
        // An edited `ip` is listed only until the guest has booted with the new network-config.
        if matches!(field, Field::Nic(_, NicField::Ip)) {
            if lacks_addresses {
                changes.push(Change::Edited(field));
            }
            continue;
        }
        if is_overridden(&field, wanted.desired, wanted.config) {
            changes.push(Change::Overridden(field));
        } else if observed.info.is_none() || !field.is_compared_in_vm() {
            changes.push(Change::Edited(field));
        }
    }
    changes
}

fn has_new_network_config(observed: Observed<'_>, wanted: Wanted<'_>) -> bool {
    let digest_in =
        |seed: Option<&Summary>| Some(seed?.files.get(&SeedFile::NetworkConfig)?.digest);
    digest_in(observed.seeds.booted.as_ref()) != digest_in(wanted.seed)
}

fn are_nics_reordered(old: &EffectiveDesired, new: &EffectiveDesired) -> bool {
    let old_keys = nic_keys(&old.networks);
    let old_position = |key: &String| old_keys.iter().position(|old_key| old_key == key);
    !nic_keys(&new.networks)
        .iter()
        .filter_map(old_position)
        .is_sorted()
}

fn seed_changes(observed: Observed<'_>, wanted: Wanted<'_>) -> Vec<Change> {
    let seeds = observed.seeds;
    // Only a replaced seed is handled here. `edits_between` reports one that is added or removed.
    let Some(seed) = wanted.seed else {
        return Vec::new();
    };
    if seeds.staged.is_none() && !seeds.is_link_broken {
        return Vec::new();
    }
    let has_guest = observed.info.is_some_and(|info| info.state.has_guest());
    let has_keys = wanted.keys.is_empty() || wanted.keys_go_live;
    // A reboot does not help if the seed's disk has been unplugged.
    let needs_boot = has_guest && !seeds.is_unplugged && seeds.is_new_to_guest(seed, has_keys);
    // The only sign that the guest has rebooted is the VMM's lock on an image that `apply` wrote.
    // So an image is staged before any reboot, even if it holds the same seed as the launch did.
    let lacks_image_to_watch = needs_boot && !seeds.staged_by_apply;

    let mut changes = Vec::new();
    if seeds.staged_digest() != Some(seed.digest) || lacks_image_to_watch {
        changes.push(Change::StageSeed);
    }
    if needs_boot {
        changes.push(Change::BootSeed);
    }
    changes
}

/// The changes that the VMM has accepted, and that the guest has not carried out yet. A change that
/// one of `drifts` already covers is left out.
fn left_to_guest(observed: Observed<'_>, info: &VmInfo, drifts: &[Drift]) -> Vec<Change> {
    let mut changes = Vec::new();
    if !info.state.has_guest() {
        return changes;
    }
    let config = &info.config;

    if !drifts.iter().any(|drift| matches!(drift, Drift::Vcpus(_))) {
        if let Some(values) = unmet(observed.actual_vcpus, config.cpus.boot) {
            changes.push(Change::Hardware(Drift::Vcpus(values)));
        } else if let Some(offline) = observed.live.offline_vcpus
            && Some(offline.first) < config.cpus.boot
        {
            changes.push(Change::OfflineVcpus);
        }
    }
    if config.memory.has_virtio_mem()
        && !drifts.iter().any(|drift| matches!(drift, Drift::Memory(_)))
        && let Some(values) = unmet(info.actual_memory, config.memory.requested())
    {
        changes.push(Change::Hardware(Drift::Memory(values)));
    }

    for (id, kind) in &observed.live.unplugged {
        let added = DeviceChange::Added(Some(id.clone()));
        let is_wanted_again =
            drifts.contains(&Drift::Disk(added.clone())) || drifts.contains(&Drift::Nic(added));
        if info.is_ejecting(id) && !is_wanted_again {
            changes.push(Change::Ejection(*kind, id.clone()));
        }
    }
    changes
}

fn unmet<T: PartialEq>(actual: Option<T>, requested: Option<T>) -> Option<Transition<T>> {
    if actual.is_none() || actual == requested {
        return None;
    }
    Some(Transition {
        from: actual,
        to: requested,
    })
}

/// The edits of NICs that do not show in the VMM's configuration, such as a new bridge. A NIC that
/// the VMM lacks, or has with another tap or MAC address, is reported as a [`Drift`] instead.
fn tap_changes(observed: Observed<'_>, info: &VmInfo, wanted: Wanted<'_>) -> Vec<Change> {
    let networks = &wanted.desired.networks;
    let mut changes = Vec::new();
    for (index, key) in nic_keys(networks).into_iter().enumerate() {
        let network = &networks[index];
        let (Some(earlier), Some(nic)) =
            (observed.nics.get(&key), info.nic_with(network.mac_address))
        else {
            continue;
        };
        let planned = wanted.config.nics.get(index);
        if planned.is_none_or(|planned| planned.tap != nic.tap) {
            continue;
        }
        let mut must_move = observed.live.moving_taps.contains(&key);
        for field in nic_edits(&key, earlier, network) {
            match field {
                Field::Nic(_, NicField::Bridge | NicField::Vlan) => must_move = true,
                // The comparison of seeds covers a new `ip`.
                Field::Nic(_, NicField::Ip) => {}
                _ => changes.push(Change::Edited(field)),
            }
        }
        if must_move {
            changes.push(Change::MoveTap(key));
        }
    }
    changes
}
