//! `ended`: records how a VMM's process has ended. The systemd unit runs it as its last step,
//! because only systemd has seen the exit status.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::history::ProcessEnd;
use odorobo_model::values::VmId;

use crate::ops::ended;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The VM's id
    id: VmId,
    /// systemd's $EXIT_CODE: exited, killed or dumped
    how: String,
    /// systemd's $EXIT_STATUS: a number, or a signal's name without SIG
    status: String,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let end = match self.status.parse() {
            Ok(code) if self.how == "exited" => ProcessEnd::Code(code),
            _ => ProcessEnd::Signal(format!("SIG{}", self.status)),
        };
        if let Some(exit) = ended::note(self.id, &end, env)? {
            output::line(format!("last exit: {exit}"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
