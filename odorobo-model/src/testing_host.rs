//! A made-up host for the tests of planning and comparing, and the stock VMM's recorded replies.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::{VmConfig, VmInfo};
use crate::diagnostic::Result;
use crate::plan::{Firmware, HostFacts, NicSlots, VmFolder};
use crate::spec::Spec;
use crate::values::{Arch, StorageUri};

/// An x86_64 host with its firmware at `/fw`, and with no user at a terminal.
pub fn facts_for(spec: &Spec) -> HostFacts {
    let folder = VmFolder::new(Path::new("/run/odorobo"), spec.id);
    let mut disks = Vec::new();
    for disk in &spec.desired.storage {
        let StorageUri::File(path) = &disk.uri else {
            panic!("the made-up host has only files");
        };
        disks.push(path.clone());
    }
    HostFacts {
        arch: Arch::X86_64,
        terminal: false,
        seed_images: folder.path().join("seeds"),
        folder,
        disks,
        earlier_bases: BTreeMap::new(),
        firmware: Some(Firmware::Found("/fw".into())),
        nic_slots: NicSlots::new(),
    }
}

/// Parses stock flags that are separated by white space, as given in `/vms`.
pub fn stock_flags(flags: &str) -> Result<VmConfig> {
    let words: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
    VmConfig::from_arguments(&words, Path::new("/vms"))
}

/// What the stock VMM answered to `vm.info`, for a manifest in `/vms` and a command line.
pub struct Recorded {
    pub name: &'static str,
    pub manifest: &'static str,
    pub flags: &'static str,
    reply: &'static str,
}

impl Recorded {
    pub fn named(name: &str) -> &'static Self {
        RECORDED.iter().find(|case| case.name == name).unwrap()
    }

    pub fn info(&self) -> VmInfo {
        VmInfo::from_json(&serde_json::from_str(self.reply).unwrap()).unwrap()
    }
}

macro_rules! fixture {
    ($name:literal, $extension:literal) => {
        include_str!(concat!(
            "../../tests/integration/fixtures/vm-info/",
            $name,
            $extension
        ))
    };
}

macro_rules! recorded {
    ($name:literal) => {
        recorded!($name, "")
    };
    ($name:literal with flags) => {
        recorded!($name, fixture!($name, ".flags"))
    };
    ($name:literal, $flags:expr) => {
        Recorded {
            name: $name,
            manifest: fixture!($name, ".yaml"),
            flags: $flags,
            reply: fixture!($name, ".json"),
        }
    };
}

pub static RECORDED: [Recorded; 9] = [
    recorded!("created" with flags),
    recorded!("disks" with flags),
    recorded!("hvc0"),
    recorded!("landlock" with flags),
    recorded!("minimal"),
    recorded!("nics"),
    recorded!("paused"),
    recorded!("seed-and-vsock"),
    recorded!("stock-flags" with flags),
];
