//! Pins each of the manifest's NICs to a PCI slot, since the guest names a NIC after its slot.
//!
//! A NIC keeps the slot that it has had. At a first start it gets the one that the VMM would give it
//! anyway. Disks are not pinned, so they fill the other slots in the manifest's order.

use std::collections::BTreeMap;

use crate::config::{PciSlots, VmConfig};
use crate::diagnostic::Diagnostic;
use crate::manifest::{Network, nic_keys};
use crate::spec::Spec;

/// The PCI slot of each of a VM's NICs, by the NIC's key.
pub type NicSlots = BTreeMap<String, u8>;

/// The slots of `earlier`, under the keys that their NICs have in `wanted`.
///
/// NICs are matched by their MAC addresses, because a NIC's key changes if it is renamed, or if an
/// earlier NIC of the same network is removed. A NIC whose address has been edited is matched by
/// its key.
pub fn carry_slots(
    slots: &NicSlots,
    earlier: &BTreeMap<String, Network>,
    wanted: &BTreeMap<String, Network>,
) -> NicSlots {
    let mut unclaimed = slots.clone();
    let mut carried = NicSlots::new();
    for (key, nic) in wanted {
        let same_nic = earlier
            .iter()
            .find(|(_, old)| old.mac_address == nic.mac_address);
        if let Some(slot) = same_nic.and_then(|(old_key, _)| unclaimed.remove(old_key)) {
            carried.insert(key.clone(), slot);
        }
    }
    for (key, slot) in unclaimed {
        carried.entry(key).or_insert(slot);
    }
    carried
}

/// Pins the NICs of `config` that come from the manifest, which are its first, and returns their
/// slots. `earlier` has the slots that the VM's NICs have had.
pub(super) fn pin_nics(
    spec: &Spec,
    config: &mut VmConfig,
    earlier: &NicSlots,
    warnings: &mut Vec<Diagnostic>,
) -> NicSlots {
    let mut slots = NicSlots::new();
    let keys = nic_keys(&spec.desired.networks);
    if keys.is_empty() {
        return slots;
    }

    let mut taken = PciSlots::pinned_in(config);
    for (index, key) in keys.iter().enumerate() {
        let Some(&slot) = earlier.get(key) else {
            continue;
        };
        if taken.take(slot) {
            slots.insert(key.clone(), slot);
        } else {
            let place = spec.origin.place(&format!("desired.networks[{index}]"));
            warnings.push(lost_slot(slot).at(place));
        }
    }

    taken.take_those_before_nics(config);
    for (key, nic) in keys.into_iter().zip(&mut config.nics) {
        // A new NIC goes behind the others, for guests that count them as eth0, eth1 and so on.
        if !slots.contains_key(&key)
            && let Some(slot) = taken.take_next(slots.values().copied().max())
        {
            slots.insert(key.clone(), slot);
        }
        nic.slot = slots.get(&key).copied();
    }
    slots
}

fn lost_slot(slot: u8) -> Diagnostic {
    Diagnostic::warning(format!(
        "a stock flag takes this NIC's PCI slot {slot}, so the guest will give it another name"
    ))
    .fix("give that device another pci_device_id=")
}
