//! Finds the other VMs of this host that have one of a VM's addresses, on the same bridge and VLAN.

use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::manifest::BridgedAddress;
use odorobo_model::spec::{EffectiveDesired, Spec};
use odorobo_model::values::VmId;

use super::presence;
use super::seed_slot::{Booted, SeedSlot};
use crate::registry::{Record, Registry};

/// Another VM that has an address which a manifest asks for.
pub struct Holder {
    /// The other VM's id.
    pub id: VmId,
    /// Whether the other VM is running.
    pub is_running: bool,
    /// The conflict, as an error.
    pub conflict: Diagnostic,
}

/// Fails if a running VM has one of the addresses of `spec`. A stopped VM that has one adds a
/// warning.
pub fn check(spec: &Spec, registry: &Registry, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let mut errors = Vec::new();
    for holder in holders(spec, registry)? {
        if holder.is_running {
            errors.push(holder.conflict);
        } else {
            warnings.push(holder.conflict.into_warning());
        }
    }
    if errors.is_empty() {
        return Ok(());
    }
    Err(Error::from_all(ErrorKind::Conflict, errors))
}

/// Each other VM that has one of the addresses of `spec`.
pub fn holders(spec: &Spec, registry: &Registry) -> Result<Vec<Holder>> {
    let mut holders = Vec::new();
    for (address, field) in spec.desired.bridged_addresses() {
        for other in registry.candidates_with_address(&address, spec.id)? {
            let is_running = presence::is_running(registry, &other)?;
            let vm = format!("{} ({})", other.name, other.id);
            let conflict = if has(other.desired(), &address) {
                Diagnostic::error(format!("the VM {vm} has the address {address} too"))
                    .fix("give each VM its own address; or `stop` and `rm` the other")
            } else if is_running && keeps_until_reboot(&other, &address) {
                Diagnostic::error(format!(
                    "the VM {vm} has the address {address} until its guest reboots"
                ))
                .fix("reboot or stop that VM first")
            } else {
                continue;
            };
            let conflict = conflict.at(spec.origin.place(&field));
            holders.push(Holder {
                id: other.id,
                is_running,
                conflict,
            });
        }
    }
    Ok(holders)
}

fn has(desired: &EffectiveDesired, address: &BridgedAddress) -> bool {
    let addresses = desired.bridged_addresses();
    addresses.iter().any(|(other, _)| other == address)
}

/// Whether the VM was started with the address, and its guest has booted with no other seed since.
fn keeps_until_reboot(record: &Record, address: &BridgedAddress) -> bool {
    let launched = &record.launched;
    if !has(&launched.manifest.desired, address) {
        return false;
    }
    match SeedSlot::of(&launched.folder).booted() {
        Ok(Booted::Image(seed)) => {
            Some(seed.digest) == launched.seed.as_ref().map(|seed| seed.digest)
        }
        Ok(Booted::NoImage | Booted::Unknown) | Err(_) => true,
    }
}
