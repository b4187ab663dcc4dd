//! Gathers what the registry, the VMM and the guest say of one VM. This is the part of a report
//! that may have to wait.

use std::net::IpAddr;

use odorobo_host::deadline::Deadline;
use odorobo_host::registry::{Registry, Stored};
use odorobo_model::config::VmState;
use odorobo_model::diagnostic::Result;
use odorobo_model::diff::Seeds;
use odorobo_model::values::VmId;

use super::addresses::{self, Patience};
use crate::machine::{Fault, Machine, Vmm};

/// How long a VMM has to answer before it counts as stuck.
const ANSWER_SECONDS: u64 = 3;

/// How much a report is to have.
#[derive(Clone, Copy)]
pub enum Detail {
    /// No log is read, and no guest is asked. That leaves out the pid, the times and the last exit.
    Brief,
    Full(Patience),
}

pub struct Sighting {
    pub id: VmId,
    pub detail: Detail,
    /// The error is that of a record that cannot be read.
    pub found: Result<(Machine, Result<VmmAnswer>)>,
}

pub struct VmmAnswer {
    pub vmm: Vmm,
    pub seeds: Seeds,
    pub faults: Vec<Fault>,
    pub guest_addresses: Vec<IpAddr>,
}

impl Sighting {
    /// Returns `None` for an entry with no record, as a crash leaves it.
    pub fn of(registry: &Registry, id: VmId, detail: Detail) -> Option<Self> {
        let record = registry
            .read(id)
            .and_then(Stored::into_result)
            .transpose()?;
        let found = record.map(|record| {
            let machine = Machine {
                registry: registry.clone(),
                record,
            };
            let mut answer = ask_vmm(&machine);
            if let Ok(answer) = &mut answer
                && answer.vmm.is_up()
            {
                machine.repair_console_socket();
                if let Detail::Full(patience) = detail {
                    answer.guest_addresses = ask_guest(&machine, &answer.vmm, patience);
                }
            }
            (machine, answer)
        });
        Some(Self { id, detail, found })
    }
}

fn ask_vmm(machine: &Machine) -> Result<VmmAnswer> {
    let deadline = Deadline::in_seconds(ANSWER_SECONDS);
    let ask = || -> Result<VmmAnswer> {
        let vmm = machine.settled_vmm(deadline)?;
        let seeds = machine.seeds(&vmm, deadline)?;
        let faults = machine.faults(&vmm, &seeds)?;
        Ok(VmmAnswer {
            vmm,
            seeds,
            faults,
            guest_addresses: Vec::new(),
        })
    };
    // An `apply` or a `stop` may remove a seed while we look at it, so that gets a second look.
    match ask() {
        Ok(answer) if !answer.seeds.is_link_broken => Ok(answer),
        Ok(_) | Err(_) => ask(),
    }
}

fn ask_guest(machine: &Machine, vmm: &Vmm, patience: Patience) -> Vec<IpAddr> {
    let Some(info) = vmm.info().filter(|info| info.state.has_guest()) else {
        return Vec::new();
    };
    let macs = info.config.nics.iter().filter_map(|nic| nic.mac);
    let macs: Vec<_> = macs.map(|mac| mac.to_string()).collect();
    if info.state == VmState::Running {
        addresses::from_guest(machine, &macs, patience)
    } else {
        addresses::from_guest(machine, &macs, Patience::None)
    }
}
