//! A guest that moves from Proxmox is the same machine to those who log in to it.

use odorobo_model::text::percent_encode;

use crate::cli::proxmox::{IMPORT, NODE, PASSWORD, make_old_seed, with_fixtures};
use crate::rig::{Cmd, Host, Test, eventually, guests, namespaces};

pub fn tests() -> Vec<Test> {
    tests![[Slow, Debian, Root, Native] an_imported_guest_keeps_its_host_keys]
}

/// The placeholder for an SSH key in the fixtures.
const FIXTURE_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHslZ7a0QWEZei9jYQ0IxfES3KuIrbdRTDRcFhAUu+bB deploy";
const DISK: &str = "images/310/vm-310-disk-0.qcow2";
const BASE: &str = "images/9/base-9-disk-0.raw";

/// What cloud-init has set up in the guest.
struct Identity {
    host_keys: String,
    instance_id: String,
    password: String,
}

fn an_imported_guest_keeps_its_host_keys() {
    namespaces::enter_network("link add name br0 up type bridge\naddress add 192.0.2.1/24 dev br0");
    let host = with_fixtures(Host::qemu());
    let key = host.ssh_key();
    host.edit("old/user-data", FIXTURE_KEY, &key);
    let old_id = make_old_seed(&host);

    let before = boot_as_under_proxmox(&host);
    assert_eq!(before.instance_id, old_id);
    assert_eq!(before.password, PASSWORD);

    write_proxmox_configs(&host, &key);
    let after = import_and_boot(&host);
    assert_eq!(after.host_keys, before.host_keys);
    assert_eq!(after.instance_id, old_id);

    // Another password gives another instance-id. The keys then do change, and the imported
    // payloads take effect.
    let new_password = PASSWORD.replace("fixture", "renewed");
    host.edit("310.conf", PASSWORD, &new_password);
    host.command("rm -r secrets").ok();
    let reprovisioned = import_and_boot(&host);
    assert_ne!(reprovisioned.host_keys, before.host_keys);
    assert_ne!(reprovisioned.instance_id, old_id);
    assert_eq!(reprovisioned.password, new_password);
}

/// Boots a linked clone, with Proxmox's cloud-init volume as a drive.
fn boot_as_under_proxmox(host: &Host) -> Identity {
    host.command("mkdir -p images/9 images/310").ok();
    host.command("ln -s")
        .arg(guests::build("debian").join("root.img"))
        .arg(BASE)
        .ok();
    let lines = format!(
        "\
compute: {{vcpus: 1, memory_bytes: 768MiB}}
boot: {{}}
storage: [{{id: root, uri: {DISK}, base: {BASE}}}, {{id: ide2, uri: old.iso, read_only: true}}]
networks: [{{id: lan, bridge: br0, mac_address: '02:ab:00:00:03:10'}}]"
    );
    host.manifest("before", &lines);
    boot_and_inspect(host, "before.yaml")
}

/// Writes the files in which Proxmox would describe that same VM and its storage.
fn write_proxmox_configs(host: &Host, ssh_key: &str) {
    let storage = format!("dir: files\n\tpath {}\n", host.path("").display());
    host.write("storage.cfg", storage);
    let ssh_keys = percent_encode(&format!("{ssh_key}\n"));
    let config = format!(
        "\
bios: ovmf
cipassword: {PASSWORD}
ciupgrade: 0
ciuser: shop
ide2: files:310/vm-310-cloudinit.qcow2,media=cdrom
ipconfig0: ip=192.0.2.31/24,gw=192.0.2.1
memory: 768
name: shop
net0: virtio=02:AB:00:00:03:10,bridge=br0
scsi0: files:9/base-9-disk-0.raw/310/vm-310-disk-0.qcow2
sshkeys: {ssh_keys}
"
    );
    host.write("310.conf", config);
}

fn import_and_boot(host: &Host) -> Identity {
    let manifest = host.cli(IMPORT).words(NODE).arg("310.conf").ok();
    host.write("after.yaml", manifest);
    boot_and_inspect(host, "after.yaml")
}

/// Boots the manifest, logs in once cloud-init has finished, and shuts the guest down.
fn boot_and_inspect(host: &Host, manifest: &str) -> Identity {
    host.write("console.log", "");
    start_without_firmware(host, manifest);
    eventually("cloud-init has finished", || {
        host.read("console.log").contains(" finished at ")
    });
    eventually("cloud-init has written its result", || {
        let mut test = ssh(host, "test -e /run/cloud-init/result.json");
        test.run().succeeded()
    });

    let host_keys = ssh(host, "cat /etc/ssh/ssh_host_*.pub").ok();
    let instance_id = ssh(host, "cat /var/lib/cloud/data/instance-id").ok();
    let password = ssh(host, "sudo getent shadow shop | cut -d: -f2; sync").ok();
    let result = ssh(host, r"tr -d ' \n' </run/cloud-init/result.json").ok();
    assert_has!(host_keys, "ssh-ed25519 AAAA");
    assert_has!(result, r#""errors":[]"#);

    host.cli("stop --timeout 10m").arg(manifest).ok();
    Identity {
        host_keys,
        instance_id: instance_id.trim_end().into(),
        password: password.trim_end().into(),
    }
}

/// The test's disk has no boot loader, so flags name a kernel. The manifest itself stays as it is.
fn start_without_firmware(host: &Host, manifest: &str) {
    let images = guests::build("busybox");
    let cmdline = format!("console=ttyS0 {} root=/dev/vda rw", guests::KERNEL_OPTIONS);
    host.cli("run --detach")
        .arg(manifest)
        .words("-- --kernel")
        .arg(images.join("kernel"))
        .arg("--initramfs")
        .arg(images.join("initramfs"))
        .arg("--cmdline")
        .arg(cmdline)
        .ok();
}

/// Runs a script as the user, and at the address, that the Proxmox config names.
fn ssh(host: &Host, script: &str) -> Cmd {
    host.command("ssh -F none -i .ssh/id_ed25519")
        .words("-o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null")
        .arg("shop@192.0.2.31")
        .arg(script)
}
