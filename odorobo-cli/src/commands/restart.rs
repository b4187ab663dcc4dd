//! `restart`: shuts a VM down, and starts it from its manifest.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::run::start_detached;
use super::shared::find;
use super::stop::StopArgs;
use crate::machine::Machine;
use crate::ops::restart::{self, Starter};
use crate::ops::stop::stop;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stop: StopArgs,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.stop.vm();
        let machine = find(vm, env)?;
        let starter = output::with_warnings(|notes| restart::prepare(&machine, vm, env, notes))?;
        output::with_progress(|progress| stop(&machine, self.stop.how(), progress))?;
        start(&machine, starter, env).map_err(|error| {
            if machine.is_running().unwrap_or(true) {
                return error;
            }
            error.followed_by([Diagnostic::note(format!(
                "{} is now stopped",
                machine.name()
            ))])
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn start(machine: &Machine, starter: Starter, env: &Environment) -> Result<()> {
    match starter {
        Starter::Detached(request) => start_detached(&request, env),
        Starter::Unit(unit) => {
            unit.restart()?;
            output::line(format!(
                "{} has been started again by {unit}",
                machine.name()
            ))
        }
    }
}
