//! The keys that are always dropped or always blockers, whatever their value.

use KeyPattern::{Named, Numbered};

use crate::config::key_index;

/// One key, or a series of keys.
pub enum KeyPattern {
    /// Exactly this key.
    Named(&'static str),
    /// A stem and a count: `Numbered("usb", 14)` stands for `usb0` to `usb13`.
    Numbered(&'static str, u32),
}

impl KeyPattern {
    /// Whether `key` is one of the keys that this pattern stands for.
    pub fn matches(&self, key: &str) -> bool {
        match *self {
            Named(name) => key == name,
            Numbered(stem, count) => key_index(key, stem, count).is_some(),
        }
    }
}

/// Keys that are dropped for the same reason.
pub struct DroppedKeys {
    /// The keys.
    pub keys: &'static [KeyPattern],
    /// What the report says of each.
    pub reason: &'static str,
}

/// Keys that are blockers for the same cause.
pub struct BlockingKeys {
    /// The keys.
    pub keys: &'static [KeyPattern],
    /// What would go wrong if the key were left out.
    pub cause: &'static str,
    /// What the user can do, other than `--drop`.
    pub fix: &'static str,
}

/// The keys that the guest can do without.
pub const DROPPED: &[DroppedKeys] = &[
    DroppedKeys {
        keys: &[
            Named("vga"),
            Named("keyboard"),
            Named("tablet"),
            Named("audio0"),
            Named("spice_enhancements"),
        ],
        reason: "there is no display, input or sound; use the serial console",
    },
    DroppedKeys {
        keys: &[Named("cpu")],
        reason: "the guest sees the host's CPU model",
    },
    DroppedKeys {
        keys: &[Named("cpulimit"), Named("cpuunits"), Named("affinity")],
        reason: "the host schedules the VMM; set limits on its service",
    },
    DroppedKeys {
        keys: &[Named("numa"), Numbered("numa", 8)],
        reason: "the guest gets one NUMA node; `vmm_args` can add --numa",
    },
    DroppedKeys {
        keys: &[
            Named("hugepages"),
            Named("keephugepages"),
            Named("allow-ksm"),
        ],
        reason: "memory is in plain pages; `vmm_args` can add --memory options",
    },
    DroppedKeys {
        keys: &[Named("balloon"), Named("shares")],
        reason: "the guest keeps all its memory; `vmm_args` can add --balloon",
    },
    DroppedKeys {
        keys: &[
            Named("hotplug"),
            Named("machine"),
            Named("scsihw"),
            Named("acpi"),
            Named("kvm"),
            Named("tdf"),
        ],
        reason: "the VMM has one machine type, with virtio devices",
    },
    DroppedKeys {
        keys: &[Named("localtime"), Named("startdate")],
        reason: "the guest's clock starts at the host's time, in UTC",
    },
    DroppedKeys {
        keys: &[Named("freeze"), Named("reboot")],
        reason: "the guest runs at once, and a reboot restarts it",
    },
    DroppedKeys {
        keys: &[Named("watchdog")],
        reason: "the VMM lacks this device; `vmm_args` can add --watchdog, a virtio one",
    },
    DroppedKeys {
        keys: &[Named("rng0")],
        reason: "the VMM always gives the guest a virtio-rng device",
    },
    DroppedKeys {
        keys: &[Named("vmgenid")],
        reason: "the manifest has no VM generation id",
    },
    DroppedKeys {
        keys: &[Named("agent")],
        reason: "there is no serial channel for the agent; `vsock.agent` reaches it over vsock",
    },
    DroppedKeys {
        keys: &[Named("onboot"), Named("autostart"), Named("startup")],
        reason: "a manifest does not start itself; enable a service for it",
    },
    DroppedKeys {
        keys: &[
            Named("protection"),
            Named("hookscript"),
            Named("migrate_speed"),
            Named("migrate_downtime"),
            Named("vmstatestorage"),
        ],
        reason: "only Proxmox acts on this",
    },
    DroppedKeys {
        keys: &[Numbered("unused", 256)],
        reason: "the volume is not attached, and stays where it is",
    },
    DroppedKeys {
        keys: &[
            Named("meta"),
            Named("parent"),
            Named("snaptime"),
            Named("runningmachine"),
            Named("runningcpu"),
            Named("running-nets-host-mtu"),
            Named("digest"),
        ],
        reason: "Proxmox's own bookkeeping",
    },
];

/// The keys that only the user can decide to do without.
pub const BLOCKING: &[BlockingKeys] = &[
    BlockingKeys {
        keys: &[Numbered("hostpci", 16)],
        cause: "passes a PCI device of the node through",
        fix: "remove the device in Proxmox",
    },
    BlockingKeys {
        keys: &[Numbered("parallel", 3)],
        cause: "passes a port of the node through",
        fix: "remove the port in Proxmox",
    },
    BlockingKeys {
        keys: &[Named("ivshmem")],
        cause: "shares memory with the node",
        fix: "remove the device in Proxmox",
    },
    BlockingKeys {
        keys: &[Numbered("virtiofs", 10)],
        cause: "shares a folder of the node",
        fix: "remove the share in Proxmox",
    },
    BlockingKeys {
        keys: &[Named("tpmstate0")],
        cause: "the TPM's contents do not move, and keys sealed to it are lost",
        fix: "unseal them and remove the TPM",
    },
    BlockingKeys {
        keys: &[Named("amd-sev"), Named("intel-tdx")],
        cause: "the guest's memory would no longer be confidential",
        fix: "keep the guest on Proxmox",
    },
    BlockingKeys {
        keys: &[Named("lock"), Named("snapstate")],
        cause: "Proxmox is in the middle of an operation on this guest",
        fix: "let it finish",
    },
    BlockingKeys {
        keys: &[Named("vmstate")],
        cause: "the guest is hibernated, and its memory would be lost",
        fix: "resume it and shut it down",
    },
];

/// Keys that are handled elsewhere. This list serves only to suggest one for a misspelt key.
pub const OTHER_KNOWN_KEYS: &[&str] = &[
    "name",
    "description",
    "tags",
    "sockets",
    "cores",
    "vcpus",
    "memory",
    "boot",
    "bootdisk",
    "bios",
    "args",
    "smbios1",
    "ostype",
    "arch",
    "template",
    "citype",
    "ciuser",
    "cipassword",
    "sshkeys",
    "ciupgrade",
    "cicustom",
    "nameserver",
    "searchdomain",
    "ipconfig0",
    "net0",
    "scsi0",
];
