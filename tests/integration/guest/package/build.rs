//! Builds packages in a host's folder.

use std::fs;
use std::path::PathBuf;

use crate::rig::{Cmd, Host, PROGRAM_NAMES, programs, repository};

const VMM_CONTROL_FILE: &str = "\
Package: cloud-hypervisor
Version: 53
Architecture: all
Maintainer: none
Description: a stand-in
";

/// Builds our `deb` or `rpm`, and returns its path.
pub fn ours(host: &Host, kind: &str) -> PathBuf {
    // Debugging symbols are most of what an emulated dpkg would have to unpack.
    let stripped = host.path("programs");
    fs::create_dir_all(&stripped).unwrap();
    for name in PROGRAM_NAMES {
        Cmd::new("strip")
            .arg(programs().join(name))
            .arg("-o")
            .arg(stripped.join(name))
            .ok();
    }
    let path = Cmd::new(repository().join("packaging/build"))
        .arg(kind)
        .arg("--programs")
        .arg(stripped)
        .arg("--output")
        .arg(host.path(""))
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none")
        .ok();
    path.trim_end().into()
}

/// Builds a .deb called `cloud-hypervisor` that holds the stand-in, and returns its path.
pub fn stand_in_deb(host: &Host) -> PathBuf {
    host.write("vmm/DEBIAN/control", VMM_CONTROL_FILE);
    host.command("chmod 755 vmm/DEBIAN").ok();
    host.command("mkdir -p vmm/usr/bin").ok();
    host.command("strip -o vmm/usr/bin/cloud-hypervisor")
        .arg(std::env::current_exe().unwrap())
        .ok();
    host.command("dpkg-deb -Znone --root-owner-group --build vmm vmm.deb")
        .ok();
    host.path("vmm.deb")
}
