//! Installs, upgrades and removes the .debs with this machine's apt, in a root of the test's own.

use std::fs;
use std::path::Path;

use super::build::{self, Packages};
use super::root::{Root, stage_base_system};
use crate::rig::{Cmd, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        ch_odorobo_alone_diverts_nothing,
        the_front_end_brings_ch_odorobo_and_goes_without_it,
        the_vmms_capability_ends_up_on_the_vmm_in_any_order,
        the_single_package_is_upgraded_to_both,
        a_removed_single_package_draws_a_warning,
    ]
}

/// This path has the front end while dpkg diverts it, and otherwise the VMM.
const USUAL_PATH: &str = "/usr/bin/cloud-hypervisor";
const DIVERTED_VMM: &str = "/usr/libexec/odorobo/vmm/cloud-hypervisor";

/// A root whose apt has one repository, a folder with our two packages.
struct Debian {
    root: Root,
    ours: Packages,
}

impl Debian {
    fn new() -> Self {
        let mut root = Root::new();
        let programs = "dpkg-divert dpkg-query dpkg-trigger getcap setcap";
        stage_base_system(&root.host, "root", programs);
        let folders = "etc/apt/apt.conf.d etc/apt/preferences.d var/cache/apt var/lib/apt \
            var/lib/dpkg var/log/apt";
        for folder in folders.split_whitespace() {
            fs::create_dir_all(root.path(folder)).unwrap();
        }
        fs::write(root.path("var/lib/dpkg/status"), "").unwrap();

        // apt reads this file first, and so takes all the rest of its configuration from the root.
        let folder = root.path("").display().to_string();
        let configuration = format!(
            r#"Dir "{folder}";
               Dir::State::status "{folder}/var/lib/dpkg/status";
               DPkg::Options {{ "--root={folder}"; "--log={folder}/var/log/dpkg.log"; }};
               DPkg::Use-Pty false;
               APT::Sandbox::User root;"#
        );
        root.host.write("apt.conf", configuration);
        root.host.set_env("APT_CONFIG", root.host.path("apt.conf"));
        let ours = build::ours(&root.host, "deb");
        let index = root.host.command("dpkg-scanpackages ours").ok();
        root.host.write("ours/Packages", index);
        let source = format!(
            "deb [trusted=yes] file:{} ours/",
            root.host.work().display()
        );
        root.host.write("root/etc/apt/sources.list", source);

        let debian = Self { root, ours };
        debian.apt("update").ok();
        debian
    }

    fn apt(&self, words: &str) -> Cmd {
        self.root.host.command("apt-get --yes").words(words)
    }

    #[track_caller]
    fn install_file(&self, package: &Path) {
        self.apt("install").arg(package).ok();
    }

    /// The name and the version of each installed package, one a line.
    fn installed(&self) -> String {
        let all = self
            .root
            .run(r"dpkg-query --show --showformat '${Package} ${Version} ${Status}\n'");
        let installed: Vec<&str> = all
            .lines()
            .filter_map(|line| line.strip_suffix(" install ok installed"))
            .collect();
        installed.join("\n")
    }

    /// Asserts that the file at `path` has the VMM's capability, and that no other has one.
    #[track_caller]
    fn assert_capability_is_on(&self, path: &str) {
        assert_eq!(
            self.root.run("getcap -r /usr"),
            format!("{path} cap_net_admin=ep")
        );
    }
}

/// The version of the packages that are built from this source.
fn our_version() -> String {
    format!("{}-2", env!("CARGO_PKG_VERSION"))
}

fn ch_odorobo_alone_diverts_nothing() {
    let debian = Debian::new();
    let root = &debian.root;
    // A VMM that is older than the recommended one is no obstacle.
    debian.install_file(&build::stand_in_deb(&root.host, 52));
    debian.apt("install ch-odorobo").ok();
    assert_eq!(
        debian.installed(),
        format!("ch-odorobo {}\ncloud-hypervisor 52", our_version())
    );
    assert_eq!(root.run("dpkg-divert --list"), "");
    root.assert_vmm_comes_first();
    debian.assert_capability_is_on(USUAL_PATH);
    assert_eq!(
        root.take_calls(),
        "systemd-tmpfiles --create odorobo-ext.conf\nsystemctl daemon-reload\n"
    );
}

fn the_front_end_brings_ch_odorobo_and_goes_without_it() {
    let debian = Debian::new();
    let root = &debian.root;
    debian.apt("install odorobo-ext").ok();
    assert_has!(
        root.run("! cloud-hypervisor --version 2>&1"),
        "Cloud Hypervisor is not installed"
    );
    debian.install_file(&build::stand_in_deb(&root.host, 53));
    root.assert_front_end_comes_first();
    root.enable_unit();

    assert_eq!(root.host.command("apt-mark showauto").ok(), "ch-odorobo\n");
    debian.apt("purge --autoremove odorobo-ext").ok();
    root.assert_vms_are_undisturbed();
    root.assert_vmm_comes_first();
    debian.assert_capability_is_on(USUAL_PATH);

    debian.apt("remove ch-odorobo").ok();
    assert_has!(root.take_calls(), "stop odorobo-vm@*.service");
    assert!(root.is_unit_enabled());
    debian.apt("purge ch-odorobo").ok();
    assert!(!root.is_unit_enabled());
    assert!(!root.has("usr/libexec/odorobo"));
}

fn the_vmms_capability_ends_up_on_the_vmm_in_any_order() {
    let debian = Debian::new();
    let host = &debian.root.host;
    let older_vmm = build::stand_in_deb(host, 53);
    let newer_vmm = build::stand_in_deb(host, 54);

    // The VMM comes first, and is then upgraded under the diversion.
    debian.install_file(&older_vmm);
    debian.apt("install odorobo-ext").ok();
    debian.assert_capability_is_on(DIVERTED_VMM);
    assert_has!(
        debian.apt("install").arg(&newer_vmm).ok(),
        "moved cap_net_admin=ep from the front end to the VMM"
    );
    debian.assert_capability_is_on(DIVERTED_VMM);

    // All are upgraded in one run.
    debian
        .apt("install --reinstall odorobo-ext ch-odorobo")
        .arg(&newer_vmm)
        .ok();
    debian.assert_capability_is_on(DIVERTED_VMM);

    // dpkg takes packages in the order that it is given.
    let front_end = &debian.ours.front_end;
    let orders = [
        vec![&newer_vmm],
        vec![&newer_vmm, front_end],
        vec![front_end, &newer_vmm],
    ];
    for packages in orders {
        let mut dpkg = host.command("dpkg --root=root --log=dpkg.log --install");
        dpkg.command.args(packages);
        dpkg.ok();
        debian.assert_capability_is_on(DIVERTED_VMM);
    }

    // All are installed in one run.
    debian.apt("purge ch-odorobo cloud-hypervisor").ok();
    debian.apt("install odorobo-ext").arg(&older_vmm).ok();
    debian.assert_capability_is_on(DIVERTED_VMM);
}

fn the_single_package_is_upgraded_to_both() {
    let debian = Debian::new();
    let root = &debian.root;
    debian.install_file(&build::released_deb(&root.host));
    debian.install_file(&build::stand_in_deb(&root.host, 53));
    // Here the capability has landed on the front end, and stayed there.
    debian.assert_capability_is_on(USUAL_PATH);
    root.enable_unit();
    root.run(": >/etc/odorobo/vms/web.yaml");

    // A plain `upgrade` keeps a package back if what it recommends cannot be had, as here.
    debian.apt("full-upgrade").ok();
    let version = our_version();
    assert_eq!(
        debian.installed(),
        format!("ch-odorobo {version}\ncloud-hypervisor 53\nodorobo-ext {version}")
    );
    root.assert_vms_are_undisturbed();
    root.assert_front_end_comes_first();
    debian.assert_capability_is_on(DIVERTED_VMM);
    assert!(root.has("etc/odorobo/vms/web.yaml"));

    // The scripts of 0.1.0-1, which would stop and disable the units, are gone.
    debian.apt("purge --autoremove odorobo-ext").ok();
    root.assert_vms_are_undisturbed();
    root.assert_vmm_comes_first();
}

fn a_removed_single_package_draws_a_warning() {
    let debian = Debian::new();
    debian.install_file(&build::released_deb(&debian.root.host));
    debian.apt("remove odorobo-ext").ok();
    let warning = "its purge will disable every odorobo-vm@ unit";
    assert_has!(debian.apt("install ch-odorobo").exits(0).text(), warning);

    debian.apt("purge odorobo-ext").ok();
    let output = debian.apt("install --reinstall ch-odorobo").exits(0).text();
    assert_has!(output, "Setting up ch-odorobo");
    assert!(!output.contains(warning), "{output}");
}
