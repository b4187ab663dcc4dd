//! What the payloads ask cloud-init to do, for commands that say what a change will bring about.

use crate::diagnostic::Place;
use crate::manifest::Secret;

/// What a seed file asks of cloud-init. The names are cloud-init's own, never the user's text.
#[derive(Debug, Default)]
pub struct CloudInitTasks {
    /// The cloud-config keys that take effect at every boot, and `boothooks` if there are any.
    pub every_boot: Vec<&'static str>,
    /// The keys that take effect once for each instance-id, and `scripts` if there are any.
    pub first_boot: Vec<&'static str>,
    /// The value of `ssh_deletekeys`, where it is set.
    pub deletes_host_keys: Option<bool>,
    /// Whether there are parts that we do not look into, such as templates.
    pub opaque: bool,
    /// Whether the file is meant for Ignition, and not for cloud-init.
    pub ignition: bool,
    /// The parts that are cloud-configs.
    pub configs: Vec<CloudConfigKeys>,
}

/// A cloud-config that parsed. It is kept so that cloud-init's own validator can check it too.
#[derive(Debug)]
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

    pub(super) fn add_first_boot(&mut self, name: &'static str) {
        if !self.first_boot.contains(&name) {
            self.first_boot.push(name);
        }
    }
}
