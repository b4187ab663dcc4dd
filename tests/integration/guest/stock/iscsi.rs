//! `iscsi://` disks against Debian's tgt and open-iscsi. Both run in a guest, as do our programs,
//! with the idle stand-in as their VMM.

use std::fs;

use super::steps;
use crate::rig::{Host, PROGRAM_NAMES, Test, programs};

pub fn tests() -> Vec<Test> {
    tests![[Slow, Native] a_lun_is_found_after_the_login_that_the_error_gives]
}

const TARGET: &str = "iqn.2026-01.example:disks";

const IN_THE_KIT: &str = "\
cd /kit
export PATH=/kit:$PATH ODOROBO_VMM=/kit/vmm/cloud-hypervisor ODOROBO_STAND_IN=idle";

/// The kernel finds a session's disks a moment after the login has returned.
const AWAIT_THE_LINK: &str = "\
timeout 300 sh -c 'until ls /dev/disk/by-path/*-lun-2 2>/dev/null; do sleep 1; done'
udevadm settle";

const LOG_OUT: &str = "\
iscsiadm -m node --logout
iscsiadm -m node -o delete
udevadm settle";

fn a_lun_is_found_after_the_login_that_the_error_gives() {
    let host = Host::qemu();
    steps::start(&host, "stock-iscsi", "", steps::BUILTIN_AGENT);
    host.await_cloud_init("vm");
    copy_kit(&host);
    run(
        &host,
        &format!(
            "echo '127.0.0.1 san' >>/etc/hosts
         systemctl start tgt
         tgtadm --lld iscsi --op new --mode target --tid 1 -T {TARGET}
         for lun in 1 2; do
             echo \"this is LUN $lun\" >lun$lun.raw
             truncate -s 1M lun$lun.raw
             tgtadm --op new --mode logicalunit --tid 1 --lun $lun -b /kit/lun$lun.raw
         done
         tgtadm --op bind --mode target --tid 1 -I ALL"
        ),
    );

    for portal in ["127.0.0.1", "[::1]:3260", "san"] {
        write_manifest(&host, portal);
        let refusal = refused_start(&host, "web");
        let (_, fix) = refusal.split_once("log in: ").unwrap();
        let (login, add_record) = fix
            .split_once("; if it finds no record, add one first: ")
            .unwrap();
        run(&host, &format!("{add_record}\n{login}\n{AWAIT_THE_LINK}"));
        the_vm_gets_its_lun(&host);
        run(&host, LOG_OUT);
    }

    // A discovery turns the server's name into its address.
    run(
        &host,
        &format!("iscsiadm -m discovery -t sendtargets -p san --login\n{AWAIT_THE_LINK}"),
    );
    assert_has!(
        refused_start(&host, "web"),
        "through the portal 127.0.0.1:3260"
    );
    write_manifest(&host, "127.0.0.1:3260");
    the_vm_gets_its_lun(&host);
}

fn the_vm_gets_its_lun(host: &Host) {
    run(host, "ch-odorobo run --detach web.yaml");
    let disk = run(
        host,
        "readlink /proc/$(pidof -s cloud-hypervisor)/fd/* | grep ^/dev/sd",
    );
    assert_eq!(run(host, &format!("head -n 1 {disk}")), "this is LUN 2");
    assert_has!(run(host, "ch-odorobo apply web.yaml"), "up to date");

    run(host, "sed 's/name: web/name: other/' web.yaml >other.yaml");
    assert_has!(refused_start(host, "other"), "the VM web");
    run(host, "ch-odorobo stop web");
}

fn write_manifest(host: &Host, portal: &str) {
    let storage = format!("storage: [{{id: data, uri: 'iscsi://{portal}/{TARGET}/2'}}]");
    host.manifest("web", &storage);
    host.cli("cp web.yaml vm:/kit/").ok();
}

#[track_caller]
fn refused_start(host: &Host, name: &str) -> String {
    run(
        host,
        &format!("if ch-odorobo run --detach {name}.yaml; then exit 1; fi"),
    )
}

/// Runs a script in the guest, and returns its output and errors.
#[track_caller]
fn run(host: &Host, script: &str) -> String {
    host.exec("vm", &format!("exec 2>&1\n{IN_THE_KIT}\n{script}"))
}

fn copy_kit(host: &Host) {
    fs::create_dir_all(host.path("kit/vmm")).unwrap();
    // Debugging symbols would be most of the copy.
    for name in PROGRAM_NAMES {
        host.command(&format!("strip -o kit/{name}"))
            .arg(programs().join(name))
            .ok();
    }
    host.command("strip -o kit/vmm/cloud-hypervisor")
        .arg(std::env::current_exe().unwrap())
        .ok();
    host.command("cp tiny.elf kit").ok();
    host.cli("cp -r kit vm:/").ok();
}
