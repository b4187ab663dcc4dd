//! `wait`: until a guest's agent or sshd answers, or its cloud-init has finished.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde_json::json;

use crate::guest::agent::Agent;
use crate::guest::cloud_init::{CloudInit, State};
use crate::guest::{vsock, wait_until};
use crate::output;
use crate::vmm::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// What to wait for
    #[arg(long = "for", value_name = "WHAT", default_value = "cloud-init")]
    goal: Goal,
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "10m", value_parser = super::duration)]
    timeout: Duration,
    /// Fail when cloud-init finishes degraded, too
    #[arg(long)]
    strict: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Goal {
    Agent,
    Ssh,
    CloudInit,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let machine = Machine::find_running(&self.vm)?;
        let deadline = Deadline::after(self.timeout);
        let what = match self.goal {
            Goal::CloudInit => return self.cloud_init(&machine, deadline),
            Goal::Agent => {
                let agent = Agent::of(&machine)?;
                wait_until(&machine, "the agent", deadline, || agent.ping(deadline))
                    .map(|()| "the agent")?
            }
            Goal::Ssh => {
                let socket = vsock::socket_of(&machine)?;
                wait_until(&machine, "sshd", deadline, || {
                    vsock::probe_ssh(socket, deadline)
                })
                .map(|()| "sshd")?
            }
        };
        if self.json {
            output::json(&json!({"status": "done"}))
        } else {
            output::line(format!("{}: {what} answers", machine.name()))
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn cloud_init(&self, machine: &Machine, deadline: Deadline) -> Result<ExitCode> {
        let agent = Agent::of(machine)?;
        let report = wait_until(machine, "cloud-init", deadline, || {
            match CloudInit::ask(&agent, deadline)? {
                CloudInit {
                    status: State::Running,
                    stage,
                    ..
                } => Err(Error::invalid(
                    stage.map_or("it is running".into(), |stage| {
                        format!("it is in the stage {stage}")
                    }),
                )),
                report => Ok(report),
            }
        })?;
        if self.json {
            output::json(&report)?;
        } else {
            output::line(format!(
                "{}: cloud-init: {}",
                machine.name(),
                report.status.name()
            ))?;
            output::lines(
                report
                    .errors
                    .iter()
                    .map(|error| format!("  error: {error}")),
            )?;
            output::lines(
                report
                    .warnings
                    .iter()
                    .map(|warning| format!("  warning: {warning}")),
            )?;
        }
        Ok(super::succeeds_if(
            report.status == State::Done || (report.status == State::Degraded && !self.strict),
        ))
    }
}
