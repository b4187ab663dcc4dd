//! The report on one VM, as `info` and `list` show it.

use std::net::IpAddr;
use std::path::PathBuf;

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::logs::Log;
use odorobo_host::registry::{Record, Registry};
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::diff::{Class, Seeds};
use odorobo_model::history::{Exit, Timestamp};
use odorobo_model::manifest::{ExitReason, Status};
use odorobo_model::spec::{EffectiveDesired, desired_json};
use odorobo_model::values::{Cid, Digest, VmId};
use serde::{Serialize, Serializer};

use super::addresses;
use super::hardware::Hardware;
use super::sighting::{Detail, Sighting, VmmAnswer};
use crate::machine::{Fault, Machine, Vmm, last_lines_of};
use crate::ops::edits::{CurrentManifest, Edit, Pending, pending_while_stopped};
use crate::ops::labels::{self, Label};

/// The text that is listed with the pending edits of a VM whose manifest cannot be read.
pub const UNKNOWN_EDITS: &str = "not known, since its manifest cannot be read; `doctor` says why";

/// The effective manifest of a VM's last start, with what has come into force since and what is
/// observed now. `--json` prints this.
#[derive(Serialize)]
pub struct VmReport {
    api_version: u32,
    pub id: VmId,
    /// It is absent if the record is damaged.
    #[serde(serialize_with = "serialize_desired")]
    desired: Option<EffectiveDesired>,
    pub observed: Observation,
}

#[derive(Default, Serialize)]
pub struct Observation {
    pub status: Status,
    #[serde(serialize_with = "serialize_state")]
    pub cloud_hypervisor_state: Option<VmState>,
    pub error: Option<String>,
    /// The CID in the registry.
    pub vsock_guest_cid: Option<Cid>,
    /// The CID that the VMM has, which can be another after a migration.
    pub vmm_guest_cid: Option<u64>,
    pub vsock_socket: Option<PathBuf>,
    pub api_socket: Option<PathBuf>,
    pub console_socket: Option<PathBuf>,
    pub manifest: Option<PathBuf>,
    /// Whether that file no longer exists.
    pub manifest_is_gone: bool,
    /// The instance-id of the booted seed, or else of the one that the next boot will read.
    pub instance_id: Option<String>,
    pub seed: SeedDigests,
    pub reboot_required: bool,
    pub restart_required: bool,
    /// The edits of the manifest that are not in force yet.
    pub pending: Vec<Edit>,
    /// Whether the VM runs and its manifest cannot be read, so that `pending` may lack edits.
    #[serde(skip)]
    pub may_have_other_edits: bool,
    /// The id of the VMM's process.
    pub pid: Option<u32>,
    /// When the current run was started.
    pub started_at: Option<Timestamp>,
    /// Those of the manifest, and then any others that the guest reports.
    pub addresses: Vec<IpAddr>,
    /// How the VM has last ended. While it runs, that is the end of the run before.
    pub last_exit: Option<Exit>,
    /// The console of the run that `last_exit` is about, where its last lines are worth showing.
    #[serde(skip)]
    console_at_exit: Option<Log>,
    #[serde(skip)]
    pub hardware: Hardware,
}

#[derive(Default, Serialize)]
pub struct SeedDigests {
    pub desired: Option<Digest>,
    /// If this is false, the manifest cannot be read now, and `desired` is as last started or
    /// applied.
    pub desired_is_current: bool,
    pub staged: Option<Digest>,
    pub booted: Option<Digest>,
}

fn serialize_desired<S: Serializer>(
    desired: &Option<EffectiveDesired>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    desired.as_ref().map(desired_json).serialize(serializer)
}

fn serialize_state<S: Serializer>(
    state: &Option<VmState>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    state.as_ref().map(VmState::to_string).serialize(serializer)
}

impl VmReport {
    /// A fault becomes part of the report. Only an entry with no record has no report.
    pub fn of(registry: &Registry, id: VmId, detail: Detail, env: &Environment) -> Option<Self> {
        Some(Self::of_sighting(Sighting::of(registry, id, detail)?, env))
    }

    pub(super) fn of_sighting(sighting: Sighting, env: &Environment) -> Self {
        let mut report = Self {
            api_version: 1,
            id: sighting.id,
            desired: None,
            observed: Observation::default(),
        };
        match sighting.found {
            Ok((machine, answer)) => {
                report.fill_in(&machine, answer, env);
                if let Detail::Full(_) = sighting.detail {
                    report.observed.add_history(&machine);
                }
            }
            Err(error) => report.observed.fail(Status::Error, &error),
        }
        report
    }

    fn fill_in(&mut self, machine: &Machine, answer: Result<VmmAnswer>, env: &Environment) {
        let record = &machine.record;
        let manifest = CurrentManifest::of(record, env);
        let mut desired = EffectiveDesired {
            metadata: record.desired().metadata.clone(),
            ..record.launched.manifest.desired.clone()
        };
        self.observed = Observation::from_record(record, &manifest);
        let vmm = answer.as_ref().ok().map(|answer| &answer.vmm);
        self.observed.hardware = Hardware::of(record, vmm.and_then(Vmm::info));
        match answer {
            Ok(VmmAnswer {
                vmm,
                seeds,
                faults,
                guest_addresses,
            }) => {
                self.observed.add_vmm(&vmm, &seeds, machine);
                self.observed.add_addresses(record, guest_addresses);
                self.observed.add_faults(&faults);
                let is_unknown = !manifest.is_readable && manifest.edited.is_none();
                self.observed.may_have_other_edits =
                    vmm.is_up() && is_unknown && self.observed.manifest.is_some();
                let seed = manifest.seed.as_ref();
                if !vmm.is_up() {
                    self.observed.add_pending(pending_while_stopped(record));
                } else if let Ok(dirs) = env.dirs() {
                    let spec = manifest
                        .edited
                        .unwrap_or_else(|| record.spec_of(record.desired()));
                    if let Some(pending) = Pending::of(machine, &vmm, &seeds, &spec, seed, &dirs) {
                        pending.update(&mut desired, &spec.desired);
                        self.observed.add_pending(pending.into_edits());
                    }
                }
            }
            Err(error) => {
                self.observed.add_addresses(record, Vec::new());
                self.observed.fail(Status::Unknown, &error);
            }
        }
        self.observed.add_migration(machine);
        self.desired = Some(desired);
    }

    pub fn name(&self) -> Option<&str> {
        Some(&self.desired.as_ref()?.metadata.name)
    }

    /// Whether the VM has all these labels, as it was last started or applied.
    pub fn has_labels(&self, wanted: &[Label]) -> bool {
        let labels = self
            .desired
            .as_ref()
            .map(|desired| &desired.metadata.labels);
        wanted.is_empty() || labels.is_some_and(|labels| labels::has_all(labels, wanted))
    }

    /// The status in words, with the VMM's state where that says more.
    pub fn status_text(&self) -> String {
        let status = match self.observed.status {
            Status::Unknown => "unknown",
            Status::Pending => "pending",
            Status::Running => "running",
            Status::Stopped => "stopped",
            Status::Error => "error",
        };
        match &self.observed.cloud_hypervisor_state {
            None | Some(VmState::Running) => status.to_owned(),
            Some(state) => format!("{status} ({})", state.to_string().to_lowercase()),
        }
    }

    /// The report's error, as a warning that names the VM.
    pub fn warning(&self) -> Option<Diagnostic> {
        let error = self.observed.error.as_ref()?;
        let name = self.name().map_or(self.id.to_string(), str::to_owned);
        Some(Diagnostic::warning(format!("{name}: {error}")))
    }
}

impl Observation {
    /// The last lines that the guest wrote before `last_exit`.
    pub fn console_lines_at_exit(&self) -> Vec<String> {
        let console = self.console_at_exit.as_ref();
        console.map(last_lines_of).unwrap_or_default()
    }

    fn from_record(record: &Record, manifest: &CurrentManifest) -> Self {
        let desired_seed = manifest.seed.as_ref();
        let sockets = record.launched.sockets.clone();
        let path = record.applied.manifest_path.as_deref();
        Self {
            vsock_guest_cid: record.cid,
            vsock_socket: sockets.vsock,
            api_socket: sockets.api,
            console_socket: sockets.console,
            manifest: record.applied.manifest_path.clone(),
            manifest_is_gone: !manifest.is_readable && path.is_some_and(files::is_gone),
            instance_id: desired_seed.and_then(|seed| seed.instance_id.clone()),
            seed: SeedDigests {
                desired: desired_seed.map(|seed| seed.digest),
                desired_is_current: manifest.is_readable,
                ..SeedDigests::default()
            },
            ..Self::default()
        }
    }

    fn add_vmm(&mut self, vmm: &Vmm, seeds: &Seeds, machine: &Machine) {
        let record = &machine.record;
        self.status = if matches!(vmm, Vmm::Absent) {
            Status::Stopped
        } else if vmm.has_guest() {
            Status::Running
        } else {
            Status::Pending
        };
        self.cloud_hypervisor_state = vmm.state().cloned();
        self.seed.staged = seeds.staged_digest();
        self.seed.booted = seeds.booted_digest();
        self.reboot_required = vmm.has_guest()
            && !seeds.is_link_broken
            && !seeds.is_unplugged
            && machine.has_seed_to_boot(seeds);
        if let Some(seed) = seeds.booted.as_ref().or(seeds.staged.as_ref()) {
            self.instance_id = seed.instance_id.clone();
        }

        self.vmm_guest_cid = vmm.config().and_then(|config| config.vsock.as_ref()?.cid);
        // Without `vsock` in the manifest, the device is a stock flag's, and its CID is not leased.
        if record.launched.manifest.desired.vsock.is_some()
            && let (Some(actual), Some(leased)) = (self.vmm_guest_cid, record.cid)
            && actual != u64::from(leased)
        {
            self.error = Some(format!(
                "the VMM has CID {actual}, and the registry {leased}; a restart makes them agree"
            ));
        }
    }

    fn add_history(&mut self, machine: &Machine) {
        if self.status == Status::Stopped {
            self.last_exit = Some(machine.exit());
            self.console_at_exit = machine.whole_console();
            return;
        }
        self.pid = machine.vmm_pid();
        self.started_at = machine.started_at();
        self.last_exit = machine.previous_exit();
        let previous = machine.logs().previous();
        let reason = self.last_exit.as_ref().map(|exit| exit.reason);
        if reason == Some(ExitReason::Failed) && !previous.is_unfinished() {
            self.console_at_exit = Some(previous.console);
        }
    }

    fn add_addresses(&mut self, record: &Record, from_guest: Vec<IpAddr>) {
        // An address that has been applied is the guest's only once it has booted with that seed.
        let in_force = if self.reboot_required {
            &record.launched.manifest.desired
        } else {
            record.desired()
        };
        self.addresses = addresses::in_manifest(&in_force.networks);
        for address in from_guest {
            if !self.addresses.contains(&address) {
                self.addresses.push(address);
            }
        }
    }

    fn add_pending(&mut self, edits: Vec<Edit>) {
        self.restart_required = edits.iter().any(|edit| edit.class == Class::Restart);
        self.pending = edits;
    }

    fn add_faults(&mut self, faults: &[Fault]) {
        for fault in faults {
            self.add_error(format!("{fault}: {}", fault.remedy()));
        }
    }

    /// Until a migration has its outcome, the status alone would mislead.
    fn add_migration(&mut self, machine: &Machine) {
        if let Err(refusal) = machine.registry.check_not_in_transit(machine.record.id) {
            let fix = refusal.first_fix().unwrap_or_default();
            self.add_error(format!("{}: {fix}", refusal.cause()));
        }
    }

    fn add_error(&mut self, error: String) {
        self.error = Some(match self.error.take() {
            Some(earlier) => format!("{earlier}; {error}"),
            None => error,
        });
    }

    fn fail(&mut self, status: Status, error: &Error) {
        self.status = status;
        self.error = Some(error.cause().to_owned());
    }
}
