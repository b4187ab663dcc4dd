//! Boots Debian on a seed with user-data, vendor-data, meta-data and network-config, and checks
//! each one's effect.

use std::io::{self, Read};
use std::net::TcpStream;

use crate::rig::{Host, eventually, guests, namespaces, wait_limit};

const GUEST_ADDRESS: &str = "192.0.2.7";

/// A command that prints the guest's own CID. 0x7b9 is `IOCTL_VM_SOCKETS_GET_LOCAL_CID`.
const PRINT_CID: &str = r#"python3 -ISc 'import fcntl; print(int.from_bytes(fcntl.ioctl(open("/dev/vsock"), 0x7b9, bytes(4)), "little"))'"#;

/// Leaves the VM `007` running, on the bridge br0 of a new network namespace.
pub fn boot_and_check(host: &Host, filesystem: &str) {
    namespaces::enter_network("link add name br0 up type bridge\naddress add 192.0.2.1/24 dev br0");
    let key = host.ssh_key();
    let debian = guests::debian();
    // The name `007` and the instance-id `1.10` would change if anything read them as numbers.
    let lines = format!(
        r#"{debian}networks: [{{id: lan, bridge: br0, mac_address: 52:54:00:12:34:56}}]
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
      lan: {{match: {{macaddress: "52:54:00:12:34:56"}}, set-name: lan, addresses: [{GUEST_ADDRESS}/24]}}
vsock: {{agent: {{setup: true}}}}"#
    );
    host.manifest("007", &lines);
    host.cli("run --detach 007.yaml").ok();
    host.await_cloud_init("007");

    let address = format!("{GUEST_ADDRESS}/24");
    let cid = host.observed("007")["vsock_guest_cid"].to_string();
    let commands_and_outputs = [
        // The dot shows that the file has gained no line end.
        ("cat /root/user; echo .", "grüße 🦀."),
        ("ls /root/runcmd", "/root/runcmd"),
        ("cat /root/vendor", "vendor"),
        ("cat /etc/hostname", "007"),
        ("cat /var/lib/cloud/data/instance-id", "1.10"),
        ("cat /home/debian/.ssh/authorized_keys", &key),
        (
            "ip -4 -o address show lan | grep -o '192[^ ]*/24'",
            &address,
        ),
        (
            "blkid -o value -s TYPE /dev/disk/by-id/virtio-cloud-init",
            filesystem,
        ),
        ("cat /sys/block/vdb/ro", "1"),
        (PRINT_CID, &cid),
    ];
    for (command, expected) in commands_and_outputs {
        assert_eq!(host.exec("007", command), expected, "{command}");
    }
    assert_answers_across_the_bridge();
}

pub fn assert_answers_across_the_bridge() {
    let mut greeting = [0; 4];
    eventually("sshd answers on the bridge", || {
        read_from_sshd(&mut greeting).is_ok()
    });
    assert_eq!(&greeting, b"SSH-");
}

fn read_from_sshd(buffer: &mut [u8]) -> io::Result<()> {
    let mut stream = TcpStream::connect((GUEST_ADDRESS, 22))?;
    stream.set_read_timeout(Some(wait_limit()))?;
    stream.read_exact(buffer)
}
