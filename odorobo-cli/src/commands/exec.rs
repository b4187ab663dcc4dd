//! `exec`: runs a program in a guest, through its agent.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Error, Result};

use super::shared::{AdoptFlag, find_running, parse_duration};
use crate::ops::exec::exec;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Read standard input to its end, and give it to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// How long the command may take
    #[arg(long, default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    /// The program and its arguments, run as root with no shell. Output comes when it has ended
    #[arg(last = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find_running(self.adopt.naming(&self.vm), env)?;
        let result = exec(&machine, &self.command, self.stdin, self.timeout)?;
        output::bytes(&result.stdout)?;
        output::to_stderr(&result.stderr);
        let code = result.code;
        if result.truncated {
            let message = format!(
                "the agent cut the output short at 16 MiB; the command's exit code was {code}"
            );
            return Err(Error::guest(message).fix("use `ch-odorobo ssh` for large output"));
        }
        Ok(code.into())
    }
}
