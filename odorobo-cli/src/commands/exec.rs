//! `exec`: runs a program in a guest, through its agent.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::shared::{AdoptFlag, find_running, parse_duration};
use crate::ops::exec::{Job, exec};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// How long the command may take
    #[arg(long, default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    /// The program and its arguments. It runs as root, without a shell
    #[arg(trailing_var_arg = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find_running(self.adopt.naming(&self.vm), env)?;
        let job = Job {
            command: &self.command,
            pass_stdin: self.stdin,
            pass_signals: true,
            timeout: self.timeout,
        };
        let code = exec(&machine, &job, &mut |stdout, stderr| {
            let is_stdout_open = output::bytes_unless_closed(stdout)?;
            output::to_stderr(stderr);
            Ok(is_stdout_open)
        })?;
        Ok(code.into())
    }
}
