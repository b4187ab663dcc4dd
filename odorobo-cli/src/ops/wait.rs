//! Waits until a guest's agent or sshd answers, or until its cloud-init has finished.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};

use crate::guest::cloud_init::{CloudInitStatus, State};
use crate::guest::vsock;
use crate::machine::{Machine, Progress};

pub fn for_agent(machine: &Machine, deadline: Deadline, progress: Progress<'_>) -> Result<()> {
    let agent = machine.agent()?;
    machine.wait_until("the agent", deadline, progress, || agent.ping(deadline))
}

/// Returns whether sshd was not there at the first try.
pub fn for_sshd(machine: &Machine, deadline: Deadline, progress: Progress<'_>) -> Result<bool> {
    let socket = machine.vsock_socket()?;
    let mut tries = 0;
    machine.wait_until("sshd", deadline, progress, || {
        tries += 1;
        vsock::probe_ssh(socket, deadline)
    })?;
    Ok(tries > 1)
}

/// Returns once cloud-init is no longer running, however it has ended.
pub fn for_cloud_init(
    machine: &Machine,
    deadline: Deadline,
    progress: Progress<'_>,
) -> Result<CloudInitStatus> {
    let agent = machine.agent()?;
    machine.wait_until("cloud-init", deadline, progress, || {
        let status = CloudInitStatus::ask(&agent, deadline)?;
        if status.status != State::Running {
            return Ok(status);
        }
        Err(match status.stage {
            Some(stage) => Error::guest(format!("it is in the stage {stage}")),
            None => Error::guest("it is running"),
        })
    })
}
