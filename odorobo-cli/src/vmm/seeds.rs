//! A VM's staged seed, which its next boot will read, and the one that its guest has booted with.

use odorobo_host::resources::seed_slot::SeedSlot;
use odorobo_host::stream::Deadline;
use odorobo_model::config::oem_value;
use odorobo_model::diagnostic::Result;
use odorobo_model::seed::Summary;

use super::{Machine, Vmm};

#[derive(Default)]
pub struct Seeds {
    pub staged: Option<Summary>,
    /// None without a guest; and for a resumed guest that was launched elsewhere with another seed.
    pub booted: Option<Summary>,
}

impl Machine {
    pub fn slot(&self) -> SeedSlot {
        SeedSlot::of(&self.record.folder)
    }

    pub fn seeds(&self, vmm: &Vmm, deadline: Deadline) -> Result<Seeds> {
        let launched = self
            .record
            .launched
            .as_ref()
            .filter(|_| !matches!(vmm, Vmm::Absent | Vmm::Starting));
        let Some(launched) = launched else {
            return Ok(Seeds::default());
        };
        let slot = self.slot();
        let staged = slot.staged()?;
        let mut booted = slot.booted()?;
        let mut has_guest = vmm.has_guest();
        // No image is locked in the middle of a reboot either, and the VMM answers only once that is over.
        if booted.is_none() && staged.is_some() && has_guest {
            has_guest = self.vmm(deadline)?.has_guest();
            booted = slot.booted()?;
        }
        let first_launched_with = vmm
            .config()
            .and_then(|config| oem_value(config, "seed-digest"));
        let same_seed =
            !self.record.resumed || first_launched_with == Some(&launched.digest.to_string());
        let booted = booted
            .or_else(|| same_seed.then(|| launched.clone()))
            .filter(|_| has_guest);
        Ok(Seeds {
            staged: staged.or_else(|| Some(launched.clone())),
            booted,
        })
    }
}
