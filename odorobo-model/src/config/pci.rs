//! Which slots of the first PCI segment are taken, and which one a further device gets.
//!
//! At each boot the VMM reserves the slots that devices are pinned to. It then gives the lowest
//! free slot to each other device: first the virtio console, then the disks, the NICs and the rest.

use std::collections::BTreeSet;

use super::flag::Flag;
use super::from_json::VmInfo;
use super::option_value::read;
use super::types::VmConfig;

/// Slot 0 is the host bridge's.
const USABLE_SLOTS: std::ops::RangeInclusive<u8> = 1..=31;

/// The slots that are taken.
#[derive(Clone, Debug, Default)]
pub struct PciSlots(BTreeSet<u8>);

impl PciSlots {
    /// The slots that the devices of `config` are pinned to.
    pub(crate) fn pinned_in(config: &VmConfig) -> Self {
        Self(config.flags().iter().filter_map(pinned_slot).collect())
    }

    /// The slots that the devices of a running VM are in.
    pub fn used_in(info: &VmInfo) -> Self {
        Self(info.slots.values().copied().collect())
    }

    /// Takes this slot. Returns false if it is not free.
    pub fn take(&mut self, slot: u8) -> bool {
        USABLE_SLOTS.contains(&slot) && self.0.insert(slot)
    }

    /// Takes the lowest free slot above `after`, or else the lowest that is free.
    pub fn take_next(&mut self, after: Option<u8>) -> Option<u8> {
        let mut free = USABLE_SLOTS.filter(|slot| !self.0.contains(slot));
        let above = free.clone().find(|slot| Some(*slot) > after);
        let slot = above.or_else(|| free.next())?;
        self.0.insert(slot);
        Some(slot)
    }

    /// Takes the slots that the VMM gives out before it comes to the NICs of `config`.
    pub(crate) fn take_those_before_nics(&mut self, config: &VmConfig) {
        for flag in config.flags() {
            let comes_before_nics = matches!(flag.name.as_str(), "--console" | "--disk");
            if comes_before_nics && flag.is_on_first_segment() && pinned_slot(&flag).is_none() {
                self.take_next(None);
            }
        }
    }
}

fn pinned_slot(flag: &Flag) -> Option<u8> {
    let options = flag.options()?;
    if read::<u32>(options, "pci_segment").is_some_and(|segment| segment != 0) {
        return None;
    }
    read(options, "pci_device_id")
}
