//! Reads all that a plan depends on, and makes the plan. Nothing here changes the host.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::{HostFacts, Mode, NicSlots, Plan, StartOptions, carry_slots};
use odorobo_model::spec::{Checks, SeedHistory, Spec};
use odorobo_model::values::{Arch, Cid};

use super::command_line::Request;
use super::snapshot;
use crate::env::{Dirs, Environment};
use crate::file_cache::FileCache;
use crate::identity::Adopt;
use crate::registry::{KnownDisk, Record, Registry, Sources};
use crate::resources::{SeedSlot, VmContext, fetched_base};
use crate::{firmware, manifest_file, sys, volume};

/// A launch that is planned, and has changed nothing yet.
pub struct PlannedLaunch {
    /// The plan.
    pub plan: Plan,
    /// The manifest that it was made from.
    pub spec: Spec,
    /// The registry that the VM is to be in.
    pub registry: Registry,
    /// Files that the VMM is to keep open, for the sake of their locks.
    pub(crate) held_files: Vec<File>,
    /// The stock flags beside the manifest.
    pub(super) stock_flags: VmConfig,
    pub(super) adopt: Adopt,
    /// The VM's record, if planning has read it.
    pub(super) record_if_read: Option<Record>,
    pub(super) sources: Option<Sources>,
    pub(super) facts: HostFacts,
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
        Self::with_cache(request, terminal, None, env, warnings)
    }

    /// As [`new`](Self::new). With a cache, the files are taken as they were when first read.
    pub fn with_cache(
        request: &Request,
        terminal: bool,
        cache: Option<&FileCache>,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let dirs = env.dirs()?;
        let registry = Registry::open(&dirs)?;

        // Both the checks of the payloads and the plan need the record, which is read only once.
        let record = OnceCell::new();
        let history = |id| {
            let record = record.get_or_init(|| registry.readable_record(id));
            seed_history(record.as_ref(), &request.options)
        };
        let (spec, sources) = manifest_file::load_to_record(
            &request.manifest,
            Checks::Changed,
            cache,
            &history,
            env,
        )?;
        let record = record
            .into_inner()
            .unwrap_or_else(|| registry.readable_record(spec.id));

        let mut facts = facts_with_slots(&spec, record.as_ref(), &dirs);
        facts.terminal = terminal;
        let mut planned = Self::of_spec(spec, &request.options, facts, registry)?;
        planned.adopt = request.adopt;
        planned.sources = sources;
        planned.record_if_read = record;
        planned.read_snapshot()?;
        warnings.extend_from_slice(&planned.spec.warnings);
        warnings.extend_from_slice(&planned.plan.warnings);
        Ok(planned)
    }

    /// Plans the launch of a manifest that a program has supplied, and that has no file.
    pub fn of_supplied(
        spec: Spec,
        options: &StartOptions,
        adopt: Adopt,
        dirs: &Dirs,
    ) -> Result<Self> {
        let registry = Registry::open(dirs)?;
        let record = registry.readable_record(spec.id);
        let facts = facts_with_slots(&spec, record.as_ref(), dirs);
        let mut planned = Self::of_spec(spec, options, facts, registry)?;
        planned.adopt = adopt;
        planned.record_if_read = record;
        planned.read_snapshot()?;
        Ok(planned)
    }

    /// Plans a launch from a manifest that has been read.
    pub fn of_spec(
        spec: Spec,
        options: &StartOptions,
        mut facts: HostFacts,
        registry: Registry,
    ) -> Result<Self> {
        facts.earlier_bases = fetched_base::earlier_bases(&spec);
        Ok(Self {
            plan: Plan::new(&spec, options, &facts)?,
            spec,
            registry,
            held_files: Vec::new(),
            stock_flags: options.stock_flags.clone(),
            adopt: Adopt::No,
            record_if_read: None,
            sources: None,
            facts,
        })
    }

    /// If the launch restores a snapshot, brings the plan in line with the VM in that snapshot.
    fn read_snapshot(&mut self) -> Result<()> {
        let Mode::Restore(folder) = self.plan.mode.clone() else {
            return Ok(());
        };
        let snapshot = snapshot::read(&folder)?;
        self.plan.adopt_snapshot(&self.spec, &snapshot)?;
        let changed_disks = snapshot::changed_disks(&snapshot, self.spec.id, &self.registry);
        self.plan.warnings.extend(changed_disks);
        Ok(())
    }

    /// What the plan's resources are checked and acquired with.
    pub fn context<'a>(
        &'a self,
        known_disks: &'a [KnownDisk],
        env: &'a Environment,
    ) -> VmContext<'a> {
        VmContext {
            id: self.spec.id,
            has_seed: self.spec.desired.cloud_init.is_some(),
            known_disks,
            registry: &self.registry,
            env,
        }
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

/// The seeds that a VM has started with, as a start with these options sees them.
pub fn seed_history(record: Option<&Record>, options: &StartOptions) -> SeedHistory {
    SeedHistory {
        is_resumed: options.incoming.is_some() || options.stock_flags.restore.is_some(),
        ..record.map(Record::seed_history).unwrap_or_default()
    }
}

fn facts_with_slots(spec: &Spec, record: Option<&Record>, dirs: &Dirs) -> HostFacts {
    let mut facts = gather_facts(spec, dirs);
    if let Some(record) = record {
        facts.nic_slots = nic_slots(spec, record, dirs);
    }
    facts
}

/// Finds out what planning needs to know about this host, for a VM that has no terminal and whose
/// NICs have had no slots. It does not look into disks.
pub fn gather_facts(spec: &Spec, dirs: &Dirs) -> HostFacts {
    let folder = dirs.vm_folder(spec.id);
    let boot = &spec.desired.boot;
    let needs_firmware = boot.kernel.is_none() && boot.firmware.is_none();
    HostFacts {
        arch: Arch::HOST,
        terminal: false,
        seed_images: SeedSlot::of(&folder).images_folder().to_owned(),
        folder,
        disks: spec
            .desired
            .storage
            .iter()
            .map(|disk| volume::path(&disk.uri, Path::new("/")))
            .collect(),
        earlier_bases: BTreeMap::new(),
        firmware: needs_firmware.then(|| firmware::find(dirs, Arch::HOST)),
        nic_slots: NicSlots::new(),
    }
}

/// The PCI slots that the NICs of `spec` have had in this VM.
pub fn nic_slots(spec: &Spec, record: &Record, dirs: &Dirs) -> NicSlots {
    carry_slots(
        &recorded_slots(record, dirs),
        &record.nics(),
        &spec.desired.nics_by_key(),
    )
}

/// The PCI slots of the NICs in `record`. Earlier releases stored none, and let the VMM choose. The
/// VMM chose the slots that a plan assigns at a first start, so such a plan recovers them.
fn recorded_slots(record: &Record, dirs: &Dirs) -> NicSlots {
    if let Some(slots) = &record.findings.nic_slots {
        return slots.clone();
    }
    let launched = &record.launched;
    if launched.manifest.desired.networks.is_empty() {
        return NicSlots::new();
    }
    let spec = record.spec_of(&launched.manifest.desired);
    let options = StartOptions {
        stock_flags: launched.command_line().unwrap_or_default().vm_part(),
        incoming: None,
    };
    let plan = Plan::new(&spec, &options, &gather_facts(&spec, dirs));
    plan.map(|plan| plan.nic_slots).unwrap_or_default()
}
