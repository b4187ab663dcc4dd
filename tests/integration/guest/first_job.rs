//! The start of `docs/tutorial.md`: from a cloud image to a shell with a network, as a user other
//! than root.

use crate::cli::manual::tutorial::{self, FIRMWARE, IMAGE, copy, needs_guest};
use crate::rig::namespaces::{SERVER_ADDRESS, serve};
use crate::rig::{Cmd, Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![[Root, Native] init_run_and_ssh_without_root]
}

fn init_run_and_ssh_without_root() {
    let original_image = guests::build("cloud").join("cloud.qcow2");
    let mut host = Host::qemu();
    copy(&original_image, &host.path(IMAGE));
    let vsock_backend = guests::cache().join("tools/bin/vhost-device-vsock");
    copy(&vsock_backend, &host.path("bin"));
    // QEMU's own firmware goes where a user would put the VMM's.
    host.write(FIRMWARE, std::fs::read("/usr/share/ovmf/OVMF.fd").unwrap());
    tutorial::set_up_as_the_reader(&mut host);

    let steps = tutorial::steps();
    assert!(steps.iter().filter(|step| needs_guest(step)).count() >= 3);
    let first_with_guest = steps.iter().position(needs_guest).unwrap();
    let last_with_guest = steps.iter().rposition(needs_guest).unwrap();
    for step in &steps[..first_with_guest] {
        step.carry_out(&host);
    }
    // An emulated boot can outlast the default time limits, which the page's commands have.
    host.cli("wait dev --for ssh --timeout 20m").ok();
    for step in &steps[first_with_guest..=last_with_guest] {
        step.carry_out(&host);
    }

    let port = serve("a package");
    let download = format!(
        r"printf 'GET / HTTP/1.0\r\n\r\n' | socat -t 30 - TCP:{SERVER_ADDRESS}:{port} | tail -n 1"
    );
    assert_eq!(host.cli("ssh dev").arg(download).ok(), "a package");

    host.cli("stop --force dev").ok();
    // The guest must not have written to the user's image.
    Cmd::new("cmp")
        .arg(original_image)
        .arg(host.path(IMAGE))
        .ok();
    assert!(host.path(".local/state/odorobo/registry").is_dir());
    assert!(host.runtime().join("odorobo/vms").is_dir());
}
