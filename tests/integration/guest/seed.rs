//! The main job: a guest reads its seed, and answers over vsock at its CID.

use crate::rig::{Host, Test, guests, namespaces};

pub fn tests() -> Vec<Test> {
    tests![
        [Debian, Root] cloud_init_applies_all_four_files_from_iso9660;
        [Debian, Root, Native] cloud_init_applies_all_four_files_from_vfat_and_resyncs;
        [] busybox_reads_each_seed_and_answers;
    ]
}

/// `IOCTL_VM_SOCKETS_GET_LOCAL_CID`, asked in the guest.
const PRINT_CID: &str = r#"python3 -ISc 'import fcntl; print(int.from_bytes(fcntl.ioctl(open("/dev/vsock"), 0x7b9, bytes(4)), "little"))'"#;

fn cloud_init_applies_all_four_files_from_iso9660() {
    applies_all_four_files(&Host::qemu(), "iso9660");
}

fn cloud_init_applies_all_four_files_from_vfat_and_resyncs() {
    let host = Host::qemu();
    applies_all_four_files(&host, "vfat");
    super::resync::keep_then_reprovision(&host);
}

/// Leaves the VM `007` running, with the address 192.0.2.7 on the bridge br0.
pub fn applies_all_four_files(host: &Host, filesystem: &str) {
    namespaces::enter_network("link add name br0 up type bridge\naddress add 192.0.2.1/24 dev br0");
    let key = host.ssh_key();
    host.manifest(
        "007",
        &format!(
            r#"{}networks: [{{id: lan, bridge: br0, mac_address: 52:54:00:12:34:56}}]
cloud_init:
  filesystem: {filesystem}
  instance_id: 1.10
  ssh_authorized_keys: [{key}]
  user_data: |
    #cloud-config
    ssh_genkeytypes: [ed25519]
    write_files: [{{path: /root/user, content: "grüße 🦀"}}]
    runcmd: [touch /root/runcmd]
  vendor_data: |
    #!/bin/sh
    echo vendor >/root/vendor
  network_config: |
    version: 2
    ethernets:
      lan: {{match: {{macaddress: "52:54:00:12:34:56"}}, set-name: lan, addresses: [192.0.2.7/24]}}
vsock: {{agent: {{setup: true}}}}"#,
            guests::debian()
        ),
    );
    host.cli("run --detach 007.yaml").ok();
    host.await_cloud_init("007");

    let cid = &host.observed("007")["vsock_guest_cid"];
    let script = format!(
        "cat /root/user; echo; ls /root/runcmd; cat /root/vendor /etc/hostname /var/lib/cloud/data/instance-id
         cat /home/debian/.ssh/authorized_keys; ip -4 -o address show lan | grep -o '192[^ ]*/24'
         blkid -o value -s TYPE /dev/disk/by-id/virtio-cloud-init; cat /sys/block/vdb/ro; {PRINT_CID}"
    );
    assert_eq!(
        host.exec("007", &script),
        format!(
            "grüße 🦀\n/root/runcmd\nvendor\n007\n1.10\n{key}\n192.0.2.7/24\n{filesystem}\n1\n{cid}"
        )
    );
    assert_answers_across_the_bridge();
}

pub fn assert_answers_across_the_bridge() {
    use std::io::Read;
    let mut greeting = [0; 4];
    crate::rig::eventually("sshd answers on the bridge", || {
        std::net::TcpStream::connect("192.0.2.7:22")
            .and_then(|mut stream| stream.read_exact(&mut greeting))
            .is_ok()
    });
    assert_eq!(&greeting, b"SSH-");
}

fn busybox_reads_each_seed_and_answers() {
    reads_each_seed_and_answers(&Host::qemu());
}

/// Boots on an ISO seed, and then reboots on a staged VFAT one.
pub fn reads_each_seed_and_answers(host: &Host) {
    host.manifest(
        "vm",
        &format!(
            "{}cloud_init: {{filesystem: iso9660, user_data: '#!/first'}}\nvsock: {{}}",
            guests::busybox()
        ),
    );
    let _vmm = host.start("vm", "");
    let script =
        "cat /seed/user-data; echo; blkid /dev/vda | grep -o 'TYPE=.*'; expr $SOCAT_SOCKADDR + 0";
    let cid = &host.observed("vm")["vsock_guest_cid"];
    assert_eq!(
        host.shell("vm", script),
        format!("#!/first\nTYPE=\"iso9660\"\n{cid}")
    );

    host.edit(
        "vm.yaml",
        "iso9660, user_data: '#!/first'",
        "vfat, user_data: '#!/second'",
    );
    host.cli("apply vm.yaml --reboot=hard").ok();
    assert_eq!(
        host.shell("vm", script),
        format!("#!/second\nTYPE=\"vfat\"\n{cid}")
    );
}
