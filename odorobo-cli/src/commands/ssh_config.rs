//! `ssh-config`: prints OpenSSH stanzas that lead to guests.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::AdoptFlag;
use crate::ops::ssh::hosts;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Names, ids or manifest paths. The default is every VM that has a vsock device
    #[arg(value_name = "VM")]
    vms: Vec<String>,
    /// Print the hosts and their options as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let named: Vec<_> = self.vms.iter().map(|vm| self.adopt.naming(vm)).collect();
        let hosts = output::with_warnings(|warnings| hosts::describe(&named, env, warnings))?;
        if self.json {
            output::json(&hosts)?;
            return Ok(ExitCode::SUCCESS);
        }
        for host in &hosts {
            output::lines(host.stanza())?;
            output::line("")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
