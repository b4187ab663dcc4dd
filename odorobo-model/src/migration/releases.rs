//! Which releases of the VMM can hand a running guest to which.

use crate::diagnostic::{Error, Result};
use crate::release::{Behaviour, Release};
use crate::values::Arch;

/// A VMM accepts a guest from this many releases before its own.
const RELEASES_ACCEPTED: u32 = 2;

/// Fails if a live migration from this release can corrupt the guest, or if the release is unknown.
pub fn check_source_release(source: Option<Release>, arch: Arch) -> Result<()> {
    let cause = match source {
        Some(release) if !release.has(Behaviour::MigrationCorruptsMemory, arch) => return Ok(()),
        Some(release) => format!("the VM runs on {release} of the VMM"),
        None => "the VM's VMM does not tell its release".to_owned(),
    };
    let message =
        format!("{cause}, and a live migration from a release before v54 can corrupt the guest");
    Err(Error::vmm(message).fix("use --offline, or accept the risk with --allow-old-vmm"))
}

/// Fails unless the target's VMM takes a running guest from the source's.
pub fn check_releases(source: Release, target: Release) -> Result<()> {
    let cause = if target < source {
        "a running guest cannot move to an older release"
    } else if target.number() - source.number() > RELEASES_ACCEPTED {
        "a running guest can move forward by two releases at most"
    } else {
        return Ok(());
    };
    let message =
        format!("the target has {target} of the VMM, the VM runs on {source}, and {cause}");
    Err(Error::vmm(message).fix("use --offline, or install a release there that fits"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(number: u32) -> Release {
        Release::from_version(&number.to_string()).unwrap()
    }

    #[test]
    fn a_guest_moves_to_the_same_release_and_the_next_two() {
        let fits = |target| check_releases(release(54), release(target)).is_ok();
        assert_eq!(
            [53, 54, 55, 56, 57].map(fits),
            [false, true, true, true, false]
        );
    }

    #[test]
    fn only_a_source_that_is_known_to_be_new_is_safe() {
        let is_safe = |source| check_source_release(source, Arch::X86_64).is_ok();
        let sources = [None, Some(release(53)), Some(release(54))];
        assert_eq!(sources.map(is_safe), [false, false, true]);
    }
}
