//! `exec`: runs a program in a guest through its agent.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::files;
use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Context, Error, Result};

use crate::guest::agent::{Agent, LARGEST_REPLY};
use crate::output;
use crate::vmm::Machine;

const MAX_INPUT: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Read standard input to its end, and give it to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// How long the command may take
    #[arg(long, default_value = "10m", value_parser = super::duration)]
    timeout: Duration,
    /// The program and its arguments, run as root with no shell. Output comes when it has ended
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let machine = Machine::find_running(&self.vm)?;
        let agent = Agent::of(&machine)?;
        let input = self
            .stdin
            .then(|| files::read_bounded("/dev/stdin".as_ref(), MAX_INPUT))
            .transpose();
        let input = input.cannot("read standard input")?.unwrap_or_default();
        let (program, arguments) = self
            .command
            .split_first()
            .ok_or_else(|| Error::usage("a command is needed"))?;
        let result = agent.run(
            program,
            arguments,
            &input,
            LARGEST_REPLY,
            Deadline::after(self.timeout),
        )?;
        output::bytes(&result.stdout)?;
        let _ = std::io::stderr().write_all(&result.stderr);
        if result.truncated {
            let error = Error::invalid(format!(
                "the agent cut the output short at 16 MiB; the command's exit code was {}",
                result.code
            ));
            return Err(error.fix("use `ch-odorobo ssh` for large output"));
        }
        Ok(result.code.into())
    }
}
