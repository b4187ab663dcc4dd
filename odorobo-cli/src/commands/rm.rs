//! `rm`: releases all that a stopped VM has on this host, except its disks.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use crate::ops::remove::remove;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let name = remove(&self.vm, env)?;
        output::line(format!("removed {name}; its disks are untouched"))?;
        Ok(ExitCode::SUCCESS)
    }
}
