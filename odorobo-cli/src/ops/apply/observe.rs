//! Observes a VM for `apply`, and plans what a start from its manifest would give.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Dirs;
use odorobo_host::launch::{PlannedLaunch, gather_facts, nic_slots};
use odorobo_host::registry::{Entry, Record, Registry, Stored};
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::diff::Seeds;
use odorobo_model::plan::{Plan, StartOptions};
use odorobo_model::spec::{EffectiveDesired, Spec};
use odorobo_model::values::VmId;

use crate::machine::{Machine, Vmm};

/// How long a VMM has to answer, and to come up if it is starting.
pub const API_SECONDS: u64 = 15;

/// A VM as it is. Its entry stays locked while this lives, so that no start, `rm` or other `apply`
/// can come between looking and acting.
pub struct LockedVm<'a> {
    pub entry: Entry<'a>,
    pub machine: Machine,
    /// Never [`Vmm::Starting`] or [`Vmm::Receiving`].
    pub vmm: Vmm,
    pub seeds: Seeds,
}

/// Observes the VM at a moment when its VMM is not just starting. Returns `None` for a VM that is
/// new to this host.
pub fn observe(registry: &Registry, id: VmId) -> Result<Option<LockedVm<'_>>> {
    let deadline = Deadline::in_seconds(API_SECONDS);
    loop {
        let Some(entry) = registry.lock_existing(id)? else {
            return Ok(None);
        };
        let record = match entry.stored() {
            Stored::Absent => return Ok(None),
            Stored::Damaged(error) => return Err(error.clone()),
            Stored::Valid(record) => Record::clone(record),
        };
        let machine = Machine {
            registry: registry.clone(),
            record,
        };
        let vmm = machine.settled_vmm(Deadline::in_seconds(API_SECONDS))?;
        if matches!(vmm, Vmm::Receiving) {
            return Err(machine.still_receiving());
        }
        if !matches!(vmm, Vmm::Starting) {
            let seeds = machine.seeds(&vmm, Deadline::in_seconds(API_SECONDS))?;
            return Ok(Some(LockedVm {
                entry,
                machine,
                vmm,
                seeds,
            }));
        }

        // If that start fails, it needs the entry's lock to undo itself.
        drop(entry);
        if !deadline.pause_ms(20) {
            let message = format!(
                "cannot read the state of {}: its VMM runs, and its API is not up",
                machine.name()
            );
            return Err(Error::timeout(message).fix("try again when it has started"));
        }
    }
}

/// Plans a start of the VM with the flags of its last start. Planning also finds faults that
/// loading the manifest does not.
pub fn plan(spec: Spec, vm: Option<&LockedVm<'_>>, dirs: &Dirs) -> Result<PlannedLaunch> {
    let mut options = StartOptions::default();
    let mut dirs = dirs.clone();
    if let Some(vm) = vm {
        let launched = &vm.machine.record.launched;
        // The VM's paths are those of its launch, whichever runtime folder this command has.
        dirs.runtime = launched.folder.runtime().to_owned();
        // The plan gets the stock flags of the launch too, so that they do not show as differences.
        options.stock_flags = launched.command_line()?.vm_part();
        // A VM that is not running may well be started with other flags, so a conflict with the old
        // ones is no error.
        if !vm.vmm.is_up() && Plan::new(&spec, &options, &gather_facts(&spec, &dirs)).is_err() {
            options = StartOptions::default();
        }
    }
    let mut facts = gather_facts(&spec, &dirs);
    if let Some(vm) = vm {
        facts.nic_slots = nic_slots(&spec, &vm.machine.record, &dirs);
    }
    PlannedLaunch::of_spec(spec, &options, facts, Registry::open(&dirs)?)
}

impl LockedVm<'_> {
    /// Whether the VMM runs, and nothing will give it the guest that `desired` asks for. The guest has
    /// powered off under `--no-shutdown`, or the start was killed before it had created the VM.
    pub fn will_have_no_guest(&self, desired: &EffectiveDesired) -> bool {
        match self.vmm.state() {
            Some(state) => !state.has_guest() && desired.boot.start != Some(false),
            None => self.vmm.is_up() && !self.machine.record.launched.resumed,
        }
    }

    /// Changes the findings in the VM's record, and stores them durably.
    pub fn note(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.machine.record.clone();
        change(&mut record);
        self.entry.commit_findings(&record)?;
        self.machine.record = record;
        Ok(())
    }

    /// Looks at the VMM and the seeds again, after something has been done to them.
    pub fn look_again(&mut self) -> Result<()> {
        let deadline = Deadline::in_seconds(API_SECONDS);
        self.vmm = self.machine.vmm(deadline)?;
        self.seeds = self.machine.seeds(&self.vmm, deadline)?;
        Ok(())
    }
}
