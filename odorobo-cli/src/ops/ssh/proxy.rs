//! The `ProxyCommand` of the stanzas that `ssh-config` prints. A stanza stays the same for the life
//! of a VM, so the waiting and the refresh of host keys that `ch-odorobo ssh` does beforehand are
//! done here, for each connection.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::known_hosts;
use crate::guest::host_keys::HostKeys;
use crate::guest::sshd::Greeted;
use crate::machine::Machine;
use crate::ops::wait;

/// How long a login waits for the boot to end, after sshd has come up. The wait is limited because
/// root can log in before that.
const BOOT_SECONDS: u64 = 60;

/// Connects to the guest's sshd. There is still time to update `known_hosts`, which ssh reads only
/// once it has been passed sshd's greeting.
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
