//! `ssh-proxy`: connects standard input and output to a guest's sshd. Users have saved the output
//! of `ssh-config`, which runs this command, so its arguments must not change.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Context, Result};

use super::shared::{AdoptFlag, find_running, parse_duration};
use crate::ops::ssh::proxy;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// The state folder, in place of ODOROBO_STATE_DIR
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// How long to wait for a guest that is still booting
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let mut env = env.clone();
        env.state_dir = self.state_dir.or(env.state_dir);
        let machine = find_running(self.adopt.naming(&self.vm), &env)?;
        let deadline = Deadline::after(self.timeout);
        let sshd = output::with_warnings(|warnings| proxy::connect(&machine, deadline, warnings))?;
        output::bytes(&sshd.received)?;
        sshd.stream
            .into_inner()
            .and_then(output::relay)
            .cannot("relay the connection to sshd")?;
        Ok(ExitCode::SUCCESS)
    }
}
