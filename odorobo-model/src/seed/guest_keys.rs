//! Tracks which `ssh_authorized_keys` a guest has, and works out which to add and to revoke.
//!
//! cloud-init installs these keys once for each instance-id, and never removes one. Where it is not
//! known whether a guest has a key, the key is added or revoked again, which does no harm.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::public_keys::PublicKeys;

/// The keys of `ssh_authorized_keys` in one guest. It is stored as it is, so the names of its fields
/// must not change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestKeys {
    /// The keys that it may have been given. No other key is ever revoked.
    delivered: PublicKeys,
    /// The delivered keys that have been removed from `ssh_authorized_keys`, but that a payload
    /// still had when it was last read.
    in_payloads: PublicKeys,
    /// The lines that it is known to have.
    installed: BTreeSet<String>,
    /// The instance-id with which cloud-init last installed keys.
    instance_id: Option<String>,
    /// Whether `apply --live` has been asked for a change that is not made yet.
    pub is_owed: bool,
}

/// What must happen in a guest for it to have the manifest's keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyChanges {
    /// The lines to install. One takes the place of any line with the same key.
    pub add: Vec<String>,
    /// The keys to remove.
    pub revoke: PublicKeys,
}

impl KeyChanges {
    /// Whether the guest has the manifest's keys already.
    pub fn is_empty(&self) -> bool {
        self.add.is_empty() && self.revoke.is_empty()
    }
}

impl GuestKeys {
    /// The keys of a guest that has first booted with these lines.
    pub fn new(instance_id: Option<&str>, lines: &[String]) -> Self {
        let mut keys = Self::default();
        keys.note_boot(instance_id, lines);
        keys
    }

    /// Records a boot with these lines in the seed. cloud-init installs them only if the
    /// instance-id is new.
    pub fn note_boot(&mut self, instance_id: Option<&str>, lines: &[String]) {
        self.note_offer(&PublicKeys::of_lines(lines));
        if self.instance_id.as_deref() != instance_id {
            self.instance_id = instance_id.map(str::to_owned);
            self.installed = trimmed(lines);
        }
    }

    /// Notes keys that may reach the guest from now on.
    pub fn note_offer(&mut self, keys: &PublicKeys) {
        self.delivered.add(keys);
    }

    /// Records which delivered keys are no longer in `lines`, but are still in a payload.
    /// `in_manifest` has all keys of the manifest, from both `lines` and the payloads.
    pub fn note_payloads(&mut self, lines: &[String], in_manifest: &PublicKeys) {
        self.in_payloads = self.delivered.without(&PublicKeys::of_lines(lines));
        self.in_payloads.keep_only(in_manifest);
    }

    /// The keys that have left `ssh_authorized_keys`, and that a payload keeps from being revoked.
    pub fn kept_by_payloads(&self) -> &PublicKeys {
        &self.in_payloads
    }

    /// The changes that would give the guest exactly the keys in `lines`.
    pub fn changes_for(&self, lines: &[String]) -> KeyChanges {
        let unwanted = self.delivered.without(&PublicKeys::of_lines(lines));
        KeyChanges {
            add: trimmed(lines)
                .difference(&self.installed)
                .cloned()
                .collect(),
            revoke: unwanted.without(&self.in_payloads),
        }
    }

    /// Forgets that the guest has any line other than these. Call this before a revocation, so that
    /// a key which is wanted again after an interrupted revocation is installed again.
    pub fn doubt_all_but(&mut self, lines: &[String]) {
        let wanted = trimmed(lines);
        self.installed.retain(|line| wanted.contains(line));
    }

    /// Notes that the guest has these lines.
    pub fn note_installed(&mut self, lines: &[String]) {
        self.installed.extend(trimmed(lines));
    }

    /// Notes that the guest no longer has these keys.
    pub fn note_revoked(&mut self, keys: &PublicKeys) {
        self.delivered = self.delivered.without(keys);
    }
}

fn trimmed(lines: &[String]) -> BTreeSet<String> {
    lines.iter().map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: &str = "ssh-ed25519 AAAAann ann";
    const BEN: &str = "ssh-ed25519 AAAAben ben";

    fn lines(keys: &[&str]) -> Vec<String> {
        keys.iter().map(ToString::to_string).collect()
    }

    fn changes(add: &[&str], revoke: &[&str]) -> KeyChanges {
        KeyChanges {
            add: lines(add),
            revoke: PublicKeys::of_lines(&lines(revoke)),
        }
    }

    #[test]
    fn only_a_new_instance_id_installs_keys_and_no_boot_removes_any() {
        let mut keys = GuestKeys::new(Some("one"), &lines(&[ANN]));
        keys.note_boot(Some("one"), &lines(&[BEN]));
        assert_eq!(keys.changes_for(&lines(&[BEN])), changes(&[BEN], &[ANN]));
        keys.note_boot(Some("two"), &lines(&[BEN]));
        assert_eq!(keys.changes_for(&lines(&[BEN])), changes(&[], &[ANN]));
    }

    #[test]
    fn new_options_replace_the_line_and_revoke_nothing() {
        let keys = GuestKeys::new(Some("one"), &lines(&[ANN]));
        let restricted = format!("command=\"echo AAAA\" {ANN}");
        let wanted = lines(&[&restricted]);
        assert_eq!(keys.changes_for(&wanted), changes(&[&restricted], &[]));
    }

    #[test]
    fn a_key_is_revoked_once_no_payload_has_it_either() {
        let mut keys = GuestKeys::new(Some("one"), &lines(&[ANN]));
        keys.note_payloads(&[], &PublicKeys::of_lines(&lines(&[ANN, BEN])));
        assert_eq!(keys.changes_for(&[]), changes(&[], &[]));
        keys.note_payloads(&[], &PublicKeys::default());
        assert_eq!(keys.changes_for(&[]), changes(&[], &[ANN]));
    }

    #[test]
    fn a_key_whose_revocation_was_interrupted_is_added_again() {
        let mut keys = GuestKeys::new(Some("one"), &lines(&[ANN]));
        keys.doubt_all_but(&[]);
        assert_eq!(keys.changes_for(&lines(&[ANN])), changes(&[ANN], &[]));
    }
}
