//! Finds out which seed a VM's next boot will read, and which its guest has booted with.

use odorobo_host::deadline::Deadline;
use odorobo_host::resources::{Booted, Staged};
use odorobo_model::config::IdentityKey;
use odorobo_model::diagnostic::Result;
use odorobo_model::diff::Seeds;
use odorobo_model::history::Step;
use odorobo_model::manifest::SEED_DISK_ID;
use odorobo_model::seed::{Seed, Summary};

use super::handle::{Machine, Vmm};

impl Machine {
    /// Makes `seed` the one that the next boot reads.
    pub fn stage_seed(&self, seed: Seed) -> Result<()> {
        let digest = seed.summary.digest;
        self.seed_slot().stage(seed)?;
        self.note_step(Step::SeedStaged(digest));
        Ok(())
    }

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
        let mut locked = slot.booted()?;
        let mut has_guest = vmm.has_guest();
        // The VMM locks the image that the guest has booted with, but holds no lock in the middle
        // of a reboot. It does not answer until the reboot is over, so ask it and then look again.
        if matches!((&locked, &staged), (Booted::NoImage, Staged::Image(_))) && has_guest {
            has_guest = self.vmm(deadline)?.has_guest();
            locked = slot.booted()?;
        }

        let is_unplugged = vmm.config().is_some_and(|config| {
            let mut ids = config.disks.iter().map(|disk| disk.id.as_deref());
            !ids.any(|id| id == Some(SEED_DISK_ID))
        });
        let mut booted = match locked {
            Booted::Image(seed) => Some(seed),
            Booted::NoImage if self.first_booted_with(launched, vmm) => Some(launched.clone()),
            Booted::NoImage | Booted::Unknown => None,
        };
        if !has_guest || is_unplugged {
            booted = None;
        }
        if let Some(booted) = &mut booted {
            booted.recover_host_name(self.record.id, &self.record.launched.manifest.desired);
            booted.recover_host_name(self.record.id, self.record.desired());
        }
        Ok(Seeds {
            booted,
            staged_by_apply: matches!(staged, Staged::Image(_)),
            is_link_broken: matches!(staged, Staged::Nothing),
            is_unplugged,
            staged: match staged {
                Staged::AtLaunch => Some(launched.clone()),
                Staged::Image(seed) => Some(seed),
                Staged::Nothing => None,
            },
        })
    }

    /// Whether the guest first booted with the seed of this launch, according to the digest in its
    /// OEM strings. The answer can be no if the guest booted on another VMM, or if the record comes
    /// from a backup.
    fn first_booted_with(&self, launched: &Summary, vmm: &Vmm) -> bool {
        let digest = vmm
            .config()
            .and_then(|config| config.platform.identity(IdentityKey::SeedDigest));
        match digest {
            Some(digest) => digest == launched.digest.to_string(),
            None => !self.record.launched.resumed,
        }
    }
}
