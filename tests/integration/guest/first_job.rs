//! From a cloud image to a shell with a network, as a user other than root.

use crate::rig::namespaces::{UPLINK, enter_network, serve};
use crate::rig::{Cmd, Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] init_run_and_ssh_without_root]
}

fn init_run_and_ssh_without_root() {
    let (images, mut host) = (guests::build("cloud"), Host::qemu());
    let tools = guests::build("passt");
    let copy = |from: std::path::PathBuf, to: &str| {
        Cmd::new("cp").arg("-a").arg(from).arg(host.path(to)).ok()
    };
    copy(images.join("cloud.qcow2"), "");
    for tool in [
        tools.join("passt"),
        tools.join("passt.d"),
        guests::cache().join("tools/bin/vhost-device-vsock"),
    ] {
        copy(tool, "bin");
    }
    // QEMU's own firmware, where a user would put the VMM's.
    host.write(
        ".local/state/odorobo/CLOUDHV.fd",
        std::fs::read("/usr/share/ovmf/OVMF.fd").unwrap(),
    );
    enter_network(UPLINK);
    let port = serve("a package");
    host.become_user();
    ["ODOROBO_STATE_DIR", "ODOROBO_RUNTIME_DIR"]
        .iter()
        .for_each(|name| host.unset_env(name));
    host.set_env("XDG_RUNTIME_DIR", host.runtime().to_owned());
    host.set_env("USER", "ada");
    host.ssh_key();

    host.cli("init --image cloud.qcow2 dev.yaml").ok();
    host.cli("run --detach dev.yaml").ok();
    let fetch = format!(
        "id -un; hostname; printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat -t 30 - TCP:198.51.100.1:{port} | tail -n 1"
    );
    assert_eq!(
        host.cli("ssh dev --timeout 20m -- -i .ssh/id_ed25519")
            .arg(fetch)
            .ok(),
        "ada\ndev\na package"
    );

    host.cli("stop --force dev").ok();
    Cmd::new("cmp")
        .arg(images.join("cloud.qcow2"))
        .arg(host.path("cloud.qcow2"))
        .ok();
    assert!(
        host.path(".local/state/odorobo/registry").is_dir()
            && host.runtime().join("odorobo/vms").is_dir()
    );
}
