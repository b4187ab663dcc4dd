//! The guest's disks, its boot order and its NICs.

use serde_json::Value;

use super::fixture::import;

#[test]
fn listed_disks_come_first_and_the_rest_by_bus() {
    let disks = "sata0: thin:vm-7-disk-0\n\
                 virtio0: thin:vm-7-disk-1\n\
                 scsi10: thin:vm-7-disk-2\n\
                 scsi2: thin:vm-7-disk-3\n\
                 ide1: thin:vm-7-disk-4\n";
    for (boot, expected) in [
        ("", ["ide1", "scsi2", "scsi10", "virtio0", "sata0"]),
        (
            "boot: order=net0;sata0;scsi10\nbootdisk: virtio0",
            ["sata0", "scsi10", "ide1", "scsi2", "virtio0"],
        ),
        (
            "boot: dc\nbootdisk: virtio0",
            ["virtio0", "ide1", "scsi2", "scsi10", "sata0"],
        ),
    ] {
        let guest = import(&format!("{disks}{boot}")).guest;
        let ids: Vec<&str> = guest.disks.iter().map(|disk| disk.id.as_str()).collect();
        assert_eq!(ids, expected, "{boot}");
    }
}

#[test]
fn a_bootable_device_ahead_of_the_disk_is_warned_of() {
    let devices = "net0: virtio,bridge=br0\n\
                   ide0: none,media=cdrom\n\
                   ide2: local:iso/a.iso,media=cdrom\n\
                   scsi0: thin:vm-7-disk-0\n";
    let report_for = |order: &str| import(&format!("{devices}boot: order={order}")).report_text();
    assert!(report_for("ide2;scsi0").contains("Proxmox tries ide2 first"));
    assert!(report_for("net0").contains("Proxmox tries net0 first"));
    assert!(!report_for("ide0;scsi0").contains("Proxmox tries"));
    assert!(!report_for("scsi0;net0").contains("Proxmox tries"));
}

#[test]
fn a_drive_that_is_a_blocker_draws_no_warning_about_booting() {
    let config = "net0: virtio,bridge=br0\n\
                  scsi0: gone:vm-7-disk-0\n\
                  boot: order=scsi0;net0\n";
    let report = import(config).report_text();
    assert!(!report.contains("no disk to boot from"), "{report}");

    let report = import(&format!("{config}scsi1: thin:vm-7-disk-1")).report_text();
    assert!(!report.contains("Proxmox tries"), "{report}");
}

#[test]
fn nics_keep_their_order_address_vlan_and_mtu() {
    let imported = import(
        "net10: e1000=02:00:00:00:00:0B,bridge=br0,mtu=1\n\
         net2: model=virtio,macaddr=02:00:00:00:00:0A,bridge=br0,tag=20,mtu=9000",
    );
    let desired = imported.desired();
    let [net2, net10] = desired["networks"].as_array().unwrap().as_slice() else {
        panic!("expected two NICs: {desired}");
    };
    assert_eq!(net2["bridge"], "br0");
    assert_eq!(net2["mac_address"], "02:00:00:00:00:0a");
    assert_eq!(net2["vlan"], 20);
    assert_eq!(net2["mtu"], 9000);
    assert_eq!(net10["bridge"], "br0");
    assert_eq!(net10["mac_address"], "02:00:00:00:00:0b");
    assert_eq!(net10["vlan"], Value::Null);
    assert_eq!(net10["mtu"], Value::Null);
}

#[test]
fn a_firewall_is_warned_of_only_if_it_is_on() {
    let report = import("net0: virtio,bridge=br0,firewall=1").report_text();
    let warning = "warning: 7.conf:1:1: net0.firewall: THE GUEST WILL BE UNFILTERED";
    assert!(report.contains(warning), "{report}");

    let report = import("net0: virtio,bridge=br0,firewall=0").report_text();
    assert!(!report.contains("firewall"), "{report}");
}
