//! Observes a VM for `apply`, and compares it with what a start from its manifest would give.

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Dirs;
use odorobo_host::launch::gather_facts;
use odorobo_host::registry::{Entry, Record, Registry, Stored};
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::diff::{Change, Observed, Seeds, Wanted, diff};
use odorobo_model::plan::{Plan, StartOptions};
use odorobo_model::spec::Spec;
use odorobo_model::values::VmId;

use crate::machine::{Machine, Vmm};

/// How long a VMM has to answer, and to come up if it is starting.
pub const API_SECONDS: u64 = 15;

/// A VM as it is. Its entry stays locked while this lives, so that no start, `rm` or other `apply`
/// can come between looking and acting.
pub struct LockedVm<'a> {
    pub entry: Entry<'a>,
    pub machine: Machine,
    /// Never [`Vmm::Starting`].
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
        let vmm = machine.vmm(Deadline::in_seconds(API_SECONDS))?;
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

/// Plans a start, which also finds the faults that only planning finds.
pub fn plan(
    spec: &Spec,
    stock_flags: VmConfig,
    dirs: &Dirs,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Plan> {
    let options = StartOptions {
        stock_flags,
        incoming: None,
    };
    let plan = Plan::new(spec, &options, &gather_facts(spec, dirs, false))?;
    warnings.extend_from_slice(&plan.warnings);
    Ok(plan)
}

impl LockedVm<'_> {
    /// What differs between the VM and `spec`. Nothing does for a VM that is not running, since its
    /// next start uses the manifest.
    pub fn compare(
        &self,
        spec: &Spec,
        dirs: &Dirs,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Change>> {
        let launched = &self.machine.record.launched;
        // The VM's paths are those of its launch, whichever runtime folder this command has.
        let dirs = Dirs {
            runtime: launched.folder.runtime().to_owned(),
            ..dirs.clone()
        };
        if !self.vmm.is_up() {
            plan(spec, VmConfig::default(), &dirs, warnings)?;
            return Ok(Vec::new());
        }

        // The flags of the launch's command line are no drift, so the plan gets them too.
        let plan = plan(spec, launched.command_line()?.vm_part(), &dirs, warnings)?;
        let mut cid = None;
        if let Some(request) = &plan.resources.cid {
            cid = Some(
                self.machine
                    .registry
                    .predict_cid(spec.id, request.exactly)?,
            );
        }
        let observed = Observed {
            launched: &launched.manifest.desired,
            info: self.vmm.info(),
            seeds: &self.seeds,
        };
        let wanted = Wanted {
            desired: &spec.desired,
            config: &plan.config_with(cid),
            seed: spec.seed.as_ref().map(|seed| seed.summary.digest),
        };
        Ok(diff(observed, wanted))
    }
}
