//! Plugs a NIC into a running VM, and moves a tap to another bridge or VLAN.

use odorobo_host::resources::{Holdings, Resource, tap};
use odorobo_model::config::{Nic, PciSlots};
use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{Network, nic_keys};
use odorobo_model::plan::{Tap, tap_for};

use super::vm::{LiveVm, no_free_slot};

/// One of the manifest's NICs.
struct WantedNic {
    key: String,
    network: Network,
    /// What a start would give the VMM.
    config: Nic,
    tap: Tap,
}

/// The manifest's NICs are the first in the plan, in their order.
fn find(vm: &LiveVm<'_, '_>, is_it: impl Fn(&WantedNic) -> bool) -> Result<WantedNic> {
    let spec = &vm.planned.spec;
    let networks = &spec.desired.networks;
    for (index, key) in nic_keys(networks).into_iter().enumerate() {
        let network = networks[index].clone();
        let place = spec.origin.place(&format!("desired.networks[{index}]"));
        let nic = WantedNic {
            tap: tap_for(spec.id, &key, &network, place),
            config: vm.planned.plan.config.nics[index].clone(),
            key,
            network,
        };
        if is_it(&nic) {
            return Ok(nic);
        }
    }
    Err(Error::not_found("the manifest has no such NIC"))
}

fn with_id(vm: &LiveVm<'_, '_>, id: &str) -> Result<WantedNic> {
    find(vm, |nic| nic.config.id.as_deref() == Some(id))
}

/// The NIC as it is once its tap has moved. Its other edits wait for a restart.
fn moved(vm: &LiveVm<'_, '_>, key: &str) -> Result<WantedNic> {
    let mut nic = find(vm, |nic| nic.key == key)?;
    if let Some(earlier) = vm.record().nics().remove(key) {
        nic.tap.mtu = earlier.mtu;
        nic.network = Network {
            bridge: nic.network.bridge,
            vlan: nic.network.vlan,
            ..earlier
        };
    }
    Ok(nic)
}

fn check_tap(vm: &LiveVm<'_, '_>, tap: &Tap) -> Result<()> {
    vm.machine().check_network_namespace()?;
    tap.check(&vm.planned.context(&[], vm.env), &mut Vec::new())
}

/// The slot that the NIC had, if that is free. Otherwise it goes behind the other NICs.
fn free_slot(vm: &LiveVm<'_, '_>, key: &str) -> Result<u8> {
    let info = vm.info()?;
    let mut slots = PciSlots::used_in(info);
    let known = vm.record().findings.nic_slots.as_ref();
    if let Some(&earlier) = known.and_then(|known| known.get(key))
        && slots.take(earlier)
    {
        return Ok(earlier);
    }
    let nics = info.config.nics.iter();
    let last = nics.filter_map(|nic| info.slot_of(nic.id.as_deref())).max();
    slots.take_next(last).ok_or_else(no_free_slot)
}

pub fn check_addition(vm: &LiveVm<'_, '_>, id: &str) -> Result<()> {
    vm.check_id_is_free(id)?;
    let nic = with_id(vm, id)?;
    free_slot(vm, &nic.key)?;
    check_tap(vm, &nic.tap)
}

pub fn add(vm: &mut LiveVm<'_, '_>, id: &str) -> Result<()> {
    let mut nic = with_id(vm, id)?;
    let slot = free_slot(vm, &nic.key)?;
    nic.config.slot = Some(slot);
    vm.locked.note(|record| {
        record.set_nic(&nic.key, Some(nic.network));
        record.set_nic_slot(&nic.key, slot);
        record.findings.network_namespace = tap::network_namespace();
    })?;

    let mut holdings = Holdings::default();
    let context = vm.planned.context(&[], vm.env);
    let plugged = nic
        .tap
        .acquire(&context, &mut holdings)
        .and_then(|()| vm.api()?.add_nic(nic.config).cannot("plug it in"));
    if plugged.is_err()
        && let Err(error) = holdings.undo()
    {
        vm.warnings.extend(error.into_warnings());
    }
    plugged
}

pub fn describe_added(vm: &LiveVm<'_, '_>, id: &str) -> String {
    let nic = vm.planned.plan.config.nic(id);
    let mac = nic
        .and_then(|nic| nic.mac)
        .map(|mac| mac.to_string())
        .unwrap_or_default();
    format!(
        "plugged in, with the MAC address {mac}; the guest must still configure it, which cloud-init does only at a first boot"
    )
}

pub fn check_move(vm: &LiveVm<'_, '_>, key: &str) -> Result<()> {
    check_tap(vm, &moved(vm, key)?.tap)
}

pub fn move_tap(vm: &mut LiveVm<'_, '_>, key: &str) -> Result<()> {
    let nic = moved(vm, key)?;
    vm.locked.note(|record| {
        record.findings.live.moving_taps.insert(nic.key);
    })?;
    tap::reconnect(&nic.tap)?;
    vm.locked.note(|record| {
        record.set_nic(key, Some(nic.network));
        record.findings.live.moving_taps.remove(key);
    })
}

pub fn describe_moved(vm: &LiveVm<'_, '_>, key: &str) -> String {
    let network = vm.record().nics().remove(key);
    let place = match network.map(|network| (network.bridge, network.vlan)) {
        Some((Some(bridge), Some(vlan))) => format!("{bridge}, in VLAN {vlan}"),
        Some((Some(bridge), None)) => bridge.to_string(),
        Some((None, _)) | None => "no bridge".to_owned(),
    };
    format!("its tap is on {place}; the guest is not told, and keeps its addresses")
}
