//! `inventory`: prints an Ansible inventory of this host's VMs.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use crate::ops::ssh::hosts;
use crate::ops::ssh::inventory::Inventory;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print it as JSON, instead of YAML
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let hosts = output::with_warnings(|warnings| hosts::describe(&[], env, warnings))?;
        let inventory = output::with_warnings(|warnings| Inventory::of(&hosts, warnings));
        if self.json {
            output::json(&inventory.json())?;
        } else {
            output::lines(inventory.yaml_lines())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
