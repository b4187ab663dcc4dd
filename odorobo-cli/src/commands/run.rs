//! `run`: starts a VM as the front end does, or in the background.

use std::convert::Infallible;
use std::io;
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, Extras, Launch, Request};
use odorobo_model::diagnostic::Result;

use super::shared::StartArgs;
use crate::monitor::{self, Style};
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
    /// Keep the VM's logs and its exit with the VMM in the foreground. A console on the terminal is not logged
    #[arg(long, conflicts_with = "detach")]
    monitor: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let request = self.start.into_request(env)?;
        if self.monitor {
            match become_monitored_vmm(&request, env)? {}
        }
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
    let launch = prepare_in_foreground(request, env)?;
    let error = launch.exec(vmm.command(), &Extras::default());
    output::with_warnings(|warnings| launch.undo(warnings));
    Err(vmm.cannot_run(error))
}

/// As [`become_vmm`], with a monitor beside the VMM.
fn become_monitored_vmm(request: &Request, env: &Environment) -> Result<Infallible> {
    let vmm = VmmProgram::find(env)?;
    let launch = prepare_in_foreground(request, env)?;
    let Err(error) = exec_beside_monitor(&launch, &vmm);
    output::with_warnings(|warnings| launch.undo(warnings));
    Err(vmm.cannot_run(error))
}

fn exec_beside_monitor(launch: &Launch, vmm: &VmmProgram) -> io::Result<Infallible> {
    let stderr = rustix::stdio::stderr().try_clone_to_owned()?;
    let mut command = vmm.command();
    let attached = monitor::attach(&mut command, launch, Style::Foreground(stderr.try_clone()?))?;
    let error = launch.exec(command, &attached.extras);
    // Standard error has become the monitor's pipe, and the error is still to be printed.
    rustix::stdio::dup2_stderr(stderr)?;
    Err(error)
}

fn prepare_in_foreground(request: &Request, env: &Environment) -> Result<Launch> {
    let launch =
        output::with_warnings(|warnings| launch::prepare(request, env.at_terminal, env, warnings))?;
    output::with_warnings(|warnings| launch.create_vm_in_child(output::diagnostics, warnings))?;
    Ok(launch)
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
