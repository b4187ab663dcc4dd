//! Runs the command of `--exec`, with which the storage itself snapshots or rolls back a VM's block
//! devices.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::sys;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, ErrorKind, Result};
use odorobo_model::spec::EffectiveManifest;
use odorobo_model::values::SnapshotName;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::ops::tally::Tally;

pub struct StorageCommand {
    /// A line for `sh`.
    pub line: String,
    pub timeout: Duration,
}

impl StorageCommand {
    /// Names and paths reach the command only as variables, so none is taken for shell syntax.
    pub(super) fn run(
        &self,
        vm: &EffectiveManifest,
        snapshot: &SnapshotName,
        devices: &[PathBuf],
        tally: &Tally<'_>,
    ) -> Result<()> {
        let devices: Vec<_> = devices.iter().map(|path| path.to_string_lossy()).collect();
        let terminal = rustix::stdio::stderr().try_clone_to_owned();
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.line])
            .env("ODOROBO_VM_ID", vm.id.to_string())
            .env("ODOROBO_VM_NAME", &*vm.desired.metadata.name)
            .env("ODOROBO_SNAPSHOT", &**snapshot)
            .env("ODOROBO_DEVICES", devices.join("\n"))
            .stdin(Stdio::null())
            .stdout(terminal.cannot("run the command of --exec")?)
            .process_group(0);
        let spawned = sys::ending_with_this_thread(&mut command).spawn();
        let mut child = spawned.cannot("run the command of --exec")?;

        let deadline = Deadline::after(self.timeout);
        let error = loop {
            match child.try_wait().cannot("wait for the command of --exec")? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    return Err(Error::host(format!(
                        "the command of --exec failed, with {status}"
                    ))
                    .fix("correct it, and undo whatever it has done so far"));
                }
                None => {}
            }
            if let Err(error) = tally.check_signal() {
                break error;
            }
            if !deadline.pause_ms(5) {
                break Error::timeout("the command of --exec did not end in time, and was killed")
                    .fix("allow more with --timeout");
            }
        };
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
        Err(error)
    }
}

/// Fails, naming each device, if there are block devices and no command for them.
pub(super) fn check_devices(
    devices: &[PathBuf],
    command: Option<&StorageCommand>,
    fix: &str,
) -> Result<()> {
    if devices.is_empty() || command.is_some() {
        return Ok(());
    }
    let refusal = |path: &PathBuf| {
        let message = format!(
            "{} is a block device, of which no copy is kept here",
            path.display()
        );
        Diagnostic::error(message).fix(fix)
    };
    Err(Error::from_all(
        ErrorKind::Invalid,
        devices.iter().map(refusal).collect(),
    ))
}
