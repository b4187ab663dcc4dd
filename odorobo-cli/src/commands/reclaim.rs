//! `reclaim`: lets a VM that has migrated away start on this host again.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::AdoptFlag;
use crate::ops::migrate::reclaim;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path. Make sure first that the VM runs on no other host
    vm: String,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        if output::with_warnings(|warnings| reclaim(vm, env, warnings))? {
            output::line(format!(
                "{} may start on this host again: `ch-odorobo run` its manifest",
                self.vm
            ))?;
        } else {
            output::line(format!("{} has not left this host", self.vm))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
