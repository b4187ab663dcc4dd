//! Brings hotplugged vCPUs and memory online in a guest.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::seed::USE_ADDED_MEMORY;

use super::agent::Agent;

/// Brings the vCPUs from `$first` to `$last` online. It then prints how many of them are online,
/// and how many vCPUs are online in total.
const BRING_ONLINE: &str = r#"
online=0
for index in $(seq "$first" "$last"); do
    switch=/sys/devices/system/cpu/cpu$index/online
    grep -qs 0 "$switch" && echo 1 >"$switch"
    grep -qs 1 "$switch" && online=$((online + 1))
done
echo "$online $(grep -c ^processor /proc/cpuinfo)"
"#;

/// How many of a guest's vCPUs are online.
pub struct OnlineVcpus {
    /// How many of the added vCPUs are online.
    pub of_new: u32,
    /// How many vCPUs are online in total.
    pub in_all: u32,
}

/// Brings the vCPUs with the indexes `first..count` online. Linux leaves a hotplugged vCPU offline,
/// unless a udev rule says otherwise.
pub fn bring_vcpus_online(
    agent: &Agent,
    first: u32,
    count: u32,
    deadline: Deadline,
) -> Result<OnlineVcpus> {
    let last = count.saturating_sub(1);
    let answer = agent.query(
        &format!("first={first} last={last}{BRING_ONLINE}"),
        deadline,
    )?;
    if let Some((of_new, in_all)) = answer.trim().split_once(' ')
        && let (Ok(of_new), Ok(in_all)) = (of_new.parse(), in_all.parse())
    {
        return Ok(OnlineVcpus { of_new, in_all });
    }
    Err(Error::guest("the guest did not say how many vCPUs it has"))
}

/// Makes the guest bring all hotplugged memory online, from now until its next reboot.
pub fn use_added_memory(agent: &Agent, deadline: Deadline) -> Result<()> {
    agent.query(USE_ADDED_MEMORY, deadline)?;
    Ok(())
}
