//! `run`: starts a VM as the front end does, or in the background.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::launch::Request;
use odorobo_model::diagnostic::Result;

use super::shared::StartArgs;
use crate::ops::foreground::{Monitor, become_vmm};
use crate::ops::start::{self, Started};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    start: StartArgs,
    /// Leave the VMM in the background, and return once the VM runs
    #[arg(short, long)]
    detach: bool,
    /// Stay in the foreground, but also start a monitor, which keeps the VM's logs and notes its exit. A console on the terminal is not logged
    #[arg(long, conflicts_with = "detach")]
    monitor: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let request = self.start.into_request(env)?;
        if self.detach {
            start_detached(&request, env)?;
            return Ok(ExitCode::SUCCESS);
        }
        let monitor = if self.monitor {
            Monitor::Beside
        } else {
            Monitor::None
        };
        match become_vmm(&request, monitor, output::diagnostics, env)? {}
    }
}

/// Starts the VM in the background, and says what it is doing.
pub fn start_detached(request: &Request, env: &Environment) -> Result<()> {
    let (machine, started) =
        output::with_warnings(|warnings| start::in_background(request, || {}, env, warnings))?;
    let state = match started {
        Started::Running => "running",
        Started::RestoredAndPaused => "restored and paused; `ch-remote resume` continues it",
        Started::Created => "created; `ch-remote boot` starts it",
        Started::WaitingForMigration => "ready for `ch-remote receive-migration`",
    };
    let mut line = format!("{} is {state}", machine.record.name);
    if let Some(cid) = machine.record.cid {
        line.push_str(&format!(", with CID {cid}"));
    }
    output::line(line)
}
