//! From a cloud image to a shell with a network, as a user other than root.

use std::path::Path;

use crate::rig::namespaces::{SERVER_ADDRESS, UPLINK, enter_network, serve};
use crate::rig::{Cmd, Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] init_run_and_ssh_without_root]
}

fn init_run_and_ssh_without_root() {
    let original_image = guests::build("cloud").join("cloud.qcow2");
    let mut host = Host::qemu();
    copy(&original_image, host.work());
    install_tools(&host);
    enter_network(UPLINK);
    let port = serve("a package");
    log_in_as_ada(&mut host);

    host.cli("init --image cloud.qcow2 dev.yaml").ok();
    host.cli("run --detach dev.yaml").ok();
    let script = format!(
        r"id -un; hostname; printf 'GET / HTTP/1.0\r\n\r\n' | socat -t 30 - TCP:{SERVER_ADDRESS}:{port} | tail -n 1"
    );
    let output = host
        .cli("ssh dev --timeout 20m -- -i .ssh/id_ed25519")
        .arg(script)
        .ok();
    assert_eq!(output, "ada\ndev\na package");

    host.cli("stop --force dev").ok();
    // The guest must not have written to the user's image.
    Cmd::new("cmp")
        .arg(original_image)
        .arg(host.path("cloud.qcow2"))
        .ok();
    assert!(host.path(".local/state/odorobo/registry").is_dir());
    assert!(host.runtime().join("odorobo/vms").is_dir());
}

/// Copies what a boot needs into the host's folder, since the user cannot read the cache.
fn install_tools(host: &Host) {
    let bin = host.path("bin");
    let passt_folder = guests::build("passt");
    copy(&passt_folder.join("passt"), &bin);
    copy(&passt_folder.join("passt.d"), &bin);
    copy(&guests::cache().join("tools/bin/vhost-device-vsock"), &bin);
    // QEMU's own firmware goes where a user would put the VMM's.
    let firmware = std::fs::read("/usr/share/ovmf/OVMF.fd").unwrap();
    host.write(".local/state/odorobo/CLOUDHV.fd", firmware);
}

/// Gives the host the environment of an ordinary user, who has an SSH key and has set none of our
/// variables.
fn log_in_as_ada(host: &mut Host) {
    host.become_user();
    host.unset_env("ODOROBO_STATE_DIR");
    host.unset_env("ODOROBO_RUNTIME_DIR");
    host.set_env("XDG_RUNTIME_DIR", host.runtime().to_owned());
    host.set_env("USER", "ada");
    host.ssh_key();
}

fn copy(source: &Path, folder: &Path) {
    Cmd::new("cp").arg("-a").arg(source).arg(folder).ok();
}
