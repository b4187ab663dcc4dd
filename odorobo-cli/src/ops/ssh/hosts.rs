//! Describes VMs as hosts that OpenSSH can reach.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::registry::Registry;
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::manifest::USER_ANNOTATION;
use odorobo_model::text::printable;
use odorobo_model::values::VmId;
use serde::Serialize;

use super::options::{self, SshOption};
use crate::machine::{Machine, Named};

/// `ssh-config --json` prints a list of these.
#[derive(Serialize)]
pub struct Host {
    pub id: VmId,
    /// The name to give ssh: the VM's name, or its id if the name is not unique or not valid there.
    pub host: String,
    pub user: Option<String>,
    pub options: Vec<SshOption>,
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
}

impl Host {
    /// Its lines in `ssh_config`.
    pub fn stanza(&self) -> Vec<String> {
        let mut heading = format!("Host {}", self.host);
        if self.host != self.id.to_string() {
            heading.push_str(&format!(" {}", self.id));
        }
        let mut lines = vec![heading];
        if let Some(user) = &self.user {
            lines.push(format!("    User {}", options::quoted(user)));
        }
        for option in &self.options {
            lines.push(format!("    {} {}", option.name, option.value));
        }
        lines
    }
}

/// The VMs that are named, or else all that have a vsock device, running or not.
pub fn describe(
    named: &[Named<'_>],
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Host>> {
    let dirs = env.dirs()?;
    options::check_path(&dirs.state)?;
    let mut damaged = Vec::new();
    let registered = all_machines(&Registry::open(&dirs)?, &mut damaged)?;
    let mut name_counts = HashMap::new();
    for machine in &registered {
        *name_counts.entry(machine.name().to_owned()).or_insert(0) += 1;
    }

    let mut machines = Vec::new();
    for vm in named {
        let machine = Machine::find(*vm, env, warnings)?;
        machine.vsock_socket()?;
        machines.push(machine);
    }
    if named.is_empty() {
        warnings.extend(damaged);
        for machine in registered {
            match machine.vsock_socket() {
                Ok(_) => machines.push(machine),
                Err(error) => warnings.extend(error.into_warnings()),
            }
        }
    }
    machines.sort_by_cached_key(|machine| (machine.name().to_owned(), machine.record.id));
    machines.dedup_by_key(|machine| machine.record.id);

    if machines.is_empty() {
        let warning = Diagnostic::warning("there is no VM to list");
        warnings.push(warning.fix("a VM is known once `ch-odorobo run` has started it"));
    }

    let mut hosts = Vec::new();
    for machine in &machines {
        let is_unique = name_counts.get(machine.name()) == Some(&1);
        hosts.push(host_of(machine, is_unique, &dirs.state, warnings)?);
    }
    Ok(hosts)
}

/// A record that cannot be read is a warning.
fn all_machines(registry: &Registry, warnings: &mut Vec<Diagnostic>) -> Result<Vec<Machine>> {
    let mut machines = Vec::new();
    for id in registry.ids()? {
        match registry.read(id).and_then(|stored| stored.into_result()) {
            Ok(Some(record)) => machines.push(Machine {
                registry: registry.clone(),
                record,
            }),
            Ok(None) => {}
            Err(error) => warnings.extend(error.into_warnings()),
        }
    }
    Ok(machines)
}

fn host_of(
    machine: &Machine,
    has_unique_name: bool,
    state_folder: &Path,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Host> {
    let id = machine.record.id;
    let name = machine.name();
    let mut host = name.to_owned();
    if !has_unique_name || !is_host_name(name) {
        host = id.to_string();
        let warning = Diagnostic::warning(format!("the host for the VM {name} is its id, {id}"))
            .fix("give it a name of its own, of letters, digits, `.`, `_` and `-`");
        warnings.push(warning);
    }

    let metadata = &machine.record.desired().metadata;
    let mut user = metadata.annotations.get(USER_ANNOTATION).cloned();
    if user.as_deref().is_some_and(|user| !is_user_name(user)) {
        user = None;
        let message =
            format!("the `{USER_ANNOTATION}` of {name} is left out: it is no user's name");
        warnings.push(Diagnostic::warning(message).fix("correct that annotation"));
    }

    // The proxy is told where the registry is, because ssh may be run with another environment.
    let state = state_folder.to_string_lossy();
    let proxy_arguments = ["ssh-proxy", "--state-dir", &state, &id.to_string()];
    Ok(Host {
        id,
        host,
        user,
        options: options::for_machine(machine, &proxy_arguments, false)?,
        labels: metadata.labels.clone(),
    })
}

/// Whether neither ssh nor Ansible would take the name for a pattern or an option.
fn is_host_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    name.chars().all(is_plain) && !name.starts_with('-') && !["all", "ungrouped"].contains(&name)
}

/// Some versions of ssh expand `%` and `${` in a user's name, and others do not.
fn is_user_name(name: &str) -> bool {
    !name.is_empty() && printable(name) == name && !name.contains(['%', '{'])
}
