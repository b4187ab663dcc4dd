//! The seed that a VM is launched with, as a resource.

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::seed::Seed;

use super::resource::{Holdings, Resource, VmContext};
use super::seed_slot::SeedSlot;

/// The seed that a VM is launched with. What it leaves behind goes with the VM's runtime folder.
pub struct SeedDisk {
    /// Where the VMM will look for it.
    pub slot: SeedSlot,
    /// The seed. Without one, the slot is only emptied of what an earlier launch left.
    pub seed: Option<Seed>,
    /// Whether the VMM may come to run under Landlock.
    pub for_landlock: bool,
}

impl Resource for SeedDisk {
    /// The seed was checked with its manifest, and needs nothing of the host but memory.
    fn check(&self, _: &VmContext<'_>, _: &mut Vec<Diagnostic>) -> Result<()> {
        Ok(())
    }

    fn acquire(self, _: &VmContext<'_>, holdings: &mut Holdings) -> Result<()> {
        let Some(seed) = self.seed else {
            return self.slot.remove();
        };
        self.slot.remove_staged()?;
        let image = self.slot.install(seed, self.for_landlock)?;
        holdings.descriptors.push(image.into());
        Ok(())
    }
}
