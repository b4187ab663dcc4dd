//! A guest behind passt resolves names on a host whose resolver is on its loopback.

use std::net::UdpSocket;

use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] a_resolver_on_the_hosts_loopback_is_reached]
}

/// systemd-resolved's address, which Fedora and Ubuntu have in `/etc/resolv.conf`.
const RESOLVER: &str = "127.0.0.53";

const ANSWER: [u8; 4] = [203, 0, 113, 7];

/// Configures the guest from what DHCP offers, and from nothing else.
const GET_A_LEASE: &str = r#"
mkdir -p /etc
cat >/tmp/bound <<'END'
#!/bin/sh
[ "$1" = bound ] || exit 0
ip address add "$ip/$mask" dev eth0
ip route add default via "$router"
for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
END
chmod +x /tmp/bound
ip link set eth0 up
udhcpc -q -n -t 20 -s /tmp/bound >/dev/null 2>&1"#;

fn a_resolver_on_the_hosts_loopback_is_reached() {
    let mut host = Host::qemu();
    let passt = guests::build("passt").join("passt");
    std::os::unix::fs::symlink(passt, host.path("bin/passt")).unwrap();
    resolves_through_the_hosts_loopback(&mut host);
}

/// The nested tier runs this with the real VMM too.
pub fn resolves_through_the_hosts_loopback(host: &mut Host) {
    let busybox = guests::busybox();
    enter_network(UPLINK);
    answer_every_query();
    host.write("resolv.conf", format!("nameserver {RESOLVER}\n"));
    let resolv_conf = host.path("resolv.conf").display().to_string();
    let _mounts = host.enter_mounts(&format!(
        "test -e /etc/resolv.conf || touch /etc/resolv.conf\n\
         mount --bind {resolv_conf} /etc/resolv.conf"
    ));

    let devices = "networks: [{id: out, user: true}]\nvsock: {}";
    host.manifest("vm", &format!("{busybox}{devices}"));
    let _vmm = host.start("vm", "");
    let output = host.shell(
        "vm",
        &format!("{GET_A_LEASE}\nnslookup -type=a guest.example. 2>&1"),
    );
    assert_has!(output, "guest.example", "203.0.113.7");
    host.cli("stop --force vm").ok();
}

/// Answers with `ANSWER`, in the layout of RFC 1035.
fn answer_every_query() {
    let socket = UdpSocket::bind((RESOLVER, 53)).unwrap();
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let mut reply = query[..length].to_vec();
            // These are the header's flags (a reply, with recursion) and its counts (one question,
            // one answer).
            reply[2..8].copy_from_slice(&[0x81, 0x80, 0, 1, 0, 1]);
            // The answer points to the question's name, and has the type A, the class IN, a
            // lifetime of 60 s and a length of 4 bytes.
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
            reply.extend(ANSWER);
            socket.send_to(&reply, client).unwrap();
        }
    });
}
