//! Waits until a guest's agent or sshd answers, or until its cloud-init has finished.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, ErrorKind, Result};

use crate::guest::cloud_init::{CloudInitStatus, State};
use crate::guest::sshd::{self, Greeted};
use crate::machine::{Machine, Progress};

pub fn for_agent(machine: &Machine, deadline: Deadline, progress: Progress<'_>) -> Result<()> {
    let agent = machine.agent()?;
    machine
        .wait_until("the agent", deadline, progress, || agent.ping(deadline))
        .map_err(|error| explain(machine, error, "agent", machine.fix_for_agent()))
}

/// Returns the connection, and whether sshd had to be waited for.
pub fn for_sshd(
    machine: &Machine,
    deadline: Deadline,
    progress: Progress<'_>,
) -> Result<(Greeted, bool)> {
    let socket = machine.vsock_socket()?;
    let responder = machine.agent().ok().filter(|_| machine.has_builtin_agent());
    let mut tries = 0;
    let greeted = machine
        .wait_until("sshd", deadline, progress, || {
            tries += 1;
            sshd::connect(socket, responder.as_ref(), deadline)
        })
        .map_err(|error| explain(machine, error, "sshd", machine.fix_for_sshd()))?;
    Ok((greeted, tries > 1))
}

/// Returns once cloud-init is no longer running, however it has ended. `watch` is shown each status
/// that the guest gives until then.
pub fn for_cloud_init(
    machine: &Machine,
    deadline: Deadline,
    progress: Progress<'_>,
    mut watch: impl FnMut(&CloudInitStatus),
) -> Result<CloudInitStatus> {
    let agent = machine.agent()?;
    let mut has_answered = false;
    let waited = machine.wait_until("cloud-init", deadline, progress, || {
        let status = CloudInitStatus::ask(&agent, deadline)?;
        has_answered = true;
        if status.status != State::Running {
            return Ok(status);
        }
        watch(&status);
        Err(match status.stage {
            Some(stage) => Error::guest(format!("it is in the stage {stage}")),
            None => Error::guest("it is running"),
        })
    });
    if has_answered || (waited.is_err() && agent.ping(Deadline::in_seconds(3)).is_ok()) {
        return waited;
    }
    waited.map_err(|error| explain(machine, error, "agent", machine.fix_for_agent()))
}

/// Adds to a timeout's message whether the guest has booted. `fix` is the advice for a guest that
/// has booted, and in which `service` does not answer.
fn explain(machine: &Machine, error: Error, service: &str, fix: &str) -> Error {
    if error.kind() != ErrorKind::Timeout {
        return error;
    }
    let sign = machine.boot_sign();
    let mut message = format!("{}; {}", error.cause(), sign.describe());
    if !sign.has_booted() {
        return Error::timeout(message).fix(sign.fix()).caused_by(error);
    }
    message.push_str(&format!(", but no {service} answers"));
    Error::timeout(message).fix(fix).caused_by(error)
}
