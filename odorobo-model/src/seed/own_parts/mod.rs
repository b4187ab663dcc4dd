//! The parts that we add to vendor-data. They start the guest's agent, and keep the guest's
//! addresses up to date.
//!
//! The scripts are boothooks, because the user's own `runcmd` or `bootcmd` would replace ours.

use crate::manifest::Desired;

const BUILTIN: &str = include_str!("builtin.sh");
const RESPONDER: &str = include_str!("responder.py");
const QEMU_GA: &str = include_str!("qemu-ga.sh");

/// A shell script that makes the guest bring hotplugged memory online, now and in future.
pub const USE_ADDED_MEMORY: &str = include_str!("use-added-memory.sh");

/// The texts that digests cover in place of the real scripts. They must never change. The text for
/// qemu-guest-agent is the first release's script, because digests of that script are stored.
const BUILTIN_DIGESTED: &str = "#cloud-boothook\n# The builtin agent, on port @PORT@\n";
const QEMU_GA_DIGESTED: &str = include_str!("qemu-ga.digested");

/// Makes cloud-init apply network-config at every boot, and not only at the first.
const NETWORK_UPDATES: &str =
    "#cloud-config\nupdates: {network: {when: [boot-new-instance, boot]}}\n";
const RENEW_NETWORK: &str = include_str!("renew-network.sh");

/// One of our parts.
#[derive(Clone)]
pub struct OwnPart {
    /// Its file name in the MIME message.
    pub name: &'static str,
    /// What the guest gets.
    pub text: String,
    /// The text that digests cover in place of `text`, so that a new version of our script does not
    /// count as a changed seed.
    pub digested: String,
}

/// The parts by which a changed network-config reaches a guest that keeps its instance-id.
pub fn for_network() -> [OwnPart; 2] {
    [
        OwnPart {
            name: "odorobo-network-updates",
            text: NETWORK_UPDATES.to_owned(),
            digested: "#cloud-config\n# Network updates\n".to_owned(),
        },
        OwnPart {
            name: "odorobo-network",
            text: RENEW_NETWORK.to_owned(),
            digested: "#cloud-boothook\n# Network updates\n".to_owned(),
        },
    ]
}

/// The boothook that starts the agent, if the manifest asks for one.
pub fn for_agent(desired: &Desired) -> Option<OwnPart> {
    let agent = desired.agent()?;
    let with_port = |text: &str| text.replace("@PORT@", &agent.port.to_string());
    let (mut text, digested) = if agent.builtin {
        let script = with_port(BUILTIN).replace("@RESPONDER@\n", RESPONDER);
        (script, with_port(BUILTIN_DIGESTED))
    } else if agent.setup {
        (with_port(QEMU_GA), with_port(QEMU_GA_DIGESTED))
    } else {
        return None;
    };
    // After a reboot, the guest must bring the added memory online again, and no `ch-odorobo`
    // command is running then to do it.
    if desired.compute.max_memory_bytes.is_some() {
        text.push_str(USE_ADDED_MEMORY);
    }
    Some(OwnPart {
        name: "odorobo-agent",
        text,
        digested,
    })
}
