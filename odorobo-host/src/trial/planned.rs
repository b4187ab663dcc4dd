//! Plans a copy from the real VM's manifest, and prepares its launch.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::plan::{Plan, StartOptions};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Reading, SeedHistory, Spec};
use odorobo_model::trial::{self, Overlay};
use odorobo_model::values::VmId;

use super::folder::TrialFolder;
use super::real_disks::{self, RealDisk};
use crate::env::Environment;
use crate::launch::{self, PlannedLaunch};
use crate::registry::{Record, Registry};
use crate::resources::qemu_img::{ImageFile, NewImage};
use crate::resources::{VmContext, fetched_base};
use crate::{files, manifest_file};

/// How long a copy lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// The copy ends with the command that started it, and is never in the host's registry.
    Command,
    /// The copy stays in the host's registry until `rm`.
    Kept,
}

/// A planned copy. Nothing has been created for it yet, but the real disks are locked against
/// writers.
pub struct PlannedTrial {
    copy: Spec,
    real_plan: Plan,
    real_disks: Vec<RealDisk>,
}

impl PlannedTrial {
    /// Checks the manifest and its disks as a start would, and plans a copy with the id `id`.
    pub fn new(
        file: &Path,
        id: VmId,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let (manifest, origin) =
            manifest_file::parse(manifest_file::uncached(&files::read_bounded), file, env)?;
        let payloads = FilesReadOnce::default();
        let reader = PayloadReader {
            read_file: &|path, limit| payloads.read(path, limit),
            credentials: env.credentials.as_deref(),
        };
        let reading = Reading {
            checks: Checks::All,
            reader: &reader,
            state_folder: &env.state_for_manifests(),
            history: &|_| SeedHistory::default(),
        };
        let real = Spec::from_manifest(manifest.clone(), origin, reading)?;
        warnings.extend_from_slice(&real.warnings);

        let dirs = env.dirs()?;
        let mut facts = launch::gather_facts(&real, &dirs);
        facts.earlier_bases = fetched_base::earlier_bases(&real);
        let real_plan = Plan::new(&real, &StartOptions::default(), &facts)?;
        warnings.extend_from_slice(&real_plan.warnings);
        let copy = trial::copy_of(&real, manifest, id, reading)?;

        let registry = Registry::open(&dirs)?;
        let stored = registry.read(real.id)?;
        let context = VmContext {
            id: real.id,
            has_seed: true,
            known_disks: &stored.valid().map(Record::disks).unwrap_or_default(),
            registry: &registry,
            env,
        };
        fetched_base::fetch_all(&real_plan.resources.disks, env, warnings)?;
        let real_disks = real_disks::lock_all(&real_plan.resources, &context, warnings)?;
        warnings.extend_from_slice(&copy.warnings);
        Ok(Self {
            copy,
            real_plan,
            real_disks,
        })
    }

    /// Makes the overlays in `folder`, and plans the launch of the copy on them.
    pub fn create_overlays(
        mut self,
        folder: &TrialFolder,
        registry: Registry,
        lifetime: Lifetime,
        env: &Environment,
    ) -> Result<PlannedLaunch> {
        let mut overlays = Vec::new();
        for (index, disk) in self.real_disks.iter().enumerate() {
            let path = folder.path().join(format!("disk{index}.qcow2"));
            overlays.push(create_overlay(disk, path, env)?);
        }
        let options = StartOptions {
            stock_flags: trial::disk_flags(&self.real_plan, &overlays),
            incoming: None,
        };
        if lifetime == Lifetime::Kept {
            folder.record_in_spec(&mut self.copy);
        }

        let facts = launch::gather_facts(&self.copy, &env.dirs()?);
        let mut planned = PlannedLaunch::of_spec(self.copy, &options, facts, registry)?;
        for layer in self.real_disks.into_iter().flat_map(|disk| disk.layers) {
            planned.held_files.push(layer.lock);
        }
        Ok(planned)
    }
}

fn create_overlay(disk: &RealDisk, path: PathBuf, env: &Environment) -> Result<Overlay> {
    let top = disk.layers.first();
    let image = NewImage {
        format: DiskFormat::Qcow2,
        backing: top.map(|layer| ImageFile::new(&layer.path, layer.format)),
        size: disk.size,
    };
    image.write(&path, env)?;
    Ok(Overlay {
        path,
        backing_files: disk.layers.iter().map(|layer| layer.path.clone()).collect(),
    })
}

/// Keeps the payloads that were read for the real VM's checks, so that the copy gets the same
/// bytes. A payload that came through a pipe could not be read again.
#[derive(Default)]
struct FilesReadOnce(Mutex<HashMap<PathBuf, Vec<u8>>>);

impl FilesReadOnce {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match files.get(path) {
            Some(bytes) if bytes.len() > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Some(bytes) => Ok(bytes.clone()),
            None => {
                let bytes = files::read_bounded(path, limit)?;
                files.insert(path.to_owned(), bytes.clone());
                Ok(bytes)
            }
        }
    }
}
