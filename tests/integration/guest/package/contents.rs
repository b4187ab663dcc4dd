//! Which files the packages hold.

use std::collections::BTreeSet;

use super::build;
use crate::rig::{Host, files_below, repository};

const ONLY_IN_THE_RPM: [&str; 3] = [
    "/usr/libexec/odorobo/cloud-hypervisor",
    "/usr/share/doc/odorobo-ext/LICENSE",
    "/usr/share/zsh/site-functions/_ch-odorobo",
];

const ONLY_IN_THE_DEB: [&str; 3] = [
    "/usr/bin/cloud-hypervisor",
    "/usr/share/doc/odorobo-ext/copyright",
    "/usr/share/zsh/vendor-completions/_ch-odorobo",
];

/// Some of the files that the build generates.
const GENERATED: [&str; 5] = [
    "/usr/share/man/man1/ch-odorobo-apply.1.gz",
    "/usr/share/man/man1/cloud-hypervisor-odorobo.1.gz",
    "/usr/share/bash-completion/completions/ch-odorobo",
    "/usr/share/fish/vendor_completions.d/ch-odorobo.fish",
    "/usr/share/odorobo/manifest.schema.json",
];

pub fn the_rpm_has_the_files_of_the_deb_and_none_of_the_vmms() {
    let host = Host::idle();
    let rpm = files_in_rpm(&host);
    let deb = files_in_deb(&host);
    assert_eq!(Vec::from_iter(rpm.difference(&deb)), ONLY_IN_THE_RPM);
    assert_eq!(Vec::from_iter(deb.difference(&rpm)), ONLY_IN_THE_DEB);

    for path in GENERATED {
        assert!(rpm.contains(path), "{path} is not packaged");
    }
    for folder in ["docs", "examples"] {
        let files = files_below(&repository().join(folder));
        assert!(!files.is_empty(), "the repository has no {folder}");
        for file in files {
            let name = file.strip_prefix(repository()).unwrap();
            let path = format!("/usr/share/doc/odorobo-ext/{}", name.display());
            assert!(rpm.contains(&path), "{path} is not packaged");
        }
    }
}

fn files_in_rpm(host: &Host) -> BTreeSet<String> {
    let listing = host
        .command("rpm -qp --dbpath")
        .arg(host.path("rpmdb"))
        .arg("--qf=[%{FILEMODES:perms} %{FILENAMES}\n]")
        .arg(build::ours(host, "rpm"))
        .ok();
    files_in_listing(&listing)
}

fn files_in_deb(host: &Host) -> BTreeSet<String> {
    let listing = host
        .command("dpkg-deb --contents")
        .arg(build::ours(host, "deb"))
        .ok();
    files_in_listing(&listing.replace(" ./", " /"))
}

/// Each line starts with a mode as `ls -l` prints it, and ends with an absolute path. Folders are
/// left out.
fn files_in_listing(listing: &str) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for line in listing.lines() {
        if line.starts_with('d') {
            continue;
        }
        let Some((_, path)) = line.rsplit_once(" /") else {
            panic!("this line has no path: {line}");
        };
        files.insert(format!("/{path}"));
    }
    files
}
