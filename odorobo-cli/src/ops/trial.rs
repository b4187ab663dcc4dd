//! Starts a throwaway copy of a VM, and sees to it that nothing is left of it.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use odorobo_ext::internal;
use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_host::removal::{self, Disks};
use odorobo_host::sys;
use odorobo_host::trial::{Lifetime, PlannedTrial, TrialFolder};
use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::plan::Mode;
use odorobo_model::text::shell_quote;
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::init::new_id;
use super::spawned::Spawned;
use super::{interrupts, start};
use crate::machine::Machine;
use crate::monitor::Style;
use crate::vmm_program::VmmProgram;

/// What a copy has on the host, which must be removed at the end.
struct Remains {
    folder: TrialFolder,
    /// The registry that it is in, once that has been opened.
    registry: Option<Registry>,
}

impl Remains {
    fn remove(&self, env: &Environment) -> Result<()> {
        let id = self.folder.id();
        if let Some(registry) = &self.registry {
            if let Some(record) = registry.read(id)?.valid() {
                let machine = Machine {
                    registry: registry.clone(),
                    record: record.clone(),
                };
                machine.kill()?;
            }
            removal::remove(registry, id, Disks::Keep, &env.dirs()?)?;
        }
        self.folder.remove()
    }

    /// A copy that cannot be removed does not change the verdict on it.
    fn remove_or_warn(&self, env: &Environment, warnings: &mut Vec<Diagnostic>) {
        if let Err(error) = self.remove(env) {
            let folder = shell_quote(&self.folder.path().to_string_lossy()).to_string();
            let message = format!(
                "the copy in {folder} was not wholly removed: {}",
                error.cause()
            );
            warnings.push(Diagnostic::warning(message).fix("the next `try` removes the rest"));
        }
    }
}

/// One run of `try`. Its copy is removed by [`end`](Self::end), or by a signal that ends us first.
pub struct Trial<'a> {
    env: &'a Environment,
    /// Whoever adds to the remains or removes them holds this lock, so a signal never finds them
    /// half made.
    remains: Arc<Mutex<Option<Remains>>>,
}

impl<'a> Trial<'a> {
    /// If a signal arrives, the copy is removed and this process ends at once. `report` is given
    /// the warnings of that removal.
    pub fn new(env: &'a Environment, report: fn(&[Diagnostic])) -> Result<Self> {
        let trial = Self {
            env,
            remains: Arc::default(),
        };
        let mut signals = Signals::new(interrupts::signals()).cannot("catch signals")?;
        let remains = Arc::clone(&trial.remains);
        let env = env.clone();
        let on_signal = move || {
            let Some(signal) = signals.forever().next() else {
                return;
            };
            // The lock is kept to the end, so the other thread cannot report the VMM's end as a fault.
            let remains = lock(&remains);
            let mut warnings = Vec::new();
            if let Some(remains) = remains.as_ref() {
                remains.remove_or_warn(&env, &mut warnings);
            }
            report(&warnings);
            let _ = low_level::emulate_default_handler(signal);
        };
        thread::Builder::new()
            .spawn(on_signal)
            .cannot("start a thread")?;
        Ok(trial)
    }

    /// Starts a copy of the manifest's VM, and returns once it runs.
    pub fn start(
        &self,
        file: &Path,
        lifetime: Lifetime,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Machine> {
        let env = self.env;
        remove_abandoned_copies(env, warnings);
        let id = new_id()?;
        let planned = PlannedTrial::new(file, id, env, warnings)?;
        let vmm = VmmProgram::find(env)?;

        let mut guard = lock(&self.remains);
        let remains = guard.insert(Remains {
            folder: TrialFolder::create(id, env)?,
            registry: None,
        });
        let mut command = vmm.command();
        let (registry, style) = match lifetime {
            Lifetime::Kept => (Registry::open(&env.dirs()?)?, Style::Detached),
            Lifetime::Command => {
                sys::ending_with_this_thread(&mut command);
                (remains.folder.own_registry(env)?, Style::OurChild)
            }
        };
        remains.registry = Some(registry.clone());
        let planned = planned.create_overlays(&remains.folder, registry, lifetime, env)?;
        let launch = internal::prepare(planned, env, warnings)?;
        let machine = Machine::of_launch(internal::vm_of(&launch));
        let mut spawned = Spawned::new(&launch, &vmm, command, style)?;
        // From here on only the VMM holds the lease, so the lease tells whether the VMM runs.
        launch.keep();
        drop(guard);

        start::wait_for_vm(&machine, &Mode::Boot, &mut spawned)
            .map_err(|error| start::give_up(&machine, &mut spawned, error))?;
        if lifetime == Lifetime::Kept {
            lock(&self.remains).take();
        }
        Ok(machine)
    }

    /// Removes the copy, unless it runs and is to be kept.
    pub fn end(self, warnings: &mut Vec<Diagnostic>) {
        let mut guard = lock(&self.remains);
        if let Some(remains) = guard.take() {
            remains.remove_or_warn(self.env, warnings);
        }
    }
}

fn lock(remains: &Mutex<Option<Remains>>) -> MutexGuard<'_, Option<Remains>> {
    remains.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary folder that cannot be listed is reported when the new copy's folder is made in it.
fn remove_abandoned_copies(env: &Environment, warnings: &mut Vec<Diagnostic>) {
    for folder in TrialFolder::abandoned(env).unwrap_or_default() {
        let registry = folder.own_registry(env).ok();
        Remains { folder, registry }.remove_or_warn(env, warnings);
    }
}
