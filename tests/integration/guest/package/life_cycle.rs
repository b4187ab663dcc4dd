//! Installs, runs, upgrades and removes the .debs and the systemd unit, in a Debian guest.

use super::build::STAND_IN_HELP;
use super::debian::{Guest, UNIT, drop_in_from_manual};

/// Where our package moves the VMM's program.
const DIVERTED_VMM: &str = "/usr/libexec/odorobo/vmm/cloud-hypervisor";
const MANIFEST: &str = "/etc/odorobo/vms/web-1.yaml";

/// Our two packages, in the order in which `packaging/build` prints them.
const OURS: &str = "/kit/odorobo-ext.deb /kit/ch-odorobo.deb";

/// The bits of DAC_OVERRIDE, SETGID, SETUID, NET_BIND_SERVICE and NET_ADMIN.
const CAPABILITIES: &str = "00000000000014c2";

/// One boot serves all the steps, each of which starts where the last one ended.
pub fn the_debs_and_the_unit_work_under_systemd() {
    let guest = Guest::boot();
    installs_over_the_vmm(&guest);
    the_unit_starts_with_its_own_credentials(&guest);
    the_vmm_is_confined(&guest);
    a_drop_in_makes_the_reload_live(&guest);
    a_restart_leaves_the_vm_with_its_unit(&guest);
    a_failed_vcpu_is_restarted_and_a_power_off_is_not(&guest);
    a_reload_applies_with_the_credentials(&guest);
    an_upgrade_leaves_the_vm_running(&guest);
    a_stop_asks_the_guest_whatever_the_manifest_says(&guest);
    a_failed_start_leaves_a_running_vm_alone(&guest);
    let cid = guest.cid();
    the_unit_needs_no_front_end(&guest);
    removal_stops_the_vm(&guest);
    a_vm_of_the_single_package_outlasts_the_upgrade(&guest);
    assert_eq!(guest.cid(), cid, "the registry outlives a purge");
    a_guest_that_stays_up_fails_the_stop(&guest);
}

fn installs_over_the_vmm(guest: &Guest) {
    let output = guest.run(&format!("dpkg -i /kit/vmm.deb; dpkg -i {OURS}"));
    assert_has!(output, "Setting up odorobo-ext");
    // Our maintainer scripts start their own messages with this.
    assert!(!output.contains("odorobo-ext: "), "{output}");
    assert!(!output.contains("ch-odorobo: "), "{output}");
    assert!(!output.contains("warning"), "{output}");
    assert_all_packages_work(guest);
    assert_eq!(
        guest.run("stat -c %a /var/lib/odorobo /run/odorobo /etc/odorobo/vms"),
        "700\n700\n700"
    );
    let verify_unit =
        format!("systemd-analyze verify --man=no --recursive-errors=no {UNIT}.service");
    assert_eq!(guest.run(&verify_unit), "");
}

fn the_unit_starts_with_its_own_credentials(guest: &Guest) {
    guest.run(&format!(
        "mkdir -p /var/lib/images /etc/credstore
         truncate -s 1M /etc/odorobo/vms/beside.raw /var/lib/images/nobodys.raw /root/loop.raw
         chown nobody /var/lib/images/nobodys.raw
         losetup /dev/loop0 /root/loop.raw
         ip link add br0 up type bridge
         echo '#!/for-web-1' >/etc/credstore/odorobo.web-1.user-data
         echo '#!/for-another' >/etc/credstore/odorobo.web-2.user-data
         cp /kit/web-1.yaml {MANIFEST}
         systemctl enable --now {UNIT}"
    ));
    assert_eq!(guest.observed()["status"], "running");
    let vmm = format!("/proc/{}", guest.vmm_pid());
    assert_eq!(guest.run(&format!("readlink {vmm}/exe")), DIVERTED_VMM);
    assert_has!(guest.run("ip -o link show master br0"), "alias odorobo:");

    // The link `cidata` names the seed's descriptor in the VMM.
    let seed = format!("{vmm}/fd/$(basename $(readlink /run/odorobo/vms/*/cidata))");
    assert_eq!(
        guest.run(&format!("grep -ao '#!/for-.*' {seed}")),
        "#!/for-web-1"
    );
    assert_eq!(
        guest.run(&format!("ls {vmm}/root/run/credentials/*")),
        "odorobo.web-1.user-data"
    );
}

fn the_vmm_is_confined(guest: &Guest) {
    let vmm = format!("/proc/{}", guest.vmm_pid());
    assert_has!(
        guest.run(&format!("cat {vmm}/status")),
        format!("CapBnd:\t{CAPABILITIES}"),
        "NoNewPrivs:\t1",
        "Seccomp:\t2"
    );
    assert_has!(
        guest.run(&format!("! touch {vmm}/root/etc/new")),
        "Read-only file system"
    );
    for hidden_folder in ["/root", "/run/dbus"] {
        assert_ne!(guest.run(&format!("ls -A {hidden_folder}")), "");
        assert_eq!(guest.run(&format!("ls -A {vmm}/root{hidden_folder}")), "");
    }
}

fn a_drop_in_makes_the_reload_live(guest: &Guest) {
    let drop_in = drop_in_from_manual("docs/systemd.md", "--live");
    let reload = format!("systemctl reload {UNIT}");
    let edits = "s|uri: /dev/loop0|&, size: 2MiB|; s|networks: \\[|&{id: new, bridge: br0}, |";
    let plain = guest.run_with_log(&format!(
        "truncate -s 2M /root/loop.raw; losetup -c /dev/loop0; sed -i '{edits}' {MANIFEST}; {reload}"
    ));
    assert_has!(plain, "restart required: nics: new added");

    let folder = format!("/etc/systemd/system/{UNIT}.service.d");
    let live = guest.run_with_log(&format!(
        "mkdir -p {folder}; echo '{drop_in}' >{folder}/live.conf; systemctl daemon-reload; {reload}
         rm {folder}/live.conf; systemctl daemon-reload"
    ));
    assert_has!(
        live,
        "made 2 of the edits",
        "the VMM can tell the guest its new size"
    );
    assert_eq!(guest.run("ip -o link show master br0 | wc -l"), "2");
}

fn a_restart_leaves_the_vm_with_its_unit(guest: &Guest) {
    let old_pid = guest.vmm_pid();
    assert_has!(guest.run("ch-odorobo restart web-1"), UNIT);
    assert_ne!(guest.vmm_pid(), old_pid);
    assert_eq!(guest.run(&format!("systemctl is-active {UNIT}")), "active");
}

/// The stand-in takes SIGUSR1 for a vCPU that has failed, and exits with 0 as the VMM does.
fn a_failed_vcpu_is_restarted_and_a_power_off_is_not(guest: &Guest) {
    let drop_in = "/etc/systemd/system/odorobo-vm@.service.d/test.conf";
    let await_state = |state: &str| {
        format!("until [ $(systemctl show -P SubState {UNIT}) = {state} ]; do sleep 0.2; done")
    };
    let old_pid = guest.vmm_pid();
    let log = guest.run_with_log(&format!(
        "sed -i '/^Restart=no/s/^/#/' {drop_in}; systemctl daemon-reload
         rm /run/odorobo/ending
         kill -USR1 {old_pid}
         until [ $(systemctl show -P NRestarts {UNIT}) = 1 ]; do sleep 0.2; done
         {}",
        await_state("running")
    ));
    assert_has!(
        log,
        "ERROR:stand-in -- VCPU generated error",
        "last exit: failed"
    );
    // A drop-in's own last step still runs, and is told of the failure.
    assert_eq!(guest.take_ending(), "exit-code exited 0");
    assert_eq!(guest.observed()["last_exit"]["reason"], "failed");
    assert_eq!(
        guest.run("ch-odorobo logs web-1 --previous"),
        "serial, boot 1"
    );

    guest.run(&format!(
        r#"python3 -c 'import socket, sys
api = socket.socket(socket.AF_UNIX)
api.connect(sys.argv[1])
api.send(b"PUT /api/v1/vm.power-button HTTP/1.1\r\n\r\n")
api.recv(99)' /run/odorobo/vms/*/ch.sock
         {}"#,
        await_state("dead")
    ));
    assert_eq!(guest.take_ending(), "success exited 0");
    assert_eq!(guest.observed()["last_exit"]["reason"], "poweroff");
    guest.run(&format!(
        "sed -i 's/^#//' {drop_in}; systemctl daemon-reload; systemctl start {UNIT}"
    ));
}

fn a_reload_applies_with_the_credentials(guest: &Guest) {
    let edit_and_reload = |sed_script: &str| {
        guest.run_with_log(&format!(
            "sed -i '{sed_script}' {MANIFEST}; systemctl reload {UNIT}"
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

    guest.run(&format!("sed -i 's/name: web-1/name: renamed/' {MANIFEST}"));
    assert_has!(failing_systemctl(guest, "reload"), "write the line `id: ");
    assert_has!(
        edit_and_reload("1i id: 01J00000000000000000000005"),
        "now describes another VM"
    );
    guest.run(&format!("echo 'misspelt: 1' >>{MANIFEST}"));
    assert_has!(failing_systemctl(guest, "reload"), "Job for", "misspelt");
    assert_eq!(guest.observed()["status"], "running");
}

fn an_upgrade_leaves_the_vm_running(guest: &Guest) {
    let old_pid = guest.vmm_pid();
    // A VMM that comes before the front end on PATH must draw a warning.
    let output = guest.run(&format!(
        "ln -s {DIVERTED_VMM} /usr/local/bin
         dpkg -i /kit/vmm.deb {OURS}
         rm /usr/local/bin/cloud-hypervisor"
    ));
    assert_has!(
        output,
        "/usr/local/bin/cloud-hypervisor shadows the front end"
    );
    assert_eq!(guest.vmm_pid(), old_pid);
    assert_all_packages_work(guest);
}

fn a_stop_asks_the_guest_whatever_the_manifest_says(guest: &Guest) {
    let find_staged_seeds = "find /run/odorobo -name '*.img'";
    assert_ne!(guest.run(find_staged_seeds), "");
    guest.run(&format!(
        "rm {MANIFEST}; systemctl stop {UNIT}; cp /kit/web-1.yaml {MANIFEST}"
    ));
    assert_eq!(guest.take_ending(), "success exited 0");
    assert_eq!(guest.observed()["last_exit"]["reason"], "stopped");
    assert_eq!(guest.run(find_staged_seeds), "");
}

fn a_failed_start_leaves_a_running_vm_alone(guest: &Guest) {
    // The VM is started by hand. `kill -0` ends the wait if its VMM has died.
    guest.run(&format!(
        "export ODOROBO_STAND_IN=idle CREDENTIALS_DIRECTORY=/etc/credstore
         setsid cloud-hypervisor --odorobo-manifest {MANIFEST} >/dev/null 2>&1 &
         until ch-odorobo info web-1 | grep -q running; do kill -0 $!; done"
    ));
    assert_has!(
        failing_systemctl(guest, "start"),
        "Job for",
        "is already running"
    );
    assert_eq!(guest.take_ending(), "exit-code exited 1");
    assert_eq!(guest.observed()["status"], "running");
    guest.run("ch-odorobo stop web-1");
}

fn the_unit_needs_no_front_end(guest: &Guest) {
    let list_diversions = "dpkg-divert --list '*cloud-hypervisor'";
    assert_has!(guest.run(list_diversions), DIVERTED_VMM);
    guest.run(&format!("systemctl start {UNIT}"));
    let old_pid = guest.vmm_pid();

    let output = guest.run("dpkg --purge odorobo-ext");
    assert_has!(output, "Removing odorobo-ext");
    assert!(!output.contains("warning"), "{output}");
    assert_eq!(guest.vmm_pid(), old_pid);
    assert_eq!(guest.run("cloud-hypervisor --help"), STAND_IN_HELP);
    assert_eq!(guest.run("dpkg --verify cloud-hypervisor"), "");
    assert_eq!(guest.run(list_diversions), "");

    guest.run(&format!("systemctl restart {UNIT}"));
    assert_eq!(guest.take_ending(), "success exited 0");
    assert_eq!(
        guest.run(&format!("readlink /proc/{}/exe", guest.vmm_pid())),
        "/usr/bin/cloud-hypervisor"
    );
}

fn removal_stops_the_vm(guest: &Guest) {
    let find_files =
        "find /usr/bin /usr/libexec /etc/apt /etc/systemd/system/*.wants -name '*odorobo*'";
    assert_has!(guest.run(find_files), "/usr/libexec/odorobo", UNIT);

    let output = guest.run("dpkg --remove ch-odorobo");
    assert_has!(output, "Removing ch-odorobo");
    assert!(!output.contains("warning"), "{output}");
    assert_eq!(guest.take_ending(), "success exited 0");

    guest.run("dpkg --purge ch-odorobo");
    assert_eq!(guest.run(find_files), "");
}

/// The unit's helper script in 0.1.0-1 writes down the VM's id. After the upgrade, the current
/// script must reload and stop that VM.
fn a_vm_of_the_single_package_outlasts_the_upgrade(guest: &Guest) {
    guest.run(&format!(
        "dpkg -i /kit/released.deb; systemctl enable --now {UNIT}"
    ));
    let old_pid = guest.vmm_pid();
    guest.run(&format!("dpkg -i {OURS}"));
    assert_eq!(guest.vmm_pid(), old_pid);
    assert_eq!(
        guest.run(&format!("systemctl is-enabled {UNIT}")),
        "enabled"
    );
    assert_all_packages_work(guest);

    assert_has!(
        guest.run_with_log(&format!("systemctl reload {UNIT}")),
        "web-1 is up to date"
    );
    guest.run(&format!("systemctl stop {UNIT}"));
    assert_eq!(guest.take_ending(), "success exited 0");
}

fn a_guest_that_stays_up_fails_the_stop(guest: &Guest) {
    guest.run(&format!(
        r"sed -i 's/=idle/=deaf\nTimeoutStopSec=5/' /etc/systemd/system/odorobo-vm@.service.d/test.conf
          systemctl daemon-reload
          systemctl start {UNIT}
          systemctl stop {UNIT}"
    ));
    assert_eq!(
        guest.run(&format!("systemctl show -P Result {UNIT}")),
        "timeout"
    );
    assert_eq!(guest.observed()["status"], "stopped");
}

/// Runs `systemctl VERB` on the unit, which must fail. Returns the output, and what the unit has
/// logged.
#[track_caller]
fn failing_systemctl(guest: &Guest, verb: &str) -> String {
    guest.run_with_log(&format!("if systemctl {verb} {UNIT}; then exit 1; fi"))
}

#[track_caller]
fn assert_all_packages_work(guest: &Guest) {
    // The guest is set up to install no documentation.
    let changed_files = guest.run("dpkg --verify cloud-hypervisor odorobo-ext ch-odorobo");
    for line in changed_files.lines() {
        assert_has!(line, "/usr/share/doc");
    }
    assert_has!(
        guest.run("cloud-hypervisor --help"),
        "A stand-in for Cloud Hypervisor",
        "--odorobo-manifest"
    );
    assert_eq!(guest.run(&format!("{DIVERTED_VMM} --help")), STAND_IN_HELP);
    assert_eq!(
        guest.run(&format!("getcap /usr/bin/cloud-hypervisor {DIVERTED_VMM}")),
        format!("{DIVERTED_VMM} cap_net_admin=ep")
    );
}
