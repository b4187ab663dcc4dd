//! `wait`: waits until a guest is ready.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use serde_json::json;

use super::shared::{AdoptFlag, find, parse_duration, succeeds_if, verdict_lines};
use crate::guest::cloud_init::CloudInitStatus;
use crate::machine::Machine;
use crate::ops::wait;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// What to wait for
    #[arg(long = "for", value_name = "WHAT", default_value = "cloud-init")]
    goal: Goal,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    /// Also fail if cloud-init finishes with warnings (degraded)
    #[arg(long)]
    strict: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Goal {
    Agent,
    Ssh,
    CloudInit,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find(self.adopt.naming(&self.vm), env)?;
        self.wait(&machine)
            .map_err(|error| error.followed_by(machine.exit_and_console_notes()))
    }

    fn wait(&self, machine: &Machine) -> Result<ExitCode> {
        machine.check_running()?;
        let deadline = Deadline::after(self.timeout);
        match self.goal {
            Goal::Agent => {
                output::with_progress(|progress| wait::for_agent(machine, deadline, progress))?;
                self.print_answer(machine, "the agent")
            }
            Goal::Ssh => {
                output::with_progress(|progress| wait::for_sshd(machine, deadline, progress))?;
                self.print_answer(machine, "sshd")
            }
            Goal::CloudInit => {
                let status = output::with_progress(|progress| {
                    wait::for_cloud_init(machine, deadline, progress, |_| {})
                })?;
                self.print_cloud_init(machine, &status)
            }
        }
    }

    fn print_answer(&self, machine: &Machine, who: &str) -> Result<ExitCode> {
        if self.json {
            output::json(&json!({"status": "done"}))?;
        } else {
            output::line(format!("{}: {who} answers", machine.name()))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print_cloud_init(&self, machine: &Machine, status: &CloudInitStatus) -> Result<ExitCode> {
        if self.json {
            output::json(status)?;
        } else {
            output::lines(verdict_lines(machine.name(), status))?;
        }
        Ok(succeeds_if(status.has_succeeded(self.strict)))
    }
}
