//! Keeps a VM's `known_hosts` up to date.
//!
//! The host keys that the agent reports replace all others. Without an agent, ssh adds the key that
//! it sees first. That key is kept until the instance-id changes, which makes cloud-init generate
//! new keys.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::values::{Digest, VmId};

use crate::guest::host_keys::{HostKeys, key_in};
use crate::machine::{Machine, Progress};

const MAX_FILE: usize = 1 << 20;

/// The file's first line is this text, followed by the digest of the instance-id that its keys
/// belong to.
const HEADING: &str = "# instance ";

/// How long the agent may take to give the keys. If some are remembered, a stuck agent is not to
/// hold a login up for long.
const FIRST_LOGIN_SECONDS: u64 = 60;
const LATER_LOGIN_SECONDS: u64 = 15;

/// The name under which the file has the VM's keys. ssh looks it up in lower case.
pub fn alias(id: VmId) -> String {
    id.to_string().to_lowercase()
}

/// Updates the file. Returns the agent's answer, if that has any keys.
pub fn refresh(
    machine: &Machine,
    progress: Progress<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<HostKeys>> {
    let id = machine.record.id;
    let path = machine.registry.known_hosts(id);
    let bytes = files::if_present(files::read_bounded(&path, MAX_FILE)).cannot_at("read", &path)?;
    let old = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
    let instance = instance_digest(machine)?;
    let heading = format!("{HEADING}{instance}\n");

    let mut lines = match old.strip_prefix(&heading) {
        Some(lines) => lines.to_owned(),
        None if old.is_empty() || old.starts_with(HEADING) => String::new(),
        None => lines_for(id, &keys_of_first_release(&path, id, &instance)),
    };
    let mut from_agent = None;
    if machine.agent_port().is_some() {
        let is_first_login = lines.is_empty();
        match ask_agent(machine, is_first_login, progress) {
            Ok(answer) if !answer.keys.is_empty() => {
                lines = lines_for(id, &answer.keys);
                from_agent = Some(answer);
            }
            Ok(_) if is_first_login => {
                warnings.push(unverified(machine, "it found none in /etc/ssh"))
            }
            Err(error) if is_first_login => warnings.push(unverified(machine, error.cause())),
            // The keys of an earlier login still serve.
            Ok(_) | Err(_) => {}
        }
    }

    let new = heading + &lines;
    if new != old {
        replace(&path, &new).cannot_at("write", &path)?;
    }
    Ok(from_agent)
}

/// The digest of the guest's instance-id. cloud-init makes new host keys whenever that id changes.
fn instance_digest(machine: &Machine) -> Result<String> {
    let vmm = machine.vmm(Deadline::in_seconds(10))?;
    let seeds = machine.seeds(&vmm, Deadline::in_seconds(10))?;
    let instance_id = seeds
        .booted
        .or(seeds.staged)
        .and_then(|seed| seed.instance_id)
        .unwrap_or_default();
    Ok(Digest::of(instance_id.as_bytes()).short())
}

/// Asks the agent for the host keys. A first login waits for the builtin agent, which is sure to
/// start soon. It does not wait for qemu-guest-agent, which may not even be installed.
fn ask_agent(machine: &Machine, is_first_login: bool, progress: Progress<'_>) -> Result<HostKeys> {
    let agent = machine.agent()?;
    if !is_first_login {
        return HostKeys::ask(&agent, Deadline::in_seconds(LATER_LOGIN_SECONDS));
    }
    let deadline = Deadline::in_seconds(FIRST_LOGIN_SECONDS);
    if machine.has_builtin_agent() {
        return machine.wait_until("its host keys", deadline, progress, || {
            HostKeys::ask(&agent, deadline)
        });
    }
    HostKeys::ask(&agent, deadline)
}

fn unverified(machine: &Machine, cause: &str) -> Diagnostic {
    Diagnostic::warning(format!(
        "the host key of {} is taken on trust, because its agent gave none: {cause}",
        machine.name()
    ))
    .fix("`ch-odorobo doctor` checks the agent")
}

fn lines_for(id: VmId, keys: &[String]) -> String {
    let alias = alias(id);
    keys.iter().map(|key| format!("{alias} {key}\n")).collect()
}

/// The first release had no heading, and an alias for each instance-id. ssh may have hashed those,
/// so `ssh-keygen` looks them up.
fn keys_of_first_release(path: &Path, id: VmId, instance: &str) -> Vec<String> {
    let found = Command::new("ssh-keygen")
        .arg("-F")
        .arg(format!("{}-{instance}", alias(id)))
        .arg("-f")
        .arg(path)
        .output();
    let lines = found.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&lines)
        .lines()
        .filter_map(|line| key_in(line.split_once(' ')?.1))
        .collect()
}

/// Several logins may do this at once, so each has its own draft.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let draft = path.with_extension(std::process::id().to_string());
    let write = || {
        let mut file = files::open_for_folders_owner(&draft)?;
        file.set_len(0)?;
        file.write_all(text.as_bytes())?;
        fs::rename(&draft, path)
    };
    let written = write();
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}
