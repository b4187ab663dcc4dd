//! The proxy of the stanzas that `ssh-config` prints. Those stay the same for the life of a VM, so
//! it does for each connection what our own `ssh` does before it starts.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::known_hosts;
use crate::guest::host_keys::HostKeys;
use crate::guest::sshd::Greeted;
use crate::machine::Machine;
use crate::ops::wait;

/// How long a login waits for the end of a boot, after sshd has come up. Root could log in before.
const BOOT_SECONDS: u64 = 60;

/// Connects to the guest's sshd. ssh reads `known_hosts` only once it has been given the greeting.
pub fn connect(
    machine: &Machine,
    deadline: Deadline,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Greeted> {
    let no_progress = &mut |_: &str| {};
    let (greeted, _) = wait::for_sshd(machine, deadline, no_progress)?;
    let from_agent = known_hosts::refresh(machine, no_progress, warnings)?;
    if !from_agent.is_some_and(|answer| answer.is_booting) {
        return Ok(greeted);
    }

    drop(greeted);
    let agent = machine.agent()?;
    let patience = deadline.at_most_seconds(BOOT_SECONDS);
    while patience.pause_ms(1000)
        && HostKeys::ask(&agent, patience).is_ok_and(|answer| answer.is_booting)
    {}
    let (greeted, _) = wait::for_sshd(machine, deadline, no_progress)?;
    known_hosts::refresh(machine, no_progress, warnings)?;
    Ok(greeted)
}
