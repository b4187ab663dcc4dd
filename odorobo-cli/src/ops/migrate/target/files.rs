//! Finds where each offered file belongs on this host, and what is there now.

use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::image::space::SpaceNeeds;
use odorobo_host::image::sparse::Image;
use odorobo_host::launch::PlannedLaunch;
use odorobo_host::logs::now;
use odorobo_host::registry::{Fence, Replacement};
use odorobo_host::resources::fetched_base;
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::plan::DiskImage;

use crate::ops::migrate::messages::{FileRole, Found, Offer, OfferedFile};

/// An offered file's place on this host.
pub struct PlacedFile {
    pub path: PathBuf,
    pub found: Found,
    /// This is set if the source is to send the file.
    pub replacement: Option<Replacement>,
}

/// Returns a place for every file, and an error that lists all their faults if there are any. A
/// file with a fault counts as [`Found::Nothing`].
pub fn place_files(
    offer: &Offer,
    planned: &PlannedLaunch,
    env: &Environment,
) -> Result<(Vec<PlacedFile>, Option<Error>)> {
    let last_departure = match planned.registry.stored_fence(offer.id)? {
        Some(Fence::Left(departure)) => Some(departure),
        Some(Fence::Arriving(arrival)) => arrival.earlier,
        _ => None,
    };
    let placer = Placer {
        offer,
        planned,
        state_folder: env.dirs()?.state,
        left_behind: last_departure
            .map(|departure| departure.left_behind)
            .unwrap_or_default(),
    };
    let mut placed: Vec<PlacedFile> = Vec::new();
    let mut errors = Vec::new();
    let mut needs = SpaceNeeds::default();
    for (number, file) in offer.files.iter().enumerate() {
        let mut place = PlacedFile {
            path: placer.path_of(file),
            found: Found::Nothing,
            replacement: None,
        };
        // Several disks may lie on one base.
        let is_repeated = placed.iter().any(|earlier| earlier.path == place.path);
        if is_repeated && file.role == FileRole::Base {
            place.found = Found::Same;
        } else if let Err(error) = placer.look(number, file, &mut place) {
            errors.extend(error.into_diagnostics());
        }
        if let Some(replacement) = &place.replacement {
            // A draft from an earlier attempt is removed first, which frees its space.
            let reused = Image::open(&replacement.draft).map_or(0, |draft| draft.data_bytes());
            needs.add(&replacement.draft, file.bytes.saturating_sub(reused))?;
        }
        placed.push(place);
    }
    if let Err(error) = needs.check() {
        errors.extend(error.into_diagnostics());
    }
    let refusal = (!errors.is_empty()).then(|| Error::from_all(ErrorKind::Conflict, errors));
    Ok((placed, refusal))
}

struct Placer<'a> {
    offer: &'a Offer,
    planned: &'a PlannedLaunch,
    state_folder: PathBuf,
    /// The disks that stayed here when the VM last left this host.
    left_behind: Vec<PathBuf>,
}

impl Placer<'_> {
    fn disk_of(&self, file: &OfferedFile) -> Option<&DiskImage> {
        let mut disks = self.planned.plan.resources.disks.iter();
        disks.find(|disk| file.disk_id.as_deref() == Some(&*disk.storage.id))
    }

    /// Where this host's manifest puts the file. A disk from a stock flag keeps the path that it
    /// has on the source.
    fn path_of(&self, file: &OfferedFile) -> PathBuf {
        let Some(disk) = self.disk_of(file) else {
            return file.path.clone();
        };
        if file.role != FileRole::Base {
            return disk.path.clone();
        }
        match (&disk.storage.base, file.path.file_name()) {
            // The disk may lie on an earlier image of the store than the manifest now names.
            (Some(base), Some(name)) if disk.download.is_some() => base.with_file_name(name),
            (Some(base), _) => base.clone(),
            (None, _) => file.path.clone(),
        }
    }

    /// Looks at what is at the file's path on this host, and fills in the rest of `place`.
    fn look(&self, number: usize, file: &OfferedFile, place: &mut PlacedFile) -> Result<()> {
        let path = &place.path;
        let is_live = self.offer.live.is_some();
        if is_live && file.role != FileRole::Base && *path != file.path {
            let message = format!(
                "the manifest puts a disk at {}, and the running VM has it at {}",
                path.display(),
                file.path.display()
            );
            return Err(Error::conflict(message)
                .fix("give it the same path on both hosts, or use --offline"));
        }
        let exists = path.exists();
        if exists && file.mark.is_on(path)? {
            place.found = Found::Same;
            return Ok(());
        }
        if exists && file.role != FileRole::WritableDisk {
            place.found = Found::Copy(Image::open(path)?.digest(&mut |_| Ok(()))?);
            return Ok(());
        }
        if is_live
            && file.role == FileRole::Base
            && self.disk_of(file).and_then(fetched_base::lacking).is_some()
        {
            place.found = Found::Same;
            return Ok(());
        }
        if is_live || file.is_device {
            return Err(not_shared(file, path, exists));
        }
        place.replacement = Some(self.replacement(number, file, path, exists)?);
        Ok(())
    }

    /// Plans the copy of a file. An existing file is set aside only if it is the VM's own disk from
    /// before it left this host.
    fn replacement(
        &self,
        number: usize,
        file: &OfferedFile,
        path: &Path,
        exists: bool,
    ) -> Result<Replacement> {
        let mut replacement = Replacement::new(self.offer.id, number, path);
        replacement.counts_as_created = file.is_created;
        let has_folder = replacement.path.parent().is_some_and(Path::is_dir);
        if !has_folder && !path.starts_with(&self.state_folder) {
            let message = format!("the folder of {} does not exist", path.display());
            return Err(Error::host(message).fix("mount it, or create it"));
        }
        if !exists {
            return Ok(replacement);
        }
        let is_left_behind = self
            .left_behind
            .iter()
            .any(|left| files::is_same_path(left, path));
        if !is_left_behind || Image::open(path)?.is_in_use() {
            let message = format!(
                "{} exists, and is not the very disk that the VM has",
                path.display()
            );
            return Err(Error::conflict(message)
                .fix("move it away; or, if it is meant to be shared, mount it with locks that work between hosts"));
        }
        let mut aside = replacement.path.clone().into_os_string();
        aside.push(format!(".before-{}", now().strftime("%Y-%m-%d-%H%M%S%.3f")));
        replacement.set_aside = Some(aside.into());
        Ok(replacement)
    }
}

fn not_shared(file: &OfferedFile, path: &Path, exists: bool) -> Error {
    let message = if exists {
        format!(
            "{} is not the very disk that the VM has, although it has that path",
            path.display()
        )
    } else {
        format!("{} does not exist", path.display())
    };
    if file.is_device {
        let fix = "give both hosts the same device; a block device is never copied";
        return Diagnostic::error(message).fix(fix).into();
    }
    let fix = match file.role {
        FileRole::WritableDisk if exists => {
            "move it away and use --offline; or share the disk, with locks that work between hosts"
        }
        FileRole::WritableDisk => {
            "use --offline, which copies it; or share it, with locks that work between hosts"
        }
        FileRole::ReadOnlyDisk | FileRole::Base => "copy it there, or use --offline, which does",
    };
    Diagnostic::error(message).fix(fix).into()
}
