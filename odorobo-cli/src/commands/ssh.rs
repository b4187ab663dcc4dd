//! `ssh`: becomes the host's `ssh`, logged in to a guest over vsock.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, Result};

use super::shared::{AdoptFlag, parse_duration};
use crate::ops::ssh::login;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The VM to log in to. The default user is the manifest's `ssh-user` annotation, or else ssh's
    /// own default
    #[arg(value_name = "[USER@]VM")]
    destination: String,
    /// How long to wait for a guest that is still booting
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// A command to run in the guest. To pass options to ssh, put them after -- and before the
    /// command
    #[arg(trailing_var_arg = true)]
    args: Vec<String>,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let destination = self.adopt.naming(&self.destination);
        let (machine, user) =
            output::with_warnings(|warnings| login::find(destination, env, warnings))?;
        let mut command = output::with_warnings(|warnings| {
            output::with_progress(|progress| {
                login::command(&machine, user, self.timeout, progress, warnings)
            })
        })?;
        let error = command.args(self.args).exec();
        Err(Error::host(format!("cannot run ssh: {error}"))
            .fix("install the OpenSSH client")
            .caused_by(error))
    }
}
