//! Our own part of vendor-data, which starts the guest's agent. It is a boothook, because the
//! user's own `runcmd` or `bootcmd` would replace one of ours.

use crate::manifest::Desired;

const BUILTIN: &str = include_str!("builtin.sh");
const RESPONDER: &str = include_str!("responder.py");
const QEMU_GA: &str = include_str!("qemu-ga.sh");

/// A shell script that has the guest use all memory that is added to it, now and later.
pub const USE_ADDED_MEMORY: &str = include_str!("use-added-memory.sh");

/// What stands for each script in digests. Neither may ever change. That of qemu-guest-agent is the
/// first release's script, because its digests are stored.
const BUILTIN_DIGESTED: &str = "#cloud-boothook\n# The builtin agent, on port @PORT@\n";
const QEMU_GA_DIGESTED: &str = include_str!("qemu-ga.digested");

pub struct Boothook {
    /// What the guest runs.
    pub script: String,
    /// What digests cover in its place, so that a new version of the script is no change of the seed.
    pub digested: String,
}

/// The boothook, if the manifest asks for one.
pub fn boothook(desired: &Desired) -> Option<Boothook> {
    let agent = desired.agent()?;
    let with_port = |text: &str| text.replace("@PORT@", &agent.port.to_string());
    let mut boothook = if agent.builtin {
        Boothook {
            script: with_port(BUILTIN).replace("@RESPONDER@\n", RESPONDER),
            digested: with_port(BUILTIN_DIGESTED),
        }
    } else if agent.setup {
        Boothook {
            script: with_port(QEMU_GA),
            digested: with_port(QEMU_GA_DIGESTED),
        }
    } else {
        return None;
    };
    // After a reboot the guest takes the added memory anew, with no command of ours there to help.
    if desired.compute.max_memory_bytes.is_some() {
        boothook.script.push_str(USE_ADDED_MEMORY);
    }
    Some(boothook)
}
