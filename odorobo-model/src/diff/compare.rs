//! Joins the three comparisons into one list: the manifests, the VMM's configuration and the seeds.

use std::path::{Path, PathBuf};

use super::class::Class;
use super::edits::edits_between;
use super::field::Field;
use super::hardware::{self, Drift};
use super::overrides::is_overridden;
use super::seeds::Seeds;
use crate::config::{VmConfig, VmInfo};
use crate::spec::EffectiveDesired;
use crate::values::Digest;

/// A VM whose VMM is up.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    /// The manifest that it was launched with.
    pub launched: &'a EffectiveDesired,
    /// What its VMM reports. A VMM that waits for a migration has no VM yet.
    pub info: Option<&'a VmInfo>,
    /// Its seeds.
    pub seeds: &'a Seeds,
    /// Gives the one spelling that all paths to a file of its host have in common.
    pub real_path: fn(&Path) -> PathBuf,
}

/// A VM as its manifest wants it.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// The manifest.
    pub desired: &'a EffectiveDesired,
    /// The configuration that a start would give the VMM.
    pub config: &'a VmConfig,
    /// The digest of the manifest's seed.
    pub seed: Option<Digest>,
}

/// One difference between a VM and its manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The wanted seed must be staged for the next boot.
    StageSeed,
    /// The guest has not booted with the wanted seed.
    BootSeed,
    /// The VMM's configuration is not the wanted one.
    Hardware(Drift),
    /// A field has been edited since the launch, and neither the VMM nor the seeds can tell more.
    Edited(Field),
    /// A field has been edited since the launch, and a stock flag takes its place.
    Overridden(Field),
}

impl Change {
    /// What this change takes.
    pub fn class(&self) -> Class {
        match self {
            Self::StageSeed => Class::Live,
            Self::BootSeed => Class::Reboot,
            Self::Hardware(drift) => drift.class(),
            Self::Edited(field) => field.class(),
            Self::Overridden(_) => Class::Never("a stock flag overrides it"),
        }
    }
}

/// Every difference between a VM and its manifest.
///
/// If the VMM has a VM, the hardware and the seed are compared as they really are. So a new `vcpus`
/// is listed as [`Change::Hardware`], and not at all if the VM already has that many. Any other
/// field is compared with the manifest of the launch, and is listed as [`Change::Edited`].
pub fn diff(observed: Observed<'_>, wanted: Wanted<'_>) -> Vec<Change> {
    let mut changes = seed_changes(observed, wanted.seed);
    if let Some(info) = observed.info {
        let drifts = hardware::between(&info.config, wanted.config, observed.real_path);
        changes.extend(drifts.into_iter().map(Change::Hardware));
    }
    for field in edits_between(observed.launched, wanted.desired) {
        if is_overridden(&field, wanted.desired, wanted.config) {
            changes.push(Change::Overridden(field));
        } else if observed.info.is_none() || !field.is_compared_in_vm() {
            changes.push(Change::Edited(field));
        }
    }
    changes
}

fn seed_changes(observed: Observed<'_>, wanted: Option<Digest>) -> Vec<Change> {
    let seeds = observed.seeds;
    // A seed can only be replaced. Adding or removing one is an edit of its own.
    if wanted.is_none() || (seeds.staged.is_none() && !seeds.is_link_broken) {
        return Vec::new();
    }
    let has_guest = observed.info.is_some_and(|info| info.state.has_guest());
    // No reboot brings back a disk that the VM no longer has.
    let needs_boot = has_guest && !seeds.is_unplugged && seeds.booted_digest() != wanted;
    // We can tell that the guest has rebooted only by the VMM's lock on an image that `apply` wrote.
    // So one is written before any reboot, even if it holds the same seed as the launch did.
    let lacks_image_to_watch = needs_boot && !seeds.staged_by_apply;

    let mut changes = Vec::new();
    if seeds.staged_digest() != wanted || lacks_image_to_watch {
        changes.push(Change::StageSeed);
    }
    if needs_boot {
        changes.push(Change::BootSeed);
    }
    changes
}
