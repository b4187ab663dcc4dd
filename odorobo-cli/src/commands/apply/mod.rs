//! `apply`: stages a changed seed, reboots if asked to, and says what is still pending.

mod effects;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::{Dirs, Environment};
use odorobo_host::registry::{Entry, Record, Registry, Stored};
use odorobo_host::report::Report as _;
use odorobo_host::stream::Deadline;
use odorobo_host::{launch, manifest_file};
use odorobo_model::config::{Flags, VmConfig};
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::ApplyMode;
use odorobo_model::plan::{Plan, Request};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::{Digest, VmId};
use serde::Serialize;

use crate::vmm::drift::{self, Drift, View};
use crate::vmm::report::digest;
use crate::vmm::{Machine, Vmm};
use crate::{guest, output};

const PENDING: u8 = 3;
const API_PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, or - for standard input
    file: PathBuf,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot a running guest whose seed has changed
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "graceful")]
    reboot: Option<Reboot>,
    /// How long the guest may take to shut down for its reboot
    #[arg(long, default_value = "2m", value_parser = super::duration)]
    timeout: Duration,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Reboot {
    /// Ask the guest
    Graceful,
    /// Reset it, as by its reset button
    Hard,
}

/// Under `--dry-run`, `action` is what would be done, and the rest is as it stands.
#[derive(Serialize)]
struct Outcome {
    id: VmId,
    name: String,
    dry_run: bool,
    /// Whether the VM has a VMM.
    running: bool,
    action: Action,
    changed_files: Vec<&'static str>,
    seed: Digests,
    reboot_required: bool,
    /// Why a reboot that was asked for did not happen.
    reboot_obstacle: Option<String>,
    restart_required: Vec<Drift>,
    effects: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    None,
    Stage,
    Reboot,
}

#[derive(Serialize)]
struct Digests {
    desired: Option<Digest>,
    staged: Option<Digest>,
    booted: Option<Digest>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let dirs = Environment::read().dirs()?;
        let registry = Registry::open(&dirs)?;
        let vm = manifest_file::load(&self.file, Checks::All, &Environment::read())?;
        vm.warnings.iter().for_each(Diagnostic::report);
        let by_manifest = vm
            .desired
            .cloud_init
            .as_ref()
            .is_some_and(|cloud_init| cloud_init.apply_mode == ApplyMode::Reboot);
        let reboot = self.reboot.or(by_manifest.then_some(Reboot::Graceful));
        let mut outcome = Outcome::new(&vm, self.dry_run);

        match lock_settled(&registry, vm.id)? {
            None => drop(plan(&vm, &[], &dirs)?),
            Some((entry, machine, vmm)) => {
                outcome.sync(vm, entry, &machine, &vmm, dirs)?;
                match reboot.filter(|_| outcome.reboot_required) {
                    Some(_) if self.dry_run => outcome.action = Action::Reboot,
                    Some(how) => outcome.reboot(&machine, how, Deadline::after(self.timeout))?,
                    None => {}
                }
            }
        }
        if self.json {
            output::json(&outcome)
        } else {
            output::lines(outcome.lines())
        }?;
        let would_act = self.dry_run && outcome.action != Action::None;
        Ok(
            if would_act || outcome.reboot_required || !outcome.restart_required.is_empty() {
                PENDING
            } else {
                0
            }
            .into(),
        )
    }
}

/// Locks the VM's entry at a moment when its VMM is not just starting. None for a VM that is new to this host.
fn lock_settled(registry: &Registry, id: VmId) -> Result<Option<(Entry<'_>, Machine, Vmm)>> {
    let deadline = Deadline::after(API_PATIENCE);
    loop {
        let Some(entry) = registry.lock_existing(id)? else {
            return Ok(None);
        };
        let record = match &entry.stored {
            Stored::Absent => return Ok(None),
            Stored::Damaged(error) => return Err(error.clone()),
            Stored::Whole(record) => Record::clone(record),
        };
        let machine = Machine {
            registry: registry.clone(),
            record,
        };
        match machine.vmm(Deadline::after(API_PATIENCE))? {
            // A start that fails needs the entry to undo itself.
            Vmm::Starting => drop(entry),
            vmm => return Ok(Some((entry, machine, vmm))),
        }
        if !deadline.pause(20) {
            let error = Error::invalid(format!(
                "cannot read the state of {}: its VMM runs, and its API is not up",
                machine.name()
            ));
            return Err(error.fix("try again when it has started"));
        }
    }
}

/// Plans a start with the stock flags that the last one had.
fn plan(vm: &Spec, flags: &[String], dirs: &Dirs) -> Result<Plan> {
    let mut flags = Flags::parse(flags, "/".as_ref())?;
    flags.0.retain(|flag| !flag.configures_process());
    let plan = Plan::new(
        vm,
        &Request {
            manifest: PathBuf::new(),
            incoming: None,
            flags,
        },
        &launch::gather_facts(vm, dirs, false),
    )?;
    plan.warnings.iter().for_each(Diagnostic::report);
    Ok(plan)
}

impl Outcome {
    fn new(vm: &Spec, dry_run: bool) -> Self {
        Self {
            id: vm.id,
            name: vm.desired.metadata.name.to_string(),
            dry_run,
            running: false,
            action: Action::None,
            changed_files: Vec::new(),
            seed: Digests {
                desired: vm.seed.as_ref().map(|seed| seed.summary.digest),
                staged: None,
                booted: None,
            },
            reboot_required: false,
            reboot_obstacle: None,
            restart_required: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// Compares, and stages. The entry stays locked throughout, so no start, `rm` or other `apply` comes between.
    fn sync(
        &mut self,
        vm: Spec,
        mut entry: Entry<'_>,
        machine: &Machine,
        vmm: &Vmm,
        dirs: Dirs,
    ) -> Result<()> {
        let record = &machine.record;
        self.running = !matches!(vmm, Vmm::Absent);
        let flags = if self.running { &record.flags[..] } else { &[] };
        let plan = plan(
            &vm,
            flags,
            &Dirs {
                runtime: record.folder.runtime().into(),
                ..dirs
            },
        )?;
        if self.running {
            let cid = vm
                .desired
                .vsock
                .as_ref()
                .map(|vsock| machine.registry.predict_cid(vm.id, vsock.guest_cid))
                .transpose()?;
            let (manifest, config) = (
                serde_json::json!(vm.effective()),
                VmConfig::new(&plan.flags_with(cid)).json,
            );
            let live = View {
                manifest: &record.manifest["desired"],
                config: vmm.config(),
            };
            self.restart_required = drift::between(
                live,
                View {
                    manifest: &manifest["desired"],
                    config: Some(&config),
                },
            );
        }
        let seeds = machine.seeds(vmm, Deadline::after(API_PATIENCE))?;
        (self.seed.staged, self.seed.booted) =
            (digest(seeds.staged.as_ref()), digest(seeds.booted.as_ref()));

        let applied = Record {
            manifest_path: vm.origin.path.clone(),
            desired: vm.seed.as_ref().map(|seed| seed.summary.clone()),
            agent_port: vm.agent().map(|agent| agent.port),
            ..record.clone()
        };
        if let Some(seed) = vm.seed {
            let before = if vmm.has_guest() {
                seeds.booted.as_ref()
            } else {
                record.launched.as_ref()
            };
            if digest(before) != self.seed.desired && record.launched.is_some() {
                self.changed_files = effects::changed_files(before, &seed.summary);
                self.effects = effects::describe(before, &seed, &vm.tasks);
            }
            if seeds.staged.is_some() {
                self.reboot_required = vmm.has_guest() && self.seed.booted != self.seed.desired;
                // Only a staged image can witness a reboot, so one is staged even for the seed of the launch.
                let unwitnessed = self.reboot_required && machine.slot().staged()?.is_none();
                self.action = if self.seed.staged != self.seed.desired || unwitnessed {
                    Action::Stage
                } else {
                    Action::None
                };
                if self.action == Action::Stage && !self.dry_run {
                    machine.slot().stage(seed)?;
                    self.seed.staged = self.seed.desired;
                }
            }
        }
        if self.dry_run {
            return Ok(());
        }
        entry.commit(&applied)?;
        if seeds.staged.is_some() {
            prune(machine)
        } else {
            Ok(())
        }
    }

    fn reboot(&mut self, machine: &Machine, how: Reboot, deadline: Deadline) -> Result<()> {
        let asked = if how == Reboot::Hard {
            machine.reset(deadline)
        } else {
            machine.reboot(deadline)
        };
        let has_rebooted = || match digest(machine.slot().booted()?.as_ref()) {
            booted if booted == self.seed.desired => Ok(()),
            _ => Err(Error::invalid("the guest is still on the earlier seed")),
        };
        match asked.and_then(|()| guest::wait_until(machine, "the reboot", deadline, has_rebooted))
        {
            Ok(()) => {
                (self.action, self.seed.booted, self.reboot_required) =
                    (Action::Reboot, self.seed.desired, false)
            }
            Err(error) if !machine.is_running()? => return Err(error),
            Err(error) => self.reboot_obstacle = Some(error.cause().to_owned()),
        }
        machine
            .registry
            .lock_existing(self.id)?
            .map_or(Ok(()), |_entry| prune(machine))
    }

    fn lines(&self) -> Vec<String> {
        let name = &self.name;
        let mut lines = vec![match (self.running, self.action, self.dry_run) {
            (false, ..) => format!("{name} is not running: its next start uses this manifest"),
            (_, Action::Stage, false) => format!("{name}: staged the new seed"),
            (_, Action::Stage, true) => format!("{name}: would stage the new seed"),
            (_, Action::Reboot, false) => format!("{name}: rebooted on the new seed"),
            (_, Action::Reboot, true) => format!("{name}: would reboot on the new seed"),
            _ if self.reboot_required => format!("{name}: the new seed is already staged"),
            _ if self.restart_required.is_empty() => format!("{name} is up to date"),
            _ => format!("{name}: no seed to stage"),
        }];
        lines.extend(
            (!self.changed_files.is_empty())
                .then(|| format!("changed: {}", self.changed_files.join(", "))),
        );
        lines.extend(self.effects.iter().map(|effect| format!("  {effect}")));
        if self.reboot_required && self.action != Action::Reboot {
            lines.extend(
                self.reboot_obstacle
                    .iter()
                    .map(|obstacle| format!("not rebooted: {obstacle}")),
            );
            let flag = if self.reboot_obstacle.is_some() {
                "--reboot=hard to reset it"
            } else {
                "--reboot"
            };
            lines.push(format!(
                "reboot required: reboot the guest, or apply with {flag}"
            ));
        }
        lines.extend(
            self.restart_required
                .iter()
                .map(|Drift { what, change }| format!("restart required: {what}: {change}")),
        );
        lines
    }
}

/// Removes the seeds that nothing needs. The VMM's answer shows that no boot is between opening one and locking it.
fn prune(machine: &Machine) -> Result<()> {
    match machine.vmm(Deadline::after(API_PATIENCE))? {
        Vmm::Absent | Vmm::Starting => Ok(()),
        _ => machine.slot().prune(),
    }
}
