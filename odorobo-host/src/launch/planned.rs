//! Reads all that a plan depends on, and makes the plan. Nothing here changes the host.

use std::path::{Path, PathBuf};

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Context, Diagnostic, ErrorKind, Result};
use odorobo_model::plan::{HostFacts, Mode, Plan, Snapshot};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::{Arch, Cid};

use super::command_line::Request;
use crate::env::{Dirs, Environment};
use crate::registry::Registry;
use crate::resources::{SeedSlot, volume};
use crate::{files, firmware, manifest_file, sys};

const MAX_SNAPSHOT_CONFIG: usize = 16 << 20;

/// A launch that is planned, and has changed nothing yet.
pub struct PlannedLaunch {
    /// The plan.
    pub plan: Plan,
    pub(super) spec: Spec,
    pub(super) facts: HostFacts,
    pub(super) registry: Registry,
}

impl PlannedLaunch {
    /// Plans the launch. `terminal` says whether the guest's console is to go to the user's
    /// terminal.
    pub fn new(
        request: &Request,
        terminal: bool,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let dirs = env.dirs()?;
        let spec = manifest_file::load(&request.manifest, Checks::All, env)?;
        let facts = gather_facts(&spec, &dirs, terminal);
        let mut plan = Plan::new(&spec, &request.options, &facts)?;
        if let Mode::Restore(folder) = plan.mode.clone() {
            plan.adopt_snapshot(&spec, &read_snapshot(&folder)?)?;
        }
        warnings.extend_from_slice(&spec.warnings);
        warnings.extend_from_slice(&plan.warnings);
        let registry = Registry::open(&dirs)?;
        Ok(Self {
            plan,
            spec,
            facts,
            registry,
        })
    }

    /// The CID that the VM would get if it were started now.
    pub fn predict_cid(&self) -> Result<Option<Cid>> {
        match &self.plan.resources.cid {
            Some(request) => Ok(Some(
                self.registry.predict_cid(self.spec.id, request.exactly)?,
            )),
            None => Ok(None),
        }
    }

    /// Where the VMM's API can be reached, also if the user passes its socket as a descriptor.
    pub(super) fn api_socket(&self) -> Option<PathBuf> {
        let api = self.plan.config.api_socket.as_ref()?;
        api.path
            .clone()
            .or_else(|| sys::socket_path(api.descriptor?))
    }
}

/// Finds out what planning needs to know about this host.
pub fn gather_facts(spec: &Spec, dirs: &Dirs, terminal: bool) -> HostFacts {
    let folder = dirs.vm_folder(spec.id);
    let boot = &spec.desired.boot;
    let needs_firmware = boot.kernel.is_none() && boot.firmware.is_none();
    HostFacts {
        arch: Arch::HOST,
        terminal,
        seed_images: SeedSlot::of(&folder).images_folder().to_owned(),
        folder,
        disks: spec
            .desired
            .storage
            .iter()
            .map(|disk| volume::path(&disk.uri, Path::new("/")))
            .collect(),
        firmware: needs_firmware.then(|| firmware::find(dirs, Arch::HOST)),
    }
}

fn read_snapshot(folder: &Path) -> Result<Snapshot<'_>> {
    let path = folder.join("config.json");
    let bytes = files::read_bounded(&path, MAX_SNAPSHOT_CONFIG)
        .cannot_at("read the snapshot's", &path)
        .map_err(|error| error.fix("name the folder that `ch-remote snapshot` wrote"))?;
    let json = serde_json::from_slice(&bytes)
        .cannot_at("read the snapshot's", &path)
        .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    Ok(Snapshot {
        folder,
        config: VmConfig::from_json(&json),
        disk_exists: Path::exists,
    })
}
