//! What `info` and `list` say about a VM.

use std::path::PathBuf;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_host::registry::{Record, Registry, Stored};
use odorobo_host::report::Report as _;
use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Diagnostic, Error};
use odorobo_model::manifest::Status;
use odorobo_model::seed::Summary;
use odorobo_model::spec::Checks;
use odorobo_model::values::{Cid, Digest, VmId};
use serde::Serialize;
use serde_json::{Value, json};

use super::seeds::Seeds;
use super::{Machine, Vmm};

/// How long a VMM has to answer before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(3);

/// The effective manifest of the last start, and what is observed now.
#[derive(Serialize)]
pub struct Report {
    api_version: u32,
    pub id: VmId,
    pub desired: Value,
    pub observed: Observed,
}

#[derive(Default, Serialize)]
pub struct Observed {
    pub status: Status,
    pub cloud_hypervisor_state: Option<String>,
    pub error: Option<String>,
    pub vsock_guest_cid: Option<Cid>,
    /// What the VMM has, which a migration can make differ from the registry's.
    pub vmm_guest_cid: Option<u64>,
    pub vsock_socket: Option<PathBuf>,
    pub api_socket: Option<PathBuf>,
    pub console_socket: Option<PathBuf>,
    pub manifest: Option<PathBuf>,
    /// Of the booted seed, else of the one that the next boot will read.
    pub instance_id: Option<String>,
    pub seed: Digests,
    pub reboot_required: bool,
}

#[derive(Default, Serialize)]
pub struct Digests {
    pub desired: Option<Digest>,
    /// False when the manifest cannot be read now, and `desired` is as last started or applied.
    pub desired_is_current: bool,
    pub staged: Option<Digest>,
    pub booted: Option<Digest>,
}

pub fn digest(seed: Option<&Summary>) -> Option<Digest> {
    seed.map(|seed| seed.digest)
}

impl Report {
    /// None for an entry that a crash left without a record. A fault is part of the report.
    pub fn of(registry: &Registry, id: VmId) -> Option<Self> {
        let mut report = Self {
            api_version: 1,
            id,
            desired: Value::Null,
            observed: Observed::default(),
        };
        match registry
            .read(id)
            .and_then(Stored::into_result)
            .transpose()?
        {
            Ok(record) => report.fill(&Machine {
                registry: registry.clone(),
                record,
            }),
            Err(error) => report.observed.note(Status::Error, &error),
        }
        Some(report)
    }

    pub fn name(&self) -> Option<&str> {
        self.desired["metadata"]["name"].as_str()
    }

    pub fn status(&self) -> String {
        let status = json!(self.observed.status)
            .as_str()
            .unwrap_or_default()
            .to_owned();
        match self.observed.cloud_hypervisor_state.as_deref() {
            None | Some("Running") => status,
            Some(state) => format!("{status} ({})", state.to_lowercase()),
        }
    }

    pub fn warn_of_error(&self) {
        let name = self.name().map_or(self.id.to_string(), str::to_owned);
        self.observed
            .error
            .iter()
            .for_each(|error| Diagnostic::warning(format!("{name}: {error}")).report());
    }

    fn fill(&mut self, machine: &Machine) {
        let record = &machine.record;
        let (desired, desired_is_current) = desired_seed(record);
        self.desired = record.manifest["desired"].clone();
        self.observed = Observed {
            vsock_guest_cid: record.cid,
            vsock_socket: record.sockets.vsock.clone(),
            api_socket: record.sockets.api.clone(),
            console_socket: record.sockets.console.clone(),
            manifest: record.manifest_path.clone(),
            instance_id: desired.as_ref().and_then(|seed| seed.instance_id.clone()),
            seed: Digests {
                desired: digest(desired.as_ref()),
                desired_is_current,
                ..Digests::default()
            },
            ..Observed::default()
        };
        let deadline = Deadline::after(PATIENCE);
        let observe = || {
            machine
                .vmm(deadline)
                .and_then(|vmm| Ok((machine.seeds(&vmm, deadline)?, vmm)))
        };
        // An `apply` or a `stop` may remove a seed while it is being looked at.
        match observe().or_else(|_| observe()) {
            Ok((seeds, vmm)) => self
                .observed
                .add(&vmm, &seeds, self.desired["vsock"].is_object()),
            Err(error) => self.observed.note(Status::Unknown, &error),
        }
    }
}

impl Observed {
    fn note(&mut self, status: Status, error: &Error) {
        self.status = status;
        self.error = Some(error.cause().to_owned());
    }

    fn add(&mut self, vmm: &Vmm, Seeds { staged, booted }: &Seeds, leases_cid: bool) {
        self.status = match vmm {
            Vmm::Absent => Status::Stopped,
            _ if vmm.has_guest() => Status::Running,
            _ => Status::Pending,
        };
        self.cloud_hypervisor_state = vmm.state().map(str::to_owned);
        (self.seed.staged, self.seed.booted) = (digest(staged.as_ref()), digest(booted.as_ref()));
        self.reboot_required = vmm.has_guest() && self.seed.staged != self.seed.booted;
        if let Some(seed) = booted.as_ref().or(staged.as_ref()) {
            self.instance_id = seed.instance_id.clone();
        }
        self.vmm_guest_cid = vmm
            .config()
            .and_then(|config| config["vsock"]["cid"].as_u64());
        if let Some((actual, leased)) = self
            .vmm_guest_cid
            .zip(self.vsock_guest_cid)
            .filter(|_| leases_cid)
            && json!(actual) != json!(leased)
        {
            self.error = Some(format!(
                "the VMM has CID {actual}, and the registry {leased}; a restart makes them agree"
            ));
        }
    }
}

/// The seed that the VM's manifest describes now, or failing that, did last; and which of the two it is.
fn desired_seed(record: &Record) -> (Option<Summary>, bool) {
    let path = record
        .manifest_path
        .as_deref()
        .filter(|path| path.is_file());
    match path
        .and_then(|path| manifest_file::load(path, Checks::ReadOnly, &Environment::read()).ok())
        .filter(|vm| vm.id == record.id)
    {
        Some(vm) => (vm.seed.map(|seed| seed.summary), true),
        None => (record.desired.clone(), false),
    }
}
