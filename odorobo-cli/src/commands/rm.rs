//! `rm`: releases all that a stopped VM has on this host, except its disks.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::AdoptFlag;
use crate::ops::remove::{Removed, remove};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        let Removed { name, was_copy } =
            output::with_warnings(|warnings| remove(vm, env, warnings))?;
        if was_copy {
            output::line(format!("removed the copy {name}, with its overlays"))?;
        } else {
            output::line(format!("removed {name}; its disks are untouched"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
