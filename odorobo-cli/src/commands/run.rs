//! `run`: starts a VM as the front end does, or in the background.

use std::process::{Child, Stdio};
use std::time::Duration;

use odorobo_host::launch::Launch;
use odorobo_host::stream::Deadline;
use odorobo_host::sys::in_new_session;
use odorobo_host::{files, launch};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::plan::{Mode, Request};

use crate::vmm::{self, Machine, Vmm};
use crate::{hand_over, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    start: super::Start,
    /// Leave the VMM in the background, and return once the VM runs
    #[arg(short, long)]
    detach: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let request = self.start.request()?;
        if self.detach {
            detach(&request)
        } else {
            match hand_over::start(&request)? {}
        }
    }
}

fn detach(request: &Request) -> Result<()> {
    let (program, registry) = (hand_over::find_vmm()?, vmm::registry()?);
    let launch = launch::prepare(request, false)?;
    let machine = Machine {
        registry,
        record: launch.record.clone(),
    };
    let path = machine.record.folder.vmm_log();
    let spawn = || {
        let log = files::private_file()
            .truncate(true)
            .open(&path)
            .cannot_at("create", &path)?;
        let mut command = hand_over::command(&program);
        command
            .args(&launch.arguments)
            .stdin(Stdio::null())
            .stdout(log.try_clone().cannot_at("open", &path)?)
            .stderr(log);
        in_new_session(&mut command)
            .spawn()
            .map_err(|error| hand_over::cannot_run(&program, &error))
    };
    let mut child = spawn().inspect_err(|_| launch.undo())?;
    match await_vm(&launch, &machine, &mut child) {
        Ok(state) => {
            let cid = machine
                .record
                .cid
                .map(|cid| format!(", with CID {cid}"))
                .unwrap_or_default();
            output::line(format!("{} is {state}{cid}", machine.name()))
        }
        Err(error) => {
            let _ = child.kill().and_then(|()| child.wait());
            let log =
                String::from_utf8_lossy(&files::read_bounded(&path, 1 << 20).unwrap_or_default())
                    .into_owned();
            launch.undo();
            let said = log
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .take(20);
            let said = said.map(|line| Diagnostic::error(format!("VMM: {line}")));
            Err(error.followed_by(said))
        }
    }
}

/// Waits until the VMM has done what it was started for, and says what that was.
fn await_vm(launch: &Launch, machine: &Machine, child: &mut Child) -> Result<&'static str> {
    launch.create_vm(|| matches!(child.try_wait(), Ok(None)))?;
    // A restore reads the guest's whole memory.
    let deadline = Deadline::after(Duration::from_secs(1800));
    machine.api(deadline)?;
    while deadline.pause(5) {
        if let Some(status) = child.try_wait().cannot("wait for the VMM")? {
            return Err(Error::invalid(format!(
                "the VMM ended before {} ran, with {status}",
                machine.name()
            )));
        }
        let Ok(vmm) = machine.vmm(deadline) else {
            continue;
        };
        match (&launch.mode, vmm.state()) {
            (_, Some("Running")) => return Ok("running"),
            (Mode::Restore(_), Some("Paused")) => {
                return Ok("restored and paused; `ch-remote resume` continues it");
            }
            (Mode::Create, Some(_)) => return Ok("created; `ch-remote boot` starts it"),
            (Mode::Incoming(_), _) if matches!(vmm, Vmm::Empty) => {
                return Ok("ready for `ch-remote receive-migration`");
            }
            _ => {}
        }
    }
    Err(Error::invalid(format!(
        "{} did not start within half an hour",
        machine.name()
    )))
}
