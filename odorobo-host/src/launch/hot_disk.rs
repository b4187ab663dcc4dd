//! Gets one disk ready for a running VM, by the checks and the steps of a start.

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::DiskImage;

use super::disk_checks::DiskChecker;
use super::planned::PlannedLaunch;
use super::review::read_new_bases;
use crate::env::Environment;
use crate::registry::{KnownDisk, Leniency, Record, SettledSize};
use crate::resources::{Holdings, Resource, disk, disk_history, fetched_base};

/// A disk of a plan that is to be plugged in.
pub struct HotDisk<'a> {
    /// The plan of the VM's manifest.
    pub planned: &'a PlannedLaunch,
    /// The disk.
    pub image: &'a DiskImage,
    /// The environment, for finding `qemu-img`.
    pub env: &'a Environment,
}

impl HotDisk<'_> {
    /// Finds what would keep the VM from having the disk. This changes nothing.
    pub fn check(&self, record: &Record) -> Result<KnownDisk> {
        let known_disks = record.disks();
        let mut checker = DiskChecker {
            plan: &self.planned.plan,
            context: &self.planned.context(&known_disks, self.env),
            leniency: &mut Leniency::default(),
            // `rehearse` gives the same warnings.
            warnings: &mut Vec::new(),
        };
        let known = checker.check_image(self.image)?;
        disk::check_unused(self.image)?;
        Ok(known)
    }

    /// Checks the disk, fetches its base and creates it if need be, and adds it to `record`.
    pub fn acquire(&self, record: &mut Record, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let image = self.image;
        fetched_base::fetch_all([image], self.env, warnings)?;
        let mut known = [self.check(record)?];
        let mut disks = record.disks();
        let context = self.planned.context(&disks, self.env);
        read_new_bases(&mut known, &Leniency::default(), &context)?;
        let [mut known] = known;
        if disk::is_to_be_created(image) {
            image.acquire(&context, &mut Holdings::default())?;
            warnings.push(disk_history::announce_creation(image, &context));
            known.location = disk_history::locate(&image.path);
        }

        disks.retain(|disk| disk.id != known.id);
        disks.push(known);
        record.findings.disks = Some(disks);
        let size = SettledSize(image.storage.size);
        record
            .findings
            .disk_sizes
            .insert(image.storage.id.to_string(), size);
        Ok(())
    }
}
