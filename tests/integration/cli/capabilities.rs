//! Whose capabilities the front end uses: its caller's, and never those of its own file.

use super::set_up::ONE_BRIDGE;
use crate::rig::namespaces::enter_network;
use crate::rig::{Cmd, Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native]
        the_front_ends_file_lends_no_capability,
        the_vmms_file_keeps_its_capability_behind_the_front_end,
        roots_and_ambient_capabilities_still_make_taps,
    ]
}

/// What it takes to make a tap, even on a machine where only root may open /dev/net/tun.
const FOR_TAPS: &str = "cap_dac_override,cap_net_admin";

/// The copy of the front end that `become_user` makes.
const FRONT_END: &str = "programs/cloud-hypervisor";

/// A host in a network of its own, on which the user `nobody` has a VM that wants a tap.
fn host_of_a_user() -> Host {
    enter_network(ONE_BRIDGE);
    let mut host = Host::idle();
    host.manifest("vm", "networks: [{id: lan, bridge: br0}]");
    host.become_user();
    host
}

fn setcap(host: &Host, capabilities: &str, file: &str) {
    Cmd::new("setcap")
        .arg(capabilities)
        .arg(host.path(file))
        .ok();
}

fn ports_of_the_bridge() -> usize {
    let links = Cmd::new("ip").words("-o link show master br0").ok();
    links.lines().count()
}

fn the_front_ends_file_lends_no_capability() {
    let host = host_of_a_user();
    setcap(&host, &format!("{FOR_TAPS}+ep"), FRONT_END);
    let front_end = host.path(FRONT_END).display().to_string();

    let true_program = std::fs::canonicalize("/bin/true").unwrap();
    assert_has!(
        host.register("vm").fails(),
        format!("warning: {front_end} is only the front end"),
        format!("`setcap {FOR_TAPS}+ep {}`", true_program.display()),
        format!("`setcap -r {front_end}`"),
        "taps need root or CAP_NET_ADMIN"
    );
    assert_eq!(ports_of_the_bridge(), 0);

    let version = host.front_end("--version").exits(0);
    assert_eq!(version.text(), "cloud-hypervisor v53.0-stand-in\n");
}

/// `cat` plays the VMM, and prints the capabilities that it has.
fn the_vmms_file_keeps_its_capability_behind_the_front_end() {
    let host = host_of_a_user();
    host.command("cp /bin/cat vmm").ok();
    let status_of_vmm = || {
        host.front_end("/proc/self/status")
            .env("ODOROBO_VMM", "vmm")
            .ok()
    };
    setcap(&host, "cap_net_admin+ep", FRONT_END);
    assert_has!(status_of_vmm(), "CapPrm:\t0000000000000000");
    setcap(&host, "cap_net_admin+ep", "vmm");
    assert_has!(status_of_vmm(), "CapEff:\t0000000000001000");
}

fn roots_and_ambient_capabilities_still_make_taps() {
    let mut host = host_of_a_user();
    for set in ["inh", "ambient"] {
        host.prefix
            .push(format!("--{set}-caps=+dac_override,+net_admin"));
    }
    assert_eq!(host.register("vm").exits(0).stderr, "");
    assert_eq!(ports_of_the_bridge(), 1);

    // Root loses nothing, even if the file has capabilities.
    setcap(&host, &format!("{FOR_TAPS}+ep"), FRONT_END);
    let roots_host = Host::idle();
    roots_host.manifest("other", "networks: [{id: lan, bridge: br0}]");
    let start = roots_host
        .command("env")
        .arg(host.path(FRONT_END))
        .words("--odorobo-manifest other.yaml")
        .env("ODOROBO_VMM", "/bin/true");
    assert_eq!(start.exits(0).stderr, "");
    assert_eq!(ports_of_the_bridge(), 2);
}
