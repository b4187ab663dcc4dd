//! Separates the flags that a copy of a VM can safely have too from those that would make it share
//! something on the host with the original.

use super::flag::Flag;
use super::types::VmConfig;

/// The flags that claim no file, socket or device of the host. They at most read a file.
const SELF_CONTAINED_FLAGS: [&str; 19] = [
    "--balloon",
    "--cmdline",
    "--cpus",
    "--firmware",
    "--host-data",
    "--igvm",
    "--initramfs",
    "--kernel",
    "--landlock",
    "--log-format",
    "--memory",
    "--numa",
    "--pci-segment",
    "--platform",
    "--pvpanic",
    "--rate-limit-group",
    "--rng",
    "--seccomp",
    "--watchdog",
];

impl VmConfig {
    /// The part that claims nothing of the host, and the names of all other flags. A flag that is not
    /// known here may claim anything.
    pub(crate) fn self_contained_part(&self) -> (Self, Vec<String>) {
        let (kept, others): (Vec<_>, Vec<_>) =
            self.flags().into_iter().partition(is_self_contained);
        let mut names: Vec<_> = others.into_iter().map(|flag| flag.name).collect();
        names.sort();
        names.dedup();
        (Self::from_flags(kept), names)
    }
}

fn is_self_contained(flag: &Flag) -> bool {
    if flag.name == "--memory-zone" {
        return flag.options().is_some_and(|options| !options.has("file"));
    }
    SELF_CONTAINED_FLAGS.contains(&flag.name.as_str())
}
