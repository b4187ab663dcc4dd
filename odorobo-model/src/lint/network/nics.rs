//! Checks that network-config speaks of NICs that the VM has.

use std::collections::HashSet;

use crate::lint::findings::PartFindings;
use crate::manifest::Desired;
use crate::values::Mac;
use crate::yaml::Node;

/// How many of the VM's MAC addresses a message lists.
const MAX_LISTED_MACS: usize = 32;

/// How many PCI slots are allowed for beyond the devices that the manifest lists. The consoles and
/// the seed come before the NICs, and flags on the command line can add further disks.
const SPARE_SLOTS: usize = 5;

/// With any of these in `vmm_args`, a NIC may be in any slot and have any driver.
const PLACEMENT_WORDS: [&str; 5] = [
    "pci_segment",
    "pci_device_id",
    "--device",
    "--user-device",
    "--vdpa",
];

/// What is known of the VM's NICs.
pub struct Nics {
    macs: HashSet<Mac>,
    /// Those of the manifest's `networks`, in order.
    manifest_macs: Vec<Mac>,
    /// No NIC has a PCI slot past this. It is `None` if `vmm_args` pass through or place devices.
    last_slot: Option<usize>,
}

impl Nics {
    pub fn of(desired: &Desired) -> Self {
        let nics = &desired.networks;
        let manifest_macs: Vec<Mac> = nics.iter().filter_map(|nic| nic.mac_address).collect();
        let mut macs = macs_in_vmm_args(desired);
        macs.extend(&manifest_macs);
        Self {
            macs,
            manifest_macs,
            last_slot: last_possible_slot(desired),
        }
    }

    /// Warns of a MAC address that would match none of the guest's NICs.
    pub fn check_mac(&self, node: &Node, findings: &mut PartFindings<'_, '_>) {
        let text = node.text().unwrap_or_default();
        if !text.parse().is_ok_and(|mac| self.macs.contains(&mac)) {
            let cause = "no NIC in the manifest has this MAC address";
            findings.warning(node.at, cause, &self.fix_for_unknown_mac());
        } else if text.contains(|c: char| c.is_ascii_uppercase() || c == '-') {
            findings.warning(
                node.at,
                "cloud-init matches MAC addresses in lower case, with colons",
                "write it so",
            );
        }
    }

    /// Warns of a name or a pattern that no NIC of this VM can have. `mac_key` is how this version
    /// names a NIC by its MAC address.
    pub fn check_name(&self, node: &Node, mac_key: &str, findings: &mut PartFindings<'_, '_>) {
        if let Some(last_slot) = self.last_slot
            && is_foreign_name(node.text().unwrap_or_default(), last_slot)
        {
            let cause = "this name is from another hypervisor's hardware, so it matches no NIC here, \
                and its settings are not applied";
            let fix = format!("name the NIC by `{mac_key}`; {}", self.list_of_macs());
            findings.warning(node.at, cause, &fix);
        }
    }

    pub fn check_driver(&self, node: &Node, findings: &mut PartFindings<'_, '_>) {
        let Some(driver) = node.text() else {
            return;
        };
        let matches_virtio = match driver.split_once(['*', '?', '[']) {
            Some((start, _)) => "virtio_net".starts_with(start),
            None => driver == "virtio_net",
        };
        if self.last_slot.is_some() && !matches_virtio {
            let cause = "no NIC here has this driver, so these settings are not applied";
            findings.warning(
                node.at,
                cause,
                "write `virtio_net`, or match by `macaddress`",
            );
        }
    }

    fn fix_for_unknown_mac(&self) -> String {
        if self.manifest_macs.is_empty() {
            return "add it to `networks`".into();
        }
        self.list_of_macs()
    }

    fn list_of_macs(&self) -> String {
        if self.manifest_macs.is_empty() {
            return "the manifest has no `networks` yet".into();
        }
        let listed = self.manifest_macs.iter().take(MAX_LISTED_MACS);
        let macs: Vec<String> = listed.map(Mac::to_string).collect();
        let mut list = format!("the VM has {}", macs.join(", "));
        if self.manifest_macs.len() > MAX_LISTED_MACS {
            list.push_str(", and more");
        }
        list
    }
}

fn last_possible_slot(desired: &Desired) -> Option<usize> {
    let places_devices = |word: &String| PLACEMENT_WORDS.iter().any(|mark| word.contains(mark));
    if desired.vmm_args.iter().any(places_devices) {
        return None;
    }
    // Any word with options may add a device.
    let in_flags = desired.vmm_args.iter().filter(|word| word.contains('='));
    Some(desired.storage.len() + desired.networks.len() + in_flags.count() + SPARE_SLOTS)
}

fn macs_in_vmm_args(desired: &Desired) -> HashSet<Mac> {
    let is_separator = |c: char| !c.is_ascii_hexdigit() && c != ':';
    let words = desired.vmm_args.iter();
    let pieces = words.flat_map(|word| word.split(is_separator));
    pieces.filter_map(|piece| piece.parse().ok()).collect()
}

/// Whether `name` comes from the hardware of another hypervisor. Under Cloud Hypervisor, a NIC is
/// `eth0`, or is named after its slot on PCI bus 0, as in `ens3` or `enp0s3`.
fn is_foreign_name(name: &str, last_slot: usize) -> bool {
    let is_numbered = |start: &str| name.strip_prefix(start).and_then(split_number).is_some();
    // These names are for NICs on a mainboard, under Xen, or in another PCI domain, as on Azure.
    if ["eno", "em", "enX", "enP"].into_iter().any(is_numbered) {
        return true;
    }
    let slot = if let Some((bus, rest)) = name.strip_prefix("enp").and_then(split_number) {
        if bus != 0 {
            return true;
        }
        rest.strip_prefix('s')
    } else {
        name.strip_prefix("ens")
    };
    match slot.and_then(split_number) {
        // An `f` introduces a PCI function, and no device of this VMM has more than one.
        Some((slot, rest)) => slot > last_slot || rest.starts_with('f'),
        None => false,
    }
}

/// The number that `text` starts with, and what follows it.
fn split_number(text: &str) -> Option<(usize, &str)> {
    let end = text
        .find(|c: char| !c.is_ascii_digit())
        .unwrap_or(text.len());
    let (digits, rest) = text.split_at(end);
    Some((digits.parse().ok()?, rest))
}
