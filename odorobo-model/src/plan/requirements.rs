//! Finds the settings that a configuration needs in order to work, and does not have yet.

use std::path::Path;

use super::inputs::HostFacts;
use super::resources::Resources;
use crate::config::{Access, ApiSocket, LandlockRule, Nic, VmConfig};
use crate::diagnostic::{Error, Result};
use crate::spec::Spec;

/// Where the VMM reads a named tap's flags.
pub const TAPS_IN_SYSFS: &str = "/sys/devices/virtual/net";

/// What must be added to `config`.
pub(super) fn of(
    spec: &Spec,
    config: &VmConfig,
    resources: &Resources,
    facts: &HostFacts,
) -> Result<VmConfig> {
    let mut required = VmConfig::default();
    let payload = &config.payload;
    let has_payload =
        payload.kernel.is_some() || payload.firmware.is_some() || payload.igvm.is_some();
    if !has_payload && let Some(firmware) = &facts.firmware {
        required.payload.firmware = Some(firmware.path().to_owned());
    }
    if config.api_socket.is_none() {
        required.api_socket = Some(ApiSocket {
            path: Some(facts.folder.api_socket()),
            ..ApiSocket::default()
        });
    }
    if let Some(device) = device_without_shared_memory(config, resources) {
        if config.memory.shared == Some(false) {
            let error = Error::invalid(format!("{device} needs shared memory"));
            return Err(
                error.fix("remove shared=off from --memory, in `vmm_args` or on the command line")
            );
        }
        required.memory.shared = Some(true);
    }
    if config.landlock {
        required.landlock_rules = landlock_rules(spec, config, facts);
    }
    Ok(required)
}

/// Names a device that another process serves, if the VM needs `shared=on` for that process to
/// reach the guest's memory.
fn device_without_shared_memory(config: &VmConfig, resources: &Resources) -> Option<String> {
    if !resources.passts.is_empty() {
        return Some("`user: true`".to_owned());
    }
    // Huge pages are always shared. A size of 0 means that the VM uses memory zones, each of which
    // has its own `shared`.
    if config.memory.hugepages == Some(true) || config.memory.size == Some(0) {
        return None;
    }
    config.first_flag_served_by_another_process()
}

/// Landlock rules for the paths that the VMM opens at a reboot, and that it does not add rules for
/// by itself.
fn landlock_rules(spec: &Spec, config: &VmConfig, facts: &HostFacts) -> Vec<LandlockRule> {
    let rule = |path: &Path, access| LandlockRule {
        path: Some(path.to_owned()),
        access: Some(access),
        ..LandlockRule::default()
    };
    // The VMM binds its sockets again, and opens any seed that has been staged.
    let mut rules = vec![rule(facts.folder.path(), Access::ReadWrite)];
    if spec.desired.cloud_init.is_some() {
        rules.push(rule(&facts.seed_images, Access::Read));
    }
    for disk in &spec.desired.storage {
        let earlier_base = facts.earlier_bases.get(&*disk.id);
        if let Some(base) = earlier_base.or(disk.base.as_ref()) {
            rules.push(rule(base, Access::Read));
        }
    }
    if config.nics.iter().any(Nic::asks_for_tap) {
        rules.push(rule(Path::new(TAPS_IN_SYSFS), Access::Read));
    }
    // The VMM adds a rule for the folder of its vsock socket, but not for that of a console's
    // socket.
    for socket in config.console_sockets() {
        if let Some(folder) = socket.parent()
            && folder != facts.folder.path()
        {
            rules.push(rule(folder, Access::Write));
        }
    }
    rules
}
