//! Checks payloads that are for Ignition or Talos, which read the seed in place of cloud-init.

use super::findings::{PAYLOAD_START, PartFindings};
use crate::manifest::{Desired, Filesystem, SeedFile};
use crate::seed::Part;

pub fn check_ignition(desired: &Desired, findings: &mut PartFindings<'_, '_>) {
    if let Some(cloud_init) = &desired.cloud_init
        && cloud_init.filesystem == Filesystem::Vfat
    {
        findings.warning(
            PAYLOAD_START,
            "Afterburn, which Ignition images run, mounts only ISO 9660",
            "remove `filesystem: vfat`",
        );
    }
    if desired.agent().is_some_and(|agent| agent.builtin) {
        findings.warning(
            PAYLOAD_START,
            "is for Ignition, and only cloud-init starts `vsock.agent.builtin`",
            "remove `builtin`, and have Ignition start qemu-guest-agent on vsock",
        );
    }
}

pub fn check_talos(part: &Part<'_>, desired: &Desired, findings: &mut PartFindings<'_, '_>) {
    if part.in_list || part.file != SeedFile::UserData {
        findings.error(
            PAYLOAD_START,
            "is a machine config, which Talos reads only as the whole of user-data",
            "give it as `user_data`, and not in a list",
        );
    } else if let Some(field) = desired.agent().and_then(|agent| agent.started_by()) {
        findings.warning(
            PAYLOAD_START,
            &format!("is for Talos, and only cloud-init starts `{field}`"),
            "remove `agent`",
        );
    }
}

/// Warns of a machine config that has been given the header of a cloud-config.
pub fn warn_of_talos_with_header(findings: &mut PartFindings<'_, '_>) {
    findings.warning(
        PAYLOAD_START,
        "is a machine config, and Talos ignores one that starts with `#cloud-config`",
        "remove that line",
    );
}
