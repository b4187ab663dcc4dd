//! The OpenSSH options that lead to a guest.

use std::path::Path;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::text::{printable, shell_quote};
use serde::Serialize;

use super::known_hosts;
use crate::machine::Machine;

/// An option, with its value as `ssh_config` and `-o` both take it.
#[derive(Serialize)]
pub struct SshOption {
    pub name: &'static str,
    pub value: String,
}

impl SshOption {
    pub fn flag(&self) -> String {
        format!("-o{}={}", self.name, self.value)
    }
}

/// The options that reach this VM. ssh runs this program with `proxy_arguments` as its proxy. With
/// `is_verified`, ssh accepts only the keys in the VM's `known_hosts`.
pub fn for_machine(
    machine: &Machine,
    proxy_arguments: &[&str],
    is_verified: bool,
) -> Result<Vec<SshOption>> {
    let this_program = std::env::current_exe().cannot("find this program")?;
    let mut proxy = shell_quote(&this_program.to_string_lossy());
    for argument in proxy_arguments {
        proxy.push(' ');
        proxy.push_str(&shell_quote(argument));
    }
    let id = machine.record.id;
    let known_hosts = machine.registry.known_hosts(id);
    let checking = if is_verified { "yes" } else { "accept-new" };

    // ssh expands `%` in the first two.
    let option = |name, value| SshOption { name, value };
    Ok(vec![
        option("ProxyCommand", proxy.replace('%', "%%")),
        option(
            "UserKnownHostsFile",
            quoted(&known_hosts.to_string_lossy()).replace('%', "%%"),
        ),
        option("HostKeyAlias", known_hosts::alias(id)),
        option("StrictHostKeyChecking", checking.to_owned()),
    ])
}

/// Fails for a path that a line of `ssh_config` cannot hold.
pub fn check_path(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    if text.contains("${") || printable(&text) != text {
        let message = format!("ssh's configuration cannot name the folder {text}");
        return Err(Error::host(message).fix("use one without `${` and control characters"));
    }
    Ok(())
}

/// Writes text as one word of `ssh_config`.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
