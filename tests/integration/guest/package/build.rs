//! Builds packages in a host's folder: ours, the single one that was released as 0.1.0-1, and
//! stand-ins for the VMM's.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::{Cmd, Host, PROGRAM_NAMES, fixtures, programs, repository};

/// What the stand-in prints for `--help`. A front end adds its own flags to that.
pub const STAND_IN_HELP: &str = "A stand-in for Cloud Hypervisor.";

/// Like a real package of the VMM, this names the program by its usual path, diverted or not.
const VMM_POSTINST: &str = "\
#!/bin/sh
test \"$1\" != configure || setcap cap_net_admin=ep /usr/bin/cloud-hypervisor
";

/// Our two packages, in one format.
pub struct Packages {
    pub front_end: PathBuf,
    pub cli: PathBuf,
}

/// Builds our packages as `deb` or `rpm`, in the host's folder `ours`.
pub fn ours(host: &Host, kind: &str) -> Packages {
    let paths = Cmd::new(repository().join("packaging/build"))
        .arg(kind)
        .arg("--programs")
        .arg(stripped_programs(host))
        .arg("--output")
        .arg(host.path("ours"))
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none")
        .ok();
    let [front_end, cli] = paths.lines().collect::<Vec<_>>()[..] else {
        panic!("these are not two paths:\n{paths}");
    };
    Packages {
        front_end: front_end.into(),
        cli: cli.into(),
    }
}

/// Debugging symbols are most of what an emulated dpkg would have to unpack.
fn stripped_programs(host: &Host) -> PathBuf {
    let stripped = host.path("programs");
    fs::create_dir_all(&stripped).unwrap();
    for name in PROGRAM_NAMES {
        Cmd::new("strip")
            .arg(programs().join(name))
            .arg("-o")
            .arg(stripped.join(name))
            .ok();
    }
    stripped
}

fn released_fixture() -> PathBuf {
    fixtures().join("package-0.1.0-1")
}

/// Lays out the files of 0.1.0-1 in the folder `released`, with the programs under test.
fn stage_released(host: &Host, front_end_folder: &str) {
    Cmd::new(repository().join("packaging/stage"))
        .arg(stripped_programs(host))
        .arg(host.path("released"))
        .arg(front_end_folder)
        .ok();
    host.command("rm -r released/usr/share/doc/odorobo-ext")
        .ok();
    host.command("mv released/usr/share/doc/ch-odorobo released/usr/share/doc/odorobo-ext")
        .ok();
    host.command("install -t released/usr/libexec/odorobo")
        .arg(released_fixture().join("unit"))
        .ok();
    let units = "released/usr/lib/systemd/system";
    host.command(&format!("rm -r {units}")).ok();
    host.command(&format!("install -D -m 644 -t {units}"))
        .arg(released_fixture().join("odorobo-vm@.service"))
        .ok();
}

pub fn released_deb(host: &Host) -> PathBuf {
    stage_released(host, "/usr/bin");
    host.command("cp -r -t released")
        .arg(released_fixture().join("DEBIAN"))
        .ok();
    pack_deb(host, "released")
}

pub fn released_rpm(host: &Host) -> PathBuf {
    stage_released(host, "/usr/libexec/odorobo");
    pack_rpm(
        host,
        "released",
        &released_fixture().join("odorobo-ext.spec"),
    )
}

/// Puts the stand-in in a folder, as `usr/bin/cloud-hypervisor`.
fn stage_stand_in(host: &Host, folder: &str) {
    fs::create_dir_all(host.path(folder).join("usr/bin")).unwrap();
    host.command(&format!("strip -o {folder}/usr/bin/cloud-hypervisor"))
        .arg(std::env::current_exe().unwrap())
        .ok();
}

/// Builds a .deb called `cloud-hypervisor` that holds the stand-in.
pub fn stand_in_deb(host: &Host, version: u32) -> PathBuf {
    let folder = format!("vmm-{version}");
    stage_stand_in(host, &folder);
    let control = format!(
        "\
Package: cloud-hypervisor
Version: {version}
Architecture: all
Maintainer: none
Description: a stand-in
"
    );
    host.write(&format!("{folder}/DEBIAN/control"), control);
    host.write(&format!("{folder}/DEBIAN/postinst"), VMM_POSTINST);
    pack_deb(host, &folder)
}

/// Builds an RPM called `cloud-hypervisor` that holds the stand-in.
pub fn stand_in_rpm(host: &Host, version: u32) -> PathBuf {
    let folder = format!("vmm-{version}");
    stage_stand_in(host, &folder);
    let tags = format!("Name: cloud-hypervisor\nVersion: {version}");
    rpm_of_folder(host, &folder, &tags)
}

/// Builds an RPM that holds a folder's files, and requires nothing. `tags` give its name and its
/// version.
pub fn rpm_of_folder(host: &Host, folder: &str, tags: &str) -> PathBuf {
    let spec = format!(
        "\
%global __os_install_post %{{nil}}
%global _build_id_links none
{tags}
Release: 1
Summary: A stand-in
License: none
AutoReq: no
%description
%install
cp -a %{{staged}}/. %{{buildroot}}
find %{{buildroot}} -type f -printf '/%%P\\n' >files
%files -f files
"
    );
    let spec_name = format!("{folder}.spec");
    host.write(&spec_name, spec);
    pack_rpm(host, folder, &host.path(spec_name))
}

fn pack_deb(host: &Host, folder: &str) -> PathBuf {
    host.command(&format!("chmod -R 755 {folder}/DEBIAN")).ok();
    host.command("dpkg-deb -Znone --root-owner-group --build")
        .arg(folder)
        .ok();
    host.path(format!("{folder}.deb"))
}

/// The spec finds the folder in its macro `staged`.
fn pack_rpm(host: &Host, folder: &str, spec: &Path) -> PathBuf {
    let macros = [
        format!("staged {}", host.path(folder).display()),
        format!("_rpmdir {}", host.work().display()),
        format!("_rpmfilename {folder}.rpm"),
        "_binary_payload w0.gzdio".to_owned(),
    ];
    let mut rpmbuild = host.command("rpmbuild --quiet -bb");
    for definition in macros {
        rpmbuild = rpmbuild.arg("--define").arg(definition);
    }
    rpmbuild.arg(spec).ok();
    host.path(format!("{folder}.rpm"))
}
