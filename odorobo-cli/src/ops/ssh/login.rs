//! Prepares the host's `ssh` to log in to a guest, with this program as its proxy.

use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::{SSH_PORT, USER_ANNOTATION};

use super::known_hosts;
use super::options::{self, SshOption};
use crate::machine::{Machine, Named, Progress};
use crate::ops::wait;

/// Waits until the guest takes logins, and returns the `ssh` command for it.
pub fn command(
    machine: &Machine,
    given_user: Option<&str>,
    timeout: Duration,
    progress: Progress<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Command> {
    let deadline = Deadline::after(timeout);
    let (greeted, sshd_is_new) = wait::for_sshd(machine, deadline, progress)?;
    let host = machine.record.id.to_string();
    let proxy: &[&str] = if greeted.is_through_agent {
        &["ssh-proxy", &host]
    } else {
        &["connect", &host, &SSH_PORT.to_string()]
    };
    drop(greeted);

    let from_agent = known_hosts::refresh(machine, progress, warnings)?;
    let is_verified = from_agent.is_some();
    let is_booting = from_agent.map_or(sshd_is_new, |answer| answer.is_booting);

    let options = options::for_machine(machine, proxy, is_verified)?;
    let flags = flags(machine, given_user, &options);
    if is_booting {
        machine.wait_until("logins", deadline, progress, || {
            let checked = check_logins(&flags, &host);
            // sshd can come up before cloud-init has replaced the keys of an earlier instance.
            if is_verified {
                known_hosts::refresh(machine, &mut |_| {}, &mut Vec::new())?;
            }
            checked
        })?;
    }
    let mut command = Command::new("ssh");
    command.args(flags).arg(host);
    Ok(command)
}

fn flags(machine: &Machine, given_user: Option<&str>, options: &[SshOption]) -> Vec<String> {
    let mut flags: Vec<_> = options.iter().map(SshOption::flag).collect();

    let annotations = &machine.record.desired().metadata.annotations;
    if let Some(user) = given_user.or(annotations.get(USER_ANNOTATION).map(String::as_str)) {
        flags.extend(["-l".to_owned(), user.to_owned()]);
    }
    flags
}

/// Finds the VM and the user in `[USER@]VM`. A VM's name may hold an `@`, so the whole text is tried
/// as a VM first.
pub fn find<'a>(
    destination: Named<'a>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Machine, Option<&'a str>)> {
    let whole = Machine::find_running(destination, env, warnings);
    if whole.is_err()
        && let Some((user, given)) = destination.given.split_once('@')
    {
        let vm = Named {
            given,
            ..destination
        };
        return Ok((Machine::find_running(vm, env, warnings)?, Some(user)));
    }
    Ok((whole?, None))
}

/// Fails while the guest turns users away because it is booting, which it does for some seconds
/// after sshd has come up. Any other fault is left for the real `ssh` to report.
fn check_logins(options: &[String], host: &str) -> Result<()> {
    let mut probe = Command::new("ssh");
    probe
        .args(options)
        .args([
            "-oBatchMode=yes",
            "-oConnectTimeout=30",
            "-oServerAliveInterval=10",
            "-oLogLevel=INFO",
        ])
        .args([host, "true"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let Ok(mut ssh) = probe.spawn() else {
        return Ok(());
    };
    let deadline = Deadline::in_seconds(60);
    while matches!(ssh.try_wait(), Ok(None)) && deadline.pause_ms(20) {}
    let _ = ssh.kill();

    if let Ok(output) = ssh.wait_with_output()
        && String::from_utf8_lossy(&output.stderr).contains("System is booting up")
    {
        return Err(Error::guest("the guest is still booting"));
    }
    Ok(())
}
