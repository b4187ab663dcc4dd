//! What the payloads ask cloud-init to do, for commands that say what a change will bring about.

use std::collections::BTreeMap;

use crc32fast::Hasher;

use crate::diagnostic::Place;
use crate::manifest::{Secret, SeedFile};

/// What a seed file asks of cloud-init. The names are cloud-init's own, never the user's text.
#[derive(Clone, Debug, Default)]
pub struct CloudInitTasks {
    /// The cloud-config keys that take effect at every boot, and `boothooks` if there are any.
    pub every_boot: Vec<&'static str>,
    /// The keys that take effect once for each instance-id, and `scripts` if there are any. Each has
    /// a checksum of its values.
    pub first_boot: BTreeMap<&'static str, u32>,
    /// The value of `ssh_deletekeys`, where it is set.
    pub deletes_host_keys: Option<bool>,
    /// Whether there are parts whose work is not listed here, such as templates.
    pub opaque: bool,
    /// Whether it keeps cloud-init from using vendor-data.
    pub turns_off_vendor_data: bool,
    /// The program that the file is meant for, if that is not cloud-init.
    pub other_reader: Option<OtherReader>,
    /// The parts that are cloud-configs.
    pub configs: Vec<CloudConfigKeys>,
}

/// A program that reads the seed in place of cloud-init.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherReader {
    /// Ignition, as in Fedora CoreOS and Flatcar.
    Ignition,
    /// Talos Linux.
    Talos,
}

/// A cloud-config that parsed. It is kept so that cloud-init's own validator can check it too.
#[derive(Clone, Debug)]
pub struct CloudConfigKeys {
    /// Where it starts.
    pub place: Place,
    /// Its text, unpacked.
    pub bytes: Secret,
    /// Those of its top-level keys that cloud-init knows.
    pub keys: Vec<&'static str>,
}

impl CloudInitTasks {
    pub(super) fn add_every_boot(&mut self, name: &'static str) {
        if !self.every_boot.contains(&name) {
            self.every_boot.push(name);
        }
    }

    pub(super) fn add_first_boot(&mut self, name: &'static str, checksum: u32) {
        fold_into(self.first_boot.entry(name).or_default(), checksum);
    }
}

/// A checksum for each key that takes effect at a first boot, and for the scripts. Comparing those
/// of two seeds shows which keys were edited. Each has only 16 bits, so that it cannot be used to
/// confirm a guessed password.
pub fn first_boot_checksums(tasks: &BTreeMap<SeedFile, CloudInitTasks>) -> BTreeMap<String, u16> {
    let mut checksums = BTreeMap::new();
    for (&name, &checksum) in tasks.values().flat_map(|tasks| &tasks.first_boot) {
        fold_into(checksums.entry(name).or_default(), checksum);
    }
    let shorten = |(name, checksum): (&str, u32)| (name.to_owned(), (checksum >> 16) as u16);
    checksums.into_iter().map(shorten).collect()
}

fn fold_into(total: &mut u32, checksum: u32) {
    let mut hasher = Hasher::new_with_initial(*total);
    hasher.update(&checksum.to_be_bytes());
    *total = hasher.finalize();
}
