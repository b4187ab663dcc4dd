//! Prepares the host's `ssh` to log in to a guest, with `ch-odorobo connect` as its proxy.

use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::USER_ANNOTATION;
use odorobo_model::text::shell_quote;
use odorobo_model::values::Digest;

use super::wait;
use crate::guest::vsock::SSH_PORT;
use crate::machine::{Machine, Named, Progress};

/// Waits until the guest takes logins, and returns the `ssh` command for it.
pub fn command(
    machine: &Machine,
    given_user: Option<&str>,
    timeout: Duration,
    progress: Progress<'_>,
) -> Result<Command> {
    let annotations = &machine.record.desired().metadata.annotations;
    let user = given_user.or(annotations.get(USER_ANNOTATION).map(String::as_str));
    let deadline = Deadline::after(timeout);
    let is_booting = wait::for_sshd(machine, deadline, progress)?;

    let options = options(machine, user, deadline)?;
    let host = machine.record.id.to_string();
    if is_booting {
        machine.wait_until("logins", deadline, progress, || {
            check_logins(&options, &host)
        })?;
    }
    let mut command = Command::new("ssh");
    command.args(options).arg(host);
    Ok(command)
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

fn options(machine: &Machine, user: Option<&str>, deadline: Deadline) -> Result<Vec<String>> {
    let id = machine.record.id;
    let known_hosts = machine.registry.known_hosts(id);
    files::open_for_folders_owner(&known_hosts).cannot_at("create", &known_hosts)?;

    // cloud-init makes new host keys for a new instance-id, and only then is a new key expected.
    let vmm = machine.vmm(deadline.at_most_seconds(10))?;
    let seeds = machine.seeds(&vmm, deadline.at_most_seconds(10))?;
    let instance_id = seeds
        .booted
        .or(seeds.staged)
        .and_then(|seed| seed.instance_id)
        .unwrap_or_default();
    let instance = Digest::of(instance_id.as_bytes()).short();

    // ssh expands `%` in both of these paths.
    let this_program = std::env::current_exe().cannot("find this program")?;
    let proxy = shell_quote(&this_program.to_string_lossy()).replace('%', "%%");
    let known_hosts = known_hosts
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('%', "%%");

    let mut options = vec![
        format!("-oProxyCommand={proxy} connect {id} {SSH_PORT}"),
        format!("-oUserKnownHostsFile=\"{known_hosts}\""),
        format!("-oHostKeyAlias={id}-{instance}"),
        "-oStrictHostKeyChecking=accept-new".to_owned(),
    ];
    if let Some(user) = user {
        options.extend(["-l".to_owned(), user.to_owned()]);
    }
    Ok(options)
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
