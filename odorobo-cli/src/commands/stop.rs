//! `stop`: shuts a VM down.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::{AdoptFlag, parse_duration};
use crate::machine::{Machine, Named};
use crate::ops::stop::{How, Stopped, stop};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stop: StopArgs,
}

// A VM and how to stop it. This is not a doc comment, because clap would show a doc comment in
// place of the command's own description.
#[derive(clap::Args)]
pub struct StopArgs {
    /// A name, an id or a manifest's path
    vm: String,
    /// How long to wait for the guest to shut down. If it takes longer, it is left running
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// End the VMM at once, without a shutdown of the guest, like pulling the plug
    #[arg(long, conflicts_with = "timeout")]
    force: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl StopArgs {
    pub fn vm(&self) -> Named<'_> {
        self.adopt.naming(&self.vm)
    }

    /// How to stop the VM. The timeout counts from this call.
    pub fn how(&self) -> How {
        if self.force {
            return How::ByForce;
        }
        How::Gracefully(Deadline::after(self.timeout))
    }
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.stop.vm();
        let machine = output::with_warnings(|warnings| Machine::find_to_stop(vm, env, warnings))?;
        let how = self.stop.how();
        let state = match output::with_progress(|progress| stop(&machine, how, progress))? {
            Stopped::Now => "has stopped",
            Stopped::Already => "is not running",
        };
        output::line(format!("{} {state}", machine.name()))?;
        Ok(ExitCode::SUCCESS)
    }
}
