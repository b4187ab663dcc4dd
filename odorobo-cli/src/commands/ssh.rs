//! `ssh`: runs the host's ssh with `connect` as its proxy.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use odorobo_host::files;
use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::USER_ANNOTATION;
use odorobo_model::text::shell_quote;
use odorobo_model::values::Digest;

use crate::guest::{vsock, wait_until};
use crate::vmm::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// The default user is the manifest's `ssh-user` annotation, or else ssh's own
    #[arg(value_name = "[USER@]VM")]
    destination: String,
    /// How long to wait for a guest that is still booting
    #[arg(long, default_value = "5m", value_parser = super::duration)]
    timeout: Duration,
    /// Options for ssh, and a command
    #[arg(last = true)]
    args: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (user, machine) = match (
            Machine::find_running(&self.destination),
            self.destination.split_once('@'),
        ) {
            (Err(_), Some((user, vm))) => (Some(user), Machine::find_running(vm)?),
            (machine, _) => (None, machine?),
        };
        let user = user.or(
            machine.record.manifest["desired"]["metadata"]["annotations"][USER_ANNOTATION].as_str(),
        );
        let (socket, deadline) = (vsock::socket_of(&machine)?, Deadline::after(self.timeout));
        let mut tries = 0;
        wait_until(&machine, "sshd", deadline, || {
            tries += 1;
            vsock::probe_ssh(socket, deadline)
        })?;

        let options = options(&machine, user, deadline)?;
        let host = machine.record.id.to_string();
        if tries > 1 {
            wait_until(&machine, "logins", deadline, || {
                allows_logins(&options, &host)
            })?;
        }
        let error = Command::new("ssh")
            .args(options)
            .arg(host)
            .args(self.args)
            .exec();
        Err(Error::invalid(format!("cannot run ssh: {error}")).fix("install the OpenSSH client"))
    }
}

fn options(machine: &Machine, user: Option<&str>, deadline: Deadline) -> Result<Vec<String>> {
    let id = machine.record.id;
    let known_hosts = machine.registry.known_hosts(id);
    files::private_file()
        .open(&known_hosts)
        .cannot_at("create", &known_hosts)?;
    // cloud-init makes new host keys for a new instance-id, and only then is a new key expected.
    let seeds = machine.seeds(&machine.vmm(deadline.within(10))?, deadline.within(10))?;
    let instance = seeds
        .booted
        .or(seeds.staged)
        .and_then(|seed| seed.instance_id)
        .unwrap_or_default();
    let program = std::env::current_exe().cannot("find this program")?;
    // ssh expands % in both of these.
    let proxy = shell_quote(&program.to_string_lossy()).replace('%', "%%");
    let known_hosts = known_hosts
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('%', "%%");
    let options = [
        format!("-oProxyCommand={proxy} connect {id} {}", vsock::SSH_PORT),
        format!("-oUserKnownHostsFile=\"{known_hosts}\""),
        format!(
            "-oHostKeyAlias={id}-{}",
            Digest::of(instance.as_bytes()).short()
        ),
        "-oStrictHostKeyChecking=accept-new".into(),
    ];
    Ok(options
        .into_iter()
        .chain(user.into_iter().flat_map(|user| ["-l".into(), user.into()]))
        .collect())
}

/// sshd answers some seconds before the guest lets users other than root in. Other faults are ssh's to report.
fn allows_logins(options: &[String], host: &str) -> Result<()> {
    let mut probe = Command::new("ssh");
    probe.args(options).args([
        "-oBatchMode=yes",
        "-oConnectTimeout=30",
        "-oServerAliveInterval=10",
        "-oLogLevel=INFO",
        host,
        "true",
    ]);
    let Ok(mut ssh) = probe
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
    else {
        return Ok(());
    };
    let deadline = Deadline::after(Duration::from_secs(60));
    while matches!(ssh.try_wait(), Ok(None)) && deadline.pause(20) {}
    let _ = ssh.kill();
    // What it said fits the pipe, or it would not have ended.
    let said = ssh
        .wait_with_output()
        .map(|output| String::from_utf8_lossy(&output.stderr).into_owned());
    if said.is_ok_and(|said| said.contains("System is booting up")) {
        Err(Error::invalid("the guest is still booting"))
    } else {
        Ok(())
    }
}
