//! `connect`: joins standard input and output to a guest's vsock port.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Context, Result};

use super::shared::{AdoptFlag, find_running, parse_duration};
use crate::guest::vsock;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// The guest's vsock port
    port: u32,
    /// How long to wait for the guest to accept the connection
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find_running(self.adopt.naming(&self.vm), env)?;
        let deadline = Deadline::after(self.timeout);
        let stream = vsock::connect(machine.vsock_socket()?, self.port, deadline)?;
        stream
            .into_inner()
            .and_then(output::relay)
            .cannot(format_args!("relay vsock port {}", self.port))?;
        Ok(ExitCode::SUCCESS)
    }
}
