//! Finds out which seed a VM's next boot will read, and which its guest has booted with.

use odorobo_host::deadline::Deadline;
use odorobo_model::config::IdentityKey;
use odorobo_model::diagnostic::Result;
use odorobo_model::diff::Seeds;
use odorobo_model::seed::Summary;

use super::handle::{Machine, Vmm};

impl Machine {
    /// The VM's seeds, given what its VMM has just reported. A VM whose VMM is not up has none.
    pub fn seeds(&self, vmm: &Vmm, deadline: Deadline) -> Result<Seeds> {
        let Some(launched) = &self.record.launched.seed else {
            return Ok(Seeds::default());
        };
        if !vmm.is_up() {
            return Ok(Seeds::default());
        }
        let slot = self.seed_slot();
        let staged = slot.staged()?;
        let mut booted = slot.booted()?;
        let mut has_guest = vmm.has_guest();
        // No image is locked in the middle of a reboot either. The VMM answers only once a reboot
        // is over, so we ask it and then look again.
        if booted.is_none() && staged.is_some() && has_guest {
            has_guest = self.vmm(deadline)?.has_guest();
            booted = slot.booted()?;
        }

        if !has_guest {
            booted = None;
        } else if booted.is_none() && self.first_booted_with(launched, vmm) {
            booted = Some(launched.clone());
        }
        Ok(Seeds {
            staged_by_apply: staged.is_some(),
            staged: staged.or_else(|| Some(launched.clone())),
            booted,
        })
    }

    /// Whether the guest first booted with this seed. A resumed guest did so on another VMM, whose
    /// OEM strings it still has.
    fn first_booted_with(&self, launched: &Summary, vmm: &Vmm) -> bool {
        if !self.record.launched.resumed {
            return true;
        }
        let digest = vmm
            .config()
            .and_then(|config| config.platform.identity(IdentityKey::SeedDigest));
        digest == Some(&launched.digest.to_string())
    }
}
