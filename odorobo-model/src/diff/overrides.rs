//! Finds the fields of a manifest that a stock flag overrides.

use std::num::NonZeroU32;

use super::field::Field;
use crate::config::{Memory, VmConfig};
use crate::manifest::Compute;
use crate::spec::EffectiveDesired;

/// Whether `config`, which was planned from `desired`, has another value for this field.
pub(super) fn is_overridden(field: &Field, desired: &EffectiveDesired, config: &VmConfig) -> bool {
    let compute = &desired.compute;
    let boot = &desired.boot;
    let payload = &config.payload;
    match field {
        Field::Vcpus => config.cpus.boot != Some(compute.vcpus.get()),
        Field::MaxVcpus => config.cpus.max != compute.max_vcpus.map(NonZeroU32::get),
        Field::Memory => config.memory.size != Some(compute.memory_bytes.bytes()),
        Field::MaxMemory => !has_room_as_asked(compute, &config.memory),
        Field::Kernel => payload.kernel != boot.kernel,
        // Without the field, the host's firmware is looked for.
        Field::Firmware => boot.firmware.is_some() && payload.firmware != boot.firmware,
        Field::Initramfs => payload.initramfs != boot.initramfs,
        Field::Cmdline => {
            let planned = payload.cmdline.as_deref().unwrap_or_default();
            planned != boot.cmdline.as_deref().unwrap_or_default().trim()
        }
        _ => false,
    }
}

fn has_room_as_asked(compute: &Compute, memory: &Memory) -> bool {
    let Some(most) = compute.max_memory_bytes.map(|most| most.bytes()) else {
        return memory.hotplug_size.is_none();
    };
    let planned = memory.ceiling().or(memory.size).unwrap_or(0);
    (most..most.saturating_add(Memory::HOTPLUG_ALIGNMENT)).contains(&planned)
}
