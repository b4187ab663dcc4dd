//! The files of the Proxmox VM 310, and the seed that Proxmox would have made for it.

use crate::rig::{Cmd, Host};

/// The `cipassword` in `310.conf`.
pub const PASSWORD: &str = "$5$fixture$NotARealHashNotARealHashNotARealHash0000000";

/// Gives the host the VM's config, its node's two configs, and in `old/` the two files that Proxmox
/// hashes for the instance-id.
pub fn with_fixtures(host: Host) -> Host {
    host.write("310.conf", include_str!("../../fixtures/proxmox/310.conf"));
    host.write(
        "storage.cfg",
        include_str!("../../fixtures/proxmox/storage.cfg"),
    );
    host.write(
        "resolv.conf",
        include_str!("../../fixtures/proxmox/resolv.conf"),
    );
    host.write(
        "old/user-data",
        include_str!("../../fixtures/proxmox/user-data"),
    );
    host.write(
        "old/network-config",
        include_str!("../../fixtures/proxmox/network-config"),
    );
    host
}

/// Makes `old.iso` of the files in `old/`, as Proxmox does, and returns its instance-id.
pub fn make_old_seed(host: &Host) -> String {
    let hashed_text = host.read("old/user-data") + &host.read("old/network-config");
    let id = Cmd::new("sha1sum").input(hashed_text).ok()[..40].to_owned();
    host.write("old/meta-data", format!("instance-id: {id}\n"));
    host.write("old/vendor-data", "");
    make_image(host, "old", "cidata");
    id
}

/// Makes `FOLDER.iso`, padded to the size of a Proxmox cloud-init drive.
pub fn make_image(host: &Host, folder: &str, label: &str) {
    host.command(&format!(
        "xorriso -as mkisofs -quiet -iso-level 3 -R -V {label} -o {folder}.iso {folder}"
    ))
    .ok();
    host.command(&format!("truncate -s 4M {folder}.iso")).ok();
}
