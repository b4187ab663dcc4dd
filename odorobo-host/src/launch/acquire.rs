//! Takes what a VM needs from the host, and gives it back: after a failed start, and at `rm`.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::plan::{HostFacts, Mode, Plan, Sockets, VmFolder};
use odorobo_model::spec::Spec;
use odorobo_model::values::{Cid, VmId};
use serde_json::Value;

use crate::files;
use crate::registry::{Entry, FORMAT, Record, Registry, Stored};
use crate::report::Report as _;
use crate::resources::seed_slot::SeedSlot;
use crate::resources::sockets::Reservation;
use crate::resources::{disk, sockets, tap};

/// A VM that is ready to start. Its descriptors must reach the VMM, which holds them for life.
pub struct Launch {
    /// The VMM's arguments, after its name.
    pub arguments: Vec<String>,
    pub record: Record,
    pub mode: Mode,
    pub(super) to_create: Option<Value>,
    held: Vec<OwnedFd>,
    registry: Registry,
    /// The record to go back to; none if the VM is new to this host.
    earlier: Option<Record>,
    /// The socket paths that are ours.
    reserved: Sockets,
    new_taps: Vec<String>,
}

pub fn acquire(
    registry: &Registry,
    mut vm: Spec,
    plan: &Plan,
    facts: &HostFacts,
    cid: Option<Cid>,
    flags: Vec<String>,
) -> Result<Launch> {
    let mut entry = registry.lock(vm.id)?;
    let lease = entry.lease()?.ok_or_else(|| {
        let error = Error::host(format!(
            "the VM {} is already running",
            registry.describe(vm.id)
        ));
        error.fix(format!(
            "`ch-odorobo apply` re-syncs it, and `ch-odorobo stop {}` stops it",
            vm.id
        ))
    })?;
    let summary = vm.seed.as_ref().map(|seed| seed.summary.clone());
    let record = Record {
        version: FORMAT,
        id: vm.id,
        name: vm.desired.metadata.name.to_string(),
        cid: entry.cid()?,
        folder: facts.folder.clone(),
        sockets: Sockets {
            api: plan
                .sockets
                .api
                .clone()
                .or_else(|| super::inherited_api_socket(plan)),
            ..plan.sockets.clone()
        },
        agent_port: vm.agent().map(|agent| agent.port),
        manifest: serde_json::json!(vm.effective()),
        flags,
        launched: summary.clone(),
        resumed: plan.mode.resumes(),
        manifest_path: vm.origin.path.clone(),
        desired: summary,
    };
    let earlier = match &entry.stored {
        Stored::Absent => None,
        Stored::Whole(earlier) => Some(Record::clone(earlier)),
        Stored::Damaged(error) => {
            Diagnostic::warning(format!("{}; it is written anew", error.cause())).report();
            Some(record.clone())
        }
    };
    let mut launch = Launch {
        arguments: Vec::new(),
        record,
        mode: plan.mode.clone(),
        to_create: None,
        held: vec![lease.0.into()],
        registry: registry.clone(),
        earlier,
        reserved: Sockets::default(),
        new_taps: Vec::new(),
    };
    match launch.take_all(&mut entry, &mut vm, plan, facts, cid) {
        Ok(()) => Ok(launch),
        Err(error) => {
            launch.undo_under(Ok(entry));
            Err(error)
        }
    }
}

impl Launch {
    /// The record is committed before anything that `rm` would need it to find, and disks, which stay, come last.
    fn take_all(
        &mut self,
        entry: &mut Entry<'_>,
        vm: &mut Spec,
        plan: &Plan,
        facts: &HostFacts,
        requested: Option<Cid>,
    ) -> Result<()> {
        let seed = vm.take_seed();
        let origin = &vm.origin;
        let at =
            |field: String| move |error: Error| error.at(origin.place(&format!("desired.{field}")));
        crate::resources::folder::create(&facts.folder)?;
        self.reserve_sockets(&plan.sockets)?;
        let disks = || vm.desired.storage.iter().zip(&facts.disks).enumerate();
        // The source of a migration still has its disks.
        for (index, (storage, path)) in disks().filter(|_| !matches!(plan.mode, Mode::Incoming(_)))
        {
            if let Ok(file) = File::open(path) {
                disk::check_unused(&file, path, storage.read_only)
                    .map_err(at(format!("storage[{index}]")))?;
            }
        }

        let mut warnings = Vec::new();
        let cid = vm
            .desired
            .vsock
            .as_ref()
            .map(|_| entry.assign(requested, &mut warnings))
            .transpose();
        let cid = cid.map_err(at("vsock.guest_cid".into()))?;
        warnings.iter().for_each(Diagnostic::report);
        self.record.cid = cid.or(self.record.cid);
        if !matches!(entry.stored, Stored::Absent) && entry.stored.whole() != Some(&self.record) {
            tap::remove(vm.id, |name| {
                plan.taps.iter().all(|(_, tap)| tap.name != name)
            })?;
        }
        entry.commit(&self.record)?;

        SeedSlot::of(&facts.folder).clear()?;
        match seed {
            // A resumed VM may turn out to be under Landlock.
            Some(seed) => self.held.push(
                SeedSlot::of(&facts.folder)
                    .install(seed, plan.flags.has("--landlock") || plan.mode.resumes())?
                    .into(),
            ),
            None => SeedSlot::of(&facts.folder).remove()?,
        }
        for (index, tap) in &plan.taps {
            let is_new = tap::set_up(tap, vm.id).map_err(at(format!("networks[{index}]")))?;
            self.new_taps.extend(is_new.then(|| tap.name.clone()));
        }
        for (index, passt) in &plan.passts {
            self.held.push(
                crate::resources::passt::start(passt)
                    .map_err(at(format!("networks[{index}]")))?
                    .into(),
            );
        }
        for (index, (storage, path)) in
            disks().filter(|(_, (storage, path))| disk::is_to_be_created(storage, path))
        {
            disk::create(storage, path, vm.id).map_err(at(format!("storage[{index}]")))?;
        }

        self.arguments = plan.arguments(cid);
        self.to_create =
            (plan.mode == Mode::Create).then(|| VmConfig::new(&plan.flags_with(cid)).json);
        // Only now, so that no helper program has them.
        self.held.iter().try_for_each(files::inherit)
    }

    fn reserve_sockets(&mut self, sockets: &Sockets) -> Result<()> {
        let reservation = Reservation::new(self.record.folder.runtime())?;
        for path in sockets.paths() {
            path.parent()
                .filter(|folder| !folder.exists())
                .map(files::private_folder)
                .transpose()?;
            if !reservation.take(path)? {
                let error = Error::host(format!(
                    "the socket {} is in use by {}",
                    path.display(),
                    self.holder_of(path)
                ));
                return Err(error.fix("give each VM a path of its own, or leave it to the default"));
            }
        }
        self.held.push(reservation.0.into());
        self.reserved = sockets.clone();
        Ok(())
    }

    fn holder_of(&self, socket: &Path) -> String {
        let socket = sockets::identity(socket);
        let holds = |id: &VmId| {
            let Ok(Stored::Whole(record)) = self.registry.read(*id) else {
                return false;
            };
            *id != self.record.id
                && record
                    .sockets
                    .paths()
                    .any(|path| sockets::identity(path) == socket)
                && self.registry.is_running(*id).unwrap_or(false)
        };
        let holder = self
            .registry
            .ids()
            .unwrap_or_default()
            .into_iter()
            .find(holds);
        holder.map_or("another process".into(), |id| {
            format!("the VM {}", self.registry.describe(id))
        })
    }

    /// Gives up the descriptors, which then stay open for the life of this process and of what it executes.
    pub fn keep_forever(self) -> Vec<String> {
        self.held.into_iter().for_each(std::mem::forget);
        self.arguments
    }

    /// Puts the host back as it was, for a start that is known to have failed. Disks stay.
    pub fn undo(&self) {
        self.undo_under(self.registry.lock(self.record.id));
    }

    fn undo_under(&self, entry: Result<Entry<'_>>) {
        let Record { id, folder, .. } = &self.record;
        let host = || {
            // Without its sockets, the runtime folder may be that of a VMM which this registry does not know.
            if self.reserved == Sockets::default() {
                return std::fs::remove_dir(folder.path()).or(Ok(()));
            }
            self.reserved.paths().try_for_each(files::remove)?;
            if !self.new_taps.is_empty() {
                tap::remove(*id, |name| self.new_taps.iter().any(|new| new == name))?;
            }
            SeedSlot::of(folder)
                .remove()
                .and_then(|()| crate::resources::folder::remove(folder))
        };
        let host = host();
        let registry = entry.and_then(|mut entry| match &self.earlier {
            Some(earlier) => entry.restore(earlier),
            None => entry.remove(),
        });
        if let Err(error) = host.and(registry) {
            let warning = Diagnostic::warning(format!(
                "the failed start was not wholly undone: {}",
                error.cause()
            ));
            warning
                .fix(format!(
                    "the next start, or `ch-odorobo rm {id}`, does the rest"
                ))
                .report();
        }
    }
}

/// Clears the sockets and seeds that a VM's VMM left behind. The caller holds the VM's entry, and its lease is free.
pub fn clear_runtime(folder: &VmFolder, sockets: &Sockets) -> Result<()> {
    if folder.runtime().exists() {
        let reservation = Reservation::new(folder.runtime())?;
        if !reservation.take(&folder.api_socket())? {
            let error = Error::host(format!(
                "a VMM that this registry does not know runs in {}",
                folder.path().display()
            ));
            return Err(error.fix("stop it by the means that started it"));
        }
        // A path may be another VM's by now, or no socket any more. It then stays.
        let own = [folder.vsock_socket(), folder.console_socket()];
        sockets
            .paths()
            .chain(own.iter().map(AsRef::as_ref))
            .for_each(|path| drop(reservation.take(path)));
    }
    SeedSlot::of(folder).remove()?;
    crate::resources::folder::remove(folder)
}
