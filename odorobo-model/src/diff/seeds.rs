//! The seeds that a VM has, and what must happen for it to have another.

use crate::seed::Summary;
use crate::values::Digest;

/// The seeds of a VM whose VMM is up. Both are `None` if it was launched without a seed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seeds {
    /// The seed that the next boot will read.
    pub staged: Option<Summary>,
    /// Whether that seed is an image that `apply` wrote, and not the one from the launch.
    pub staged_by_apply: bool,
    /// The seed that the guest has booted with. It is also `None` while there is no guest, and where
    /// it is not known: for a resumed guest that was launched elsewhere with another seed, and
    /// after the seed was unplugged.
    pub booted: Option<Summary>,
    /// Whether the VMM's path to the seed leads nowhere. No seed is staged then.
    pub is_link_broken: bool,
    /// Whether the seed's disk has been removed from the VM.
    pub is_unplugged: bool,
}

impl Seeds {
    /// The digest of the staged seed.
    pub fn staged_digest(&self) -> Option<Digest> {
        self.staged.as_ref().map(|seed| seed.digest)
    }

    /// Whether a boot with `seed` would give the guest anything that it lacks. `has_keys` says that
    /// the guest has the seed's `ssh_authorized_keys` already, or will get them through its agent.
    pub fn is_new_to_guest(&self, seed: &Summary, has_keys: bool) -> bool {
        let Some(booted) = &self.booted else {
            return true;
        };
        let lacks_nothing = has_keys && booted.differs_only_in_keys(seed);
        booted.digest != seed.digest && !lacks_nothing
    }

    /// The digest of the booted seed.
    pub fn booted_digest(&self) -> Option<Digest> {
        self.booted.as_ref().map(|seed| seed.digest)
    }
}
