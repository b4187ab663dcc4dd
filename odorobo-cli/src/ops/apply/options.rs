//! The options of `apply`.

use std::time::Duration;

use odorobo_host::identity::Adopt;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub adopt: Adopt,
    /// The user vouches that the keys which have left the manifest have been removed from the guest
    /// too.
    pub forget_removed_keys: bool,
    /// Set if the VM's hardware and its guest may be changed.
    pub live: Option<Live>,
    /// If this is set, identities and addresses are not checked, because `sync` has checked them
    /// for all its files together.
    pub is_part_of_sync: bool,
}

#[derive(Clone, Copy)]
pub struct Live {
    /// Whether disks and NICs may be removed.
    pub unplug: bool,
    /// How long the guest has to do its part.
    pub timeout: Duration,
}
