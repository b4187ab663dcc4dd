//! Checks all of a VM's disks, against the manifest, the VM's last start and the other VMs.

use std::collections::HashMap;
use std::path::Path;

use odorobo_model::config::ImageType;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, ErrorKind, Place, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::plan::{DiskImage, Mode, Plan, StockDisk};

use super::faults::Faults;
use crate::files;
use crate::registry::{KnownDisk, Leniency};
use crate::resources::{Resource, VmContext, disk, disk_hazards, disk_header, disk_history};

pub(super) struct DiskChecker<'a> {
    pub plan: &'a Plan,
    pub context: &'a VmContext<'a>,
    pub leniency: &'a mut Leniency,
    pub warnings: &'a mut Vec<Diagnostic>,
}

impl DiskChecker<'_> {
    /// Returns what the VM's record is to hold of each disk that passes.
    pub fn check_all(mut self, faults: &mut Faults) -> Vec<KnownDisk> {
        let mut disks = Vec::new();
        for image in &self.plan.resources.disks {
            disks.extend(faults.note(self.check_image(image)));
        }
        for stock in &self.plan.resources.stock_disks {
            disks.extend(faults.note(self.check_stock_disk(stock)));
        }
        faults.note(check_each_file_once(&disks));
        disks.retain(|disk| !files::names_descriptor(&disk.path));
        disks
    }

    pub fn check_image(&mut self, image: &DiskImage) -> Result<KnownDisk> {
        disk_history::check_filesystem(image, self.context)?;
        image.check(self.context, self.warnings)?;
        let mut known = disk_history::describe(image);
        if let Some(warning) = disk_history::warn_if_replaced(&known, self.context) {
            self.warnings.push(warning.at(image.place.clone()));
        }
        let is_qcow2 = image.storage.format() == DiskFormat::Qcow2;
        self.check_hazards(&known, is_qcow2, Some(&image.place))?;
        if let Some(base) = &mut known.base
            && !self.leniency.accepts_sharing_of(&base.path)
        {
            base.content =
                disk_history::check_base(image, &base.path, self.context, self.warnings)?;
        }
        Ok(known)
    }

    fn check_stock_disk(&mut self, stock: &StockDisk) -> Result<KnownDisk> {
        let path: &Path = &stock.path;
        let file = disk_header::open(path)
            .cannot(format_args!("open {}, given to --disk", path.display()))?;
        let has_had_it = self.context.known_disk(path).is_some();
        disk::check_not_a_seed(&file, path, has_had_it, self.context, self.warnings)?;

        let mut known = KnownDisk::of_stock_flag(stock.path.clone(), stock.read_only);
        known.location = disk_history::locate(path);
        // Without a type, the VMM goes by the header.
        let may_be_qcow2 = matches!(stock.image_type, None | Some(ImageType::Qcow2));
        self.check_hazards(&known, may_be_qcow2, stock.place.as_ref())?;
        Ok(known)
    }

    fn check_hazards(
        &mut self,
        disk: &KnownDisk,
        may_be_qcow2: bool,
        place: Option<&Place>,
    ) -> Result<()> {
        let mut findings = Vec::new();
        for (path, disk_use) in disk.files() {
            findings.extend(disk_hazards::other_users(
                path,
                disk_use,
                self.context,
                self.leniency,
            ));
        }
        if let Some(base) = &disk.base {
            findings.extend(disk_hazards::accepted_writer(&base.path, self.leniency));
        }
        if may_be_qcow2 && !disk.read_only {
            findings.extend(disk_hazards::internal_snapshots(&disk.path, self.leniency));
        }

        let mut errors = Vec::new();
        for mut finding in findings {
            finding.place = place.cloned().map(Box::new);
            // An incoming guest already writes to these disks, so a refusal would protect nothing.
            if finding.is_error() && !matches!(self.plan.mode, Mode::Incoming(_)) {
                errors.push(finding);
            } else {
                self.warnings.push(finding.into_warning());
            }
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::from_all(ErrorKind::Conflict, errors))
        }
    }
}

/// The VMM locks each disk, and so cannot have a file twice unless it only reads it.
fn check_each_file_once(disks: &[KnownDisk]) -> Result<()> {
    let mut is_read_only = HashMap::new();
    for disk in disks {
        if let Some(earlier) = is_read_only.insert(files::real_path(&disk.path), disk.read_only)
            && !(earlier && disk.read_only)
        {
            let message = format!("{} is given for two disks of this VM", disk.path.display());
            return Err(Error::invalid(message).fix("give each disk a file of its own"));
        }
    }
    Ok(())
}
