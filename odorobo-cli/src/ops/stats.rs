//! Takes a sample of what VMs have used. All figures of time and traffic are totals.

use std::time::Instant;

use odorobo_host::api::Counters;
use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::registry::{Registry, Stored};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::history::Timestamp;
use odorobo_model::values::VmId;
use serde::Serialize;

use super::labels::{self, Label};
use super::parallel;
use crate::machine::{self, Machine, Named, ProcessUse};

/// How long a VMM has to answer.
const ANSWER_SECONDS: u64 = 2;

/// `stats --json` prints a list of these. What is not known is null, or is left out of its list.
#[derive(Serialize)]
pub struct VmUse {
    pub id: VmId,
    pub name: String,
    pub running: bool,
    pub started_at: Option<Timestamp>,
    pub vcpus: Option<u32>,
    /// The time that the VMM has had on the host's CPUs, with that of its guest.
    pub cpu_seconds: Option<f64>,
    /// The guest's memory.
    pub memory_bytes: Option<u64>,
    /// How much of the host's memory the VMM takes, with its guest.
    pub resident_bytes: Option<u64>,
    /// The figures of disks and NICs count from the guest's last boot.
    pub disks: Vec<DiskUse>,
    pub nics: Vec<NicUse>,
    #[serde(skip)]
    pub taken_at: Instant,
}

#[derive(Serialize)]
pub struct DiskUse {
    pub id: String,
    pub read_bytes: u64,
    pub write_bytes: u64,
    pub read_ops: u64,
    pub write_ops: u64,
}

/// `rx` is what the guest has received.
#[derive(Serialize)]
pub struct NicUse {
    pub id: String,
    pub rx_bytes: u64,
    pub tx_bytes: u64,
    pub rx_frames: u64,
    pub tx_frames: u64,
}

/// The VMs to take samples of.
pub struct Selection<'a> {
    registry: Registry,
    /// If this is empty, each sample has all the VMs that exist at its time.
    ids: Vec<VmId>,
    labels: &'a [Label],
}

impl<'a> Selection<'a> {
    pub fn new(
        named: &[Named<'_>],
        labels: &'a [Label],
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let registry = Registry::open(&env.dirs()?)?;
        let mut ids = Vec::new();
        for vm in named {
            let id = machine::resolve(&registry, *vm, env, warnings)?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(Self {
            registry,
            ids,
            labels,
        })
    }

    /// The VMs are in the order of their names.
    pub fn sample(&self, warnings: &mut Vec<Diagnostic>) -> Result<Vec<VmUse>> {
        let mut ids = self.ids.clone();
        if ids.is_empty() {
            ids = self.registry.ids()?;
        }
        let mut machines = Vec::new();
        for id in ids {
            match self.registry.read(id).and_then(Stored::into_result) {
                Ok(Some(record))
                    if labels::has_all(&record.desired().metadata.labels, self.labels) =>
                {
                    let registry = self.registry.clone();
                    machines.push(Machine { registry, record });
                }
                Ok(_) => {}
                Err(error) => warnings.extend(error.into_warnings()),
            }
        }
        machines.sort_by(|one, other| {
            (one.name(), one.record.id).cmp(&(other.name(), other.record.id))
        });

        let mut uses = Vec::new();
        for (used, warning) in parallel::map(machines, parallel::MAX_VMMS_AT_ONCE, |machine| {
            measure(&machine)
        }) {
            uses.push(used);
            warnings.extend(warning);
        }
        Ok(uses)
    }
}

/// A VMM that does not answer still has the figures that the host knows.
fn measure(machine: &Machine) -> (VmUse, Option<Diagnostic>) {
    let mut used = VmUse {
        id: machine.record.id,
        name: machine.name().to_owned(),
        running: machine.is_running().unwrap_or(false),
        started_at: None,
        vcpus: None,
        cpu_seconds: None,
        memory_bytes: None,
        resident_bytes: None,
        disks: Vec::new(),
        nics: Vec::new(),
        taken_at: Instant::now(),
    };
    if !used.running {
        return (used, None);
    }
    used.started_at = machine.started_at();
    if let Some(process) = machine.vmm_pid().and_then(ProcessUse::of) {
        used.cpu_seconds = Some(process.cpu_time.as_secs_f64());
        used.resident_bytes = Some(process.resident_bytes);
    }
    let warning = used.ask_vmm(machine).err().map(|cause| {
        Diagnostic::warning(format!("{}: some figures are missing: {cause}", used.name))
    });
    (used, warning)
}

impl VmUse {
    fn ask_vmm(&mut self, machine: &Machine) -> Result<(), String> {
        let deadline = Deadline::in_seconds(ANSWER_SECONDS);
        let api = machine
            .api(deadline)
            .map_err(|error| error.cause().to_owned())?;
        let Some(info) = api.info().map_err(|error| error.to_string())? else {
            return Ok(());
        };
        self.vcpus = info.config.cpus.boot;
        self.memory_bytes = info.config.memory.requested();
        if info.state.has_guest() {
            for (id, counters) in api.counters().map_err(|error| error.to_string())? {
                self.disks.extend(DiskUse::of(&id, counters));
                self.nics.extend(NicUse::of(&id, counters));
            }
        }
        Ok(())
    }
}

impl DiskUse {
    fn of(id: &str, counters: Counters) -> Option<Self> {
        Some(Self {
            id: id.to_owned(),
            read_bytes: counters.read_bytes?,
            write_bytes: counters.write_bytes?,
            read_ops: counters.read_ops?,
            write_ops: counters.write_ops?,
        })
    }
}

impl NicUse {
    fn of(id: &str, counters: Counters) -> Option<Self> {
        Some(Self {
            id: id.to_owned(),
            rx_bytes: counters.rx_bytes?,
            tx_bytes: counters.tx_bytes?,
            rx_frames: counters.rx_frames?,
            tx_frames: counters.tx_frames?,
        })
    }
}
