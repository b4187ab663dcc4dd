//! The packages, made of the programs under test. The .deb and its unit run in a Debian guest, where
//! the idle stand-in plays the distribution's VMM.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::rig::{Cmd, Host, Test, guests, programs, repository};

pub fn tests() -> Vec<Test> {
    tests![
        [Debian, Native] the_deb_and_its_unit_work_under_systemd;
        [Native] the_rpm_has_the_files_of_the_deb_and_none_of_the_vmms;
    ]
}

const DIVERTED: &str = "/usr/libexec/odorobo/vmm/cloud-hypervisor";
const MANIFEST: &str = "/etc/odorobo/vms/web-1.yaml";
const UNIT: &str = "odorobo-vm@web-1";

/// Builds a package, and returns its path.
fn build(host: &Host, kind: &str) -> String {
    // Debugging symbols are most of what an emulated dpkg would have to unpack.
    std::fs::create_dir_all(host.path("programs")).unwrap();
    for name in ["cloud-hypervisor", "ch-odorobo"] {
        Cmd::new("strip")
            .arg(programs().join(name))
            .arg("-o")
            .arg(host.path("programs").join(name))
            .ok();
    }
    let build = Cmd::new(repository().join("packaging/build"))
        .arg(kind)
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    build
        .arg("--programs")
        .arg(host.path("programs"))
        .arg("--output")
        .arg(host.path(""))
        .ok()
        .trim_end()
        .into()
}

fn the_rpm_has_the_files_of_the_deb_and_none_of_the_vmms() {
    let host = Host::idle();
    let rpm = host
        .command("rpm -qp --dbpath")
        .arg(host.path("rpmdb"))
        .arg("--qf=[%{FILEMODES:perms} %{FILENAMES}\n]");
    let files = |listing: String| -> BTreeSet<String> {
        let path = |line: &str| {
            Some(
                line[line.rfind(" /").or(line.rfind(" ./"))?..]
                    .trim_start_matches([' ', '.'])
                    .into(),
            )
        };
        listing
            .lines()
            .filter(|line| !line.starts_with('d'))
            .filter_map(path)
            .collect()
    };
    let rpm = files(rpm.arg(build(&host, "rpm")).ok());
    let deb = files(
        host.command("dpkg-deb --contents")
            .arg(build(&host, "deb"))
            .ok(),
    );

    assert_eq!(
        Vec::from_iter(rpm.difference(&deb)),
        [
            "/usr/libexec/odorobo/cloud-hypervisor",
            "/usr/share/doc/odorobo-ext/LICENSE",
            "/usr/share/zsh/site-functions/_ch-odorobo"
        ]
    );
    assert_eq!(
        Vec::from_iter(deb.difference(&rpm)),
        [
            "/usr/bin/cloud-hypervisor",
            "/usr/share/doc/odorobo-ext/copyright",
            "/usr/share/zsh/vendor-completions/_ch-odorobo"
        ]
    );
    let shared = [
        "man/man1/ch-odorobo-apply.1.gz",
        "man/man1/cloud-hypervisor-odorobo.1.gz",
        "bash-completion/completions/ch-odorobo",
        "fish/vendor_completions.d/ch-odorobo.fish",
        "odorobo/manifest.schema.json",
    ];
    let manual = ["docs", "examples"]
        .iter()
        .flat_map(|folder| crate::rig::files_below(&repository().join(folder)));
    let manual = manual.map(|file| {
        format!(
            "doc/odorobo-ext/{}",
            file.strip_prefix(repository()).unwrap().display()
        )
    });
    for file in manual.chain(shared.map(String::from)) {
        assert!(
            rpm.contains(&format!("/usr/share/{file}")),
            "{file} is not packaged"
        );
    }
}

/// One boot serves all the steps, each of which starts where the last one ended.
fn the_deb_and_its_unit_work_under_systemd() {
    let guest = Guest::boot();
    installs_over_the_vmm(&guest);
    the_unit_starts_confined(&guest);
    a_reload_applies_with_the_credentials(&guest);
    an_upgrade_leaves_the_vm_running(&guest);
    a_stop_asks_the_guest_whatever_the_manifest_says(&guest);
    a_failed_start_leaves_a_running_vm_alone(&guest);
    let cid = guest.observed()["vsock_guest_cid"].take();
    removal_restores_the_vmm(&guest);
    installs_before_the_vmm(&guest);
    assert_eq!(
        guest.observed()["vsock_guest_cid"],
        cid,
        "the registry outlives a purge"
    );
    a_guest_that_stays_up_fails_the_stop(&guest);
}

struct Guest(Host);

impl Guest {
    /// With `ours.deb`, `vmm.deb` and the files of the VM `web-1` in /kit.
    fn boot() -> Self {
        let host = Host::qemu();
        host.write(
            "vmm/DEBIAN/control",
            "Package: cloud-hypervisor\nVersion: 53\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n",
        );
        host.command("mkdir -p vmm/usr/bin kit").ok();
        host.command("chmod 755 vmm/DEBIAN").ok();
        host.command("strip -o vmm/usr/bin/cloud-hypervisor")
            .arg(std::env::current_exe().unwrap())
            .ok();
        host.command("dpkg-deb -Znone --root-owner-group --build vmm kit/vmm.deb")
            .ok();
        std::fs::rename(build(&host, "deb"), host.path("kit/ours.deb")).unwrap();
        host.manifest(
            "web-1",
            "boot: {kernel: /kit/tiny.elf}
storage: [{id: a, uri: beside.raw}, {id: b, uri: /var/lib/images/nobodys.raw}, {id: c, uri: /dev/loop0}]
networks: [{id: lan, bridge: br0}]
cloud_init: {user_data: {credential: odorobo.web-1.user-data}, instance_id: first}
vsock: {}",
        );
        host.command("cp web-1.yaml tiny.elf kit").ok();
        host.command("tar -cf kit.tar kit").ok();

        let rest = "  - {id: kit, uri: kit.tar}\ncloud_init: {user_data: \"#cloud-config\\nssh_genkeytypes: [ed25519]\"}";
        host.manifest(
            "guest",
            &format!(
                "{}{rest}\nvsock: {{agent: {{setup: true}}}}",
                guests::debian()
            ),
        );
        host.cli("run --detach guest.yaml").ok();
        host.await_cloud_init("guest");
        let guest = Self(host);
        guest.run(
            r#"tar -C / -xf /dev/vdb
            mkdir -p /etc/systemd/system/odorobo-vm@.service.d
            cat >/etc/systemd/system/odorobo-vm@.service.d/test.conf <<-'END'
[Unit]
StartLimitIntervalSec=0
[Service]
Restart=no
Environment=ODOROBO_STAND_IN=idle
ExecStopPost=sh -c 'echo $$SERVICE_RESULT $$EXIT_CODE $$EXIT_STATUS >/run/odorobo/ending'
END"#,
        );
        guest
    }

    /// Both streams of a script, in which every command must succeed.
    #[track_caller]
    fn run(&self, script: &str) -> String {
        let on_failure = format!("[ $? = 0 ] || journalctl -o cat -n 30 -u {UNIT}");
        self.0.exec(
            "guest",
            &format!("exec 2>&1; trap '{on_failure}' EXIT\n{script}"),
        )
    }

    /// What the unit logs while a script runs.
    #[track_caller]
    fn logged(&self, script: &str) -> String {
        let new =
            format!("journalctl --sync; journalctl -o cat --cursor-file=/run/cursor -t {UNIT}");
        self.run(&format!("{{ {new}; }} >/dev/null\n{script}\n{new}"))
    }

    #[track_caller]
    fn observed(&self) -> Value {
        serde_json::from_str::<Value>(&self.run("ch-odorobo info --json web-1")).unwrap()["observed"].take()
    }

    #[track_caller]
    fn main_pid(&self) -> String {
        self.run(&format!("systemctl show -P MainPID {UNIT}"))
    }

    /// The unit's result, and how its last VMM ended. SIGTERM kills the stand-in, and its power button does not.
    #[track_caller]
    fn ending(&self) -> String {
        self.run("cat /run/odorobo/ending; rm /run/odorobo/ending")
    }

    #[track_caller]
    fn assert_both_are_whole(&self) {
        assert_eq!(
            self.run("dpkg --verify cloud-hypervisor odorobo-ext | grep -v /usr/share/doc || true"),
            ""
        );
        assert_has!(
            self.run("cloud-hypervisor --help"),
            "A stand-in for Cloud Hypervisor",
            "--odorobo-manifest"
        );
        assert_eq!(
            self.run(&format!("{DIVERTED} --help")),
            "A stand-in for Cloud Hypervisor."
        );
    }
}

fn installs_over_the_vmm(guest: &Guest) {
    let said = guest.run("dpkg -i /kit/vmm.deb; dpkg -i /kit/ours.deb");
    assert!(
        !said.contains("odorobo-ext: ") && !said.contains("warning"),
        "{said}"
    );
    guest.assert_both_are_whole();
    assert_eq!(
        guest.run("stat -c %a /var/lib/odorobo /run/odorobo /etc/odorobo/vms"),
        "700\n700\n700"
    );
    assert_eq!(
        guest.run(&format!(
            "systemd-analyze verify --man=no --recursive-errors=no {UNIT}.service"
        )),
        ""
    );
}

fn the_unit_starts_confined(guest: &Guest) {
    guest.run(&format!(
        "mkdir -p /var/lib/images /etc/credstore
         truncate -s 1M /etc/odorobo/vms/beside.raw /var/lib/images/nobodys.raw /root/loop.raw
         chown nobody /var/lib/images/nobodys.raw; losetup /dev/loop0 /root/loop.raw
         ip link add br0 up type bridge
         echo '#!/for-web-1' >/etc/credstore/odorobo.web-1.user-data
         echo '#!/for-another' >/etc/credstore/odorobo.web-2.user-data
         cp /kit/web-1.yaml {MANIFEST}
         systemctl enable --now {UNIT}"
    ));
    assert_eq!(guest.observed()["status"], "running");
    let vmm = format!("/proc/{}", guest.main_pid());
    assert_eq!(guest.run(&format!("readlink {vmm}/exe")), DIVERTED);
    assert_has!(guest.run("ip -o link show master br0"), "alias odorobo:");

    let seed = format!("{vmm}/fd/$(basename $(readlink /run/odorobo/vms/*/cidata))");
    assert_eq!(
        guest.run(&format!("grep -ao '#!/for-.*' {seed}")),
        "#!/for-web-1"
    );
    assert_eq!(
        guest.run(&format!("ls {vmm}/root/run/credentials/*")),
        "odorobo.web-1.user-data"
    );

    // DAC_OVERRIDE, SETGID, SETUID, NET_BIND_SERVICE and NET_ADMIN.
    let status = guest.run(&format!("cat {vmm}/status"));
    assert_has!(
        status,
        "CapBnd:\t00000000000014c2",
        "NoNewPrivs:\t1",
        "Seccomp:\t2"
    );
    assert_has!(
        guest.run(&format!("! touch {vmm}/root/etc/new")),
        "Read-only file system"
    );
    assert_eq!(
        guest.run(&format!("ls -A {vmm}/root/root; ls -A {vmm}/root/run/dbus")),
        ""
    );
}

fn a_reload_applies_with_the_credentials(guest: &Guest) {
    let edit_and_reload = |edit: &str| {
        guest.logged(&format!(
            "sed -i '{edit}' {MANIFEST}; systemctl reload {UNIT}"
        ))
    };
    assert_has!(edit_and_reload(""), "web-1 is up to date");
    assert_has!(
        edit_and_reload("s/: first/: second/"),
        "staged the new seed",
        "reboot required"
    );
    assert_eq!(guest.observed()["reboot_required"], true);
    let staged = guest.run("grep -ao -e '#!/for-.*' -e second /run/odorobo/vms/*/cidata");
    assert_has!(staged, "#!/for-web-1", "second");

    assert_has!(
        edit_and_reload("s/name: web-1/name: renamed/"),
        "now describes another VM"
    );
    let said = guest.logged(&format!(
        "echo 'misspelt: 1' >>{MANIFEST}; ! systemctl reload {UNIT} || exit 1"
    ));
    assert_has!(said, "Job for", "misspelt");
    assert_eq!(guest.observed()["status"], "running");
}

fn an_upgrade_leaves_the_vm_running(guest: &Guest) {
    let before = guest.main_pid();
    let said = guest.run(&format!(
        "ln -s {DIVERTED} /usr/local/bin; dpkg -i /kit/vmm.deb /kit/ours.deb; rm /usr/local/bin/cloud-hypervisor"
    ));
    assert_has!(
        said,
        "/usr/local/bin/cloud-hypervisor shadows the front end"
    );
    assert_eq!(guest.main_pid(), before);
    guest.assert_both_are_whole();
}

fn a_stop_asks_the_guest_whatever_the_manifest_says(guest: &Guest) {
    guest.run(&format!(
        "rm {MANIFEST}; systemctl stop {UNIT}; cp /kit/web-1.yaml {MANIFEST}"
    ));
    assert_eq!(guest.ending(), "success exited 0");
    assert_eq!(guest.observed()["status"], "stopped");
    assert_eq!(guest.run("find /run/odorobo -name '*.img'"), "");
}

fn a_failed_start_leaves_a_running_vm_alone(guest: &Guest) {
    guest.run(&format!(
        "export ODOROBO_STAND_IN=idle CREDENTIALS_DIRECTORY=/etc/credstore
         setsid cloud-hypervisor --odorobo-manifest {MANIFEST} >/dev/null 2>&1 &
         until ch-odorobo info web-1 | grep -q running; do kill -0 $!; done"
    ));
    assert_has!(
        guest.logged(&format!("! systemctl start {UNIT} || exit 1")),
        "Job for",
        "is already running"
    );
    assert_eq!(guest.ending(), "exit-code exited 1");
    assert_eq!(guest.observed()["status"], "running");
    guest.run("ch-odorobo stop web-1");
}

fn removal_restores_the_vmm(guest: &Guest) {
    let said = guest.run(&format!(
        "systemctl start {UNIT}; dpkg --remove odorobo-ext"
    ));
    assert!(!said.contains("warning"), "{said}");
    assert_eq!(guest.ending(), "success exited 0");
    assert_eq!(
        guest.run("cloud-hypervisor --help"),
        "A stand-in for Cloud Hypervisor."
    );
    assert_eq!(
        guest.run("dpkg --verify cloud-hypervisor; dpkg-divert --list '*cloud-hypervisor'"),
        ""
    );

    guest.run("dpkg --purge odorobo-ext cloud-hypervisor");
    let left = "find /usr/bin /usr/libexec /etc/systemd/system/*.wants -name '*odorobo*' -o -name cloud-hypervisor";
    assert_eq!(guest.run(left), "");
}

fn installs_before_the_vmm(guest: &Guest) {
    guest.run("dpkg -i /kit/ours.deb");
    assert_has!(
        guest.run("! cloud-hypervisor --version"),
        "Cloud Hypervisor is not installed"
    );
    guest.run("dpkg -i /kit/vmm.deb");
    guest.assert_both_are_whole();
}

fn a_guest_that_stays_up_fails_the_stop(guest: &Guest) {
    guest.run(&format!(
        "sed -i 's/=idle/=deaf\\nTimeoutStopSec=5/' /etc/systemd/system/odorobo-vm@.service.d/test.conf
         systemctl daemon-reload; systemctl start {UNIT}; systemctl stop {UNIT}"
    ));
    assert_eq!(
        guest.run(&format!("systemctl show -P Result {UNIT}")),
        "timeout"
    );
    assert_eq!(guest.observed()["status"], "stopped");
}
