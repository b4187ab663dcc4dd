//! `run`: starts a VM as the front end does, or in the background.

use std::convert::Infallible;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, Request};
use odorobo_model::diagnostic::Result;

use super::shared::StartArgs;
use crate::ops::start::{self, Started};
use crate::output;
use crate::vmm_program::VmmProgram;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    start: StartArgs,
    /// Leave the VMM in the background, and return once the VM runs
    #[arg(short, long)]
    detach: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let request = self.start.into_request(env)?;
        if !self.detach {
            match become_vmm(&request, env)? {}
        }
        start_detached(&request, env)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prepares the VM, and replaces this process with its VMM. This returns only on failure.
pub fn become_vmm(request: &Request, env: &Environment) -> Result<Infallible> {
    let vmm = VmmProgram::find(env)?;
    let launch =
        output::with_warnings(|warnings| launch::prepare(request, env.at_terminal, env, warnings))?;
    output::with_warnings(|warnings| launch.create_vm_in_child(output::diagnostics, warnings))?;
    let error = launch.exec(vmm.command());
    output::with_warnings(|warnings| launch.undo(warnings));
    Err(vmm.cannot_run(error))
}

/// Starts the VM in the background, and says what it is doing.
pub fn start_detached(request: &Request, env: &Environment) -> Result<()> {
    let vmm = VmmProgram::find(env)?;
    let at_terminal = false;
    let launch =
        output::with_warnings(|warnings| launch::prepare(request, at_terminal, env, warnings))?;
    let state = match output::with_warnings(|warnings| start::detached(&launch, &vmm, warnings))? {
        Started::Running => "running",
        Started::RestoredAndPaused => "restored and paused; `ch-remote resume` continues it",
        Started::Created => "created; `ch-remote boot` starts it",
        Started::WaitingForMigration => "ready for `ch-remote receive-migration`",
    };
    let mut line = format!("{} is {state}", launch.record.name);
    if let Some(cid) = launch.record.cid {
        line.push_str(&format!(", with CID {cid}"));
    }
    output::line(line)
}
