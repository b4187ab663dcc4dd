//! A guest that moves from Proxmox is the same machine to those who log in to it.

use odorobo_model::text::percent_encode;

use crate::cli::proxmox::{IMPORT, NODE, PASSWORD, make_old_seed, with_fixtures};
use crate::rig::{Cmd, Host, Test, eventually, guests, namespaces};

pub fn tests() -> Vec<Test> {
    tests![[Debian, Root, Native] an_imported_guest_keeps_its_host_keys]
}

const FIXTURE_KEY: &str = "ssh-ed25519 AAAAC3Nza+fixture deploy";
const DISK: &str = "images/310/vm-310-disk-0.qcow2";
const BASE: &str = "images/9/base-9-disk-0.raw";

/// What a boot has left in the guest.
struct Seen {
    host_keys: String,
    instance_id: String,
    password: String,
}

fn an_imported_guest_keeps_its_host_keys() {
    namespaces::enter_network("link add name br0 up type bridge\naddress add 192.0.2.1/24 dev br0");
    let host = with_fixtures(Host::qemu());
    let key = host.ssh_key();
    host.edit("old/user-data", FIXTURE_KEY, &key);
    let id = make_old_seed(&host);

    // As under Proxmox: a linked clone, with the cloud-init volume as a drive.
    host.command("mkdir -p images/9 images/310").ok();
    host.command("ln -s")
        .arg(guests::build("debian").join("root.img"))
        .arg(BASE)
        .ok();
    host.manifest(
        "before",
        &format!(
            "compute: {{vcpus: 1, memory_bytes: 768MiB}}\nboot: {{}}\n\
             storage: [{{id: root, uri: {DISK}, base: {BASE}}}, {{id: ide2, uri: old.iso, read_only: true}}]\n\
             networks: [{{id: lan, bridge: br0, mac_address: '02:ab:00:00:03:10'}}]"
        ),
    );
    let before = boot(&host, "before.yaml");
    assert_eq!((&*before.instance_id, &*before.password), (&*id, PASSWORD));

    host.write(
        "storage.cfg",
        format!("dir: files\n\tpath {}\n", host.path("").display()),
    );
    host.write(
        "310.conf",
        format!(
            "bios: ovmf\ncipassword: {PASSWORD}\nciupgrade: 0\nciuser: shop\n\
             ide2: files:310/vm-310-cloudinit.qcow2,media=cdrom\nipconfig0: ip=192.0.2.31/24,gw=192.0.2.1\n\
             memory: 768\nname: shop\nnet0: virtio=02:AB:00:00:03:10,bridge=br0\n\
             scsi0: files:9/base-9-disk-0.raw/310/vm-310-disk-0.qcow2\nsshkeys: {}\n",
            percent_encode(&format!("{key}\n"))
        ),
    );
    host.write(
        "after.yaml",
        host.cli(IMPORT).words(NODE).arg("310.conf").ok(),
    );
    let after = boot(&host, "after.yaml");
    assert_eq!(
        (&after.host_keys, &after.instance_id),
        (&before.host_keys, &id)
    );

    // Under another id the keys do change, and the imported payloads do their first-boot work.
    let renewed = PASSWORD.replace("fixture", "renewed");
    host.edit("310.conf", PASSWORD, &renewed);
    host.command("rm -r secrets").ok();
    host.write(
        "after.yaml",
        host.cli(IMPORT).words(NODE).arg("310.conf").ok(),
    );
    let control = boot(&host, "after.yaml");
    assert!(control.host_keys != before.host_keys && control.instance_id != id);
    assert_eq!(control.password, renewed);
}

/// Boots the manifest as it is, with a kernel in place of firmware; logs in at the config's address; and shuts down.
fn boot(host: &Host, manifest: &str) -> Seen {
    let folder = guests::build("busybox");
    host.write("console.log", "");
    let run = host
        .cli("run --detach")
        .arg(manifest)
        .words("-- --kernel")
        .arg(folder.join("kernel"));
    let cmdline = format!("console=ttyS0 {} root=/dev/vda rw", guests::KERNEL_OPTIONS);
    run.arg("--initramfs")
        .arg(folder.join("initramfs"))
        .arg("--cmdline")
        .arg(cmdline)
        .ok();
    let ssh = |script: &str| -> Cmd {
        let options =
            "-o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
        host.command("ssh -F none -i .ssh/id_ed25519")
            .words(options)
            .arg("shop@192.0.2.31")
            .arg(script)
    };
    eventually("cloud-init has finished", || {
        host.read("console.log").contains(" finished at ")
    });
    eventually("its result is there", || {
        ssh("test -e /run/cloud-init/result.json").run().succeeded()
    });
    let seen = Seen {
        host_keys: ssh("cat /etc/ssh/ssh_host_*.pub").ok(),
        instance_id: ssh("cat /var/lib/cloud/data/instance-id")
            .ok()
            .trim_end()
            .into(),
        password: ssh("sudo getent shadow shop | cut -d: -f2; sync")
            .ok()
            .trim_end()
            .into(),
    };
    assert_has!(seen.host_keys, "ssh-ed25519 AAAA");
    assert_has!(
        ssh("tr -d ' \\n' </run/cloud-init/result.json").ok(),
        "\"errors\":[]"
    );
    host.cli("stop --timeout 10m").arg(manifest).ok();
    seen
}
