//! Base images by URL, from a server on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::folder::{SHARED, disk_of, statuses, write_fleet};
use crate::rig::image_server::{ImageServer, Manner};
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Random, Test, eventually, files_below, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_wrong_digest_leaves_nothing,
        a_broken_download_is_resumed,
        a_download_starts_over_where_it_cannot_be_resumed,
        many_starts_fetch_once,
        an_image_that_was_written_to_is_not_used,
        init_pins_the_digest;
        [Native] a_killed_download_shows_a_bar_and_is_resumed;
        // This needs hotplug, which the VMM limits on other architectures.
        [Native] a_live_disk_fetches_its_image;
        [PowerButton]
        only_a_start_that_needs_the_image_fetches_it,
        a_new_image_is_for_new_disks;
    ]
}

const SIZE: u64 = 1 << 20;

/// Serves a raw image of random bytes, which the host has as the file `image-SEED`.
fn serve(host: &Host, seed: usize) -> ImageServer {
    let mut random = Random::new(seed);
    let bytes: Vec<u8> = (0..SIZE).map(|_| random.byte()).collect();
    let name = format!("image-{seed}");
    host.write(&name, bytes);
    ImageServer::of(&host.path(name))
}

/// A host whose VMs `a` and `b` each have a disk on the served image.
fn fleet() -> (Host, ImageServer) {
    let host = Host::idle();
    let server = serve(&host, 1);
    write_fleet(
        &host,
        &format!("storage: [{{id: root, base: {}}}]", server.base()),
        &["a", "b"],
    );
    (host, server)
}

fn stored(host: &Host) -> Vec<PathBuf> {
    files_below(&host.path("state/images"))
}

/// Asserts that the VM's first disk has the same content as `image`. `qemu-img` reads a copy,
/// because the VMM has locked the disk itself.
fn assert_holds(host: &Host, vm: &str, image: &str) {
    fs::copy(disk_of(host, vm, 0), host.path("copy")).unwrap();
    host.command("qemu-img compare copy").arg(image).ok();
}

fn only_a_start_that_needs_the_image_fetches_it() {
    let (host, server) = fleet();
    for command in ["check fleet", "plan fleet/a.yaml", "apply fleet/a.yaml"] {
        host.cli(command).ok();
    }
    assert_has!(
        host.cli("sync --dry-run fleet").exits(3).text(),
        format!("sync fetches {}", server.url)
    );
    host.command("mv tiny.elf away").ok();
    host.cli("run --detach fleet/a.yaml").fails();
    host.command("mv away tiny.elf").ok();
    assert!(server.take_requests().is_empty());

    assert_has!(
        host.cli("run --detach fleet/a.yaml").exits(0).stderr,
        "fetched http://",
        "created"
    );
    assert_holds(&host, "a", "image-1");
    let image = host.path("state/images").join(&server.sha256);
    assert_eq!(stored(&host), std::slice::from_ref(&image));
    assert_eq!(image.metadata().unwrap().permissions().mode() & 0o222, 0);

    server.behave(Manner::NotFound);
    host.cli("restart a").ok();
    host.cli("run --detach fleet/b.yaml").ok();
    assert_eq!(server.take_requests(), [0]);

    // A restart must know that it can have the image before it stops the VM.
    fs::remove_file(&image).unwrap();
    assert_has!(
        host.cli("restart a").fails(),
        "base.yaml:4:",
        "404",
        "a has been left running"
    );
    server.behave(Manner::Well);
    host.cli("restart a").ok();
    assert_holds(&host, "a", "image-1");
}

fn a_wrong_digest_leaves_nothing() {
    let (host, server) = fleet();
    host.edit(SHARED, &server.sha256, &"0".repeat(64));
    host.edit(SHARED, "http://", "http://me:hunter2@");
    let output = host.cli("run --detach fleet/a.yaml").fails();
    assert_has!(
        output,
        "base.yaml:4:",
        format!("has the digest {}", server.sha256)
    );
    assert!(!output.contains("hunter2"), "{output}");
    assert_has!(host.cli("sync fleet").fails(), "2 failed");
    assert_eq!(
        server.take_requests(),
        [0, 0],
        "sync tries it once for both VMs"
    );
    assert!(stored(&host).is_empty());
    assert_eq!(statuses(&host), "");
    assert!(!host.path("state/disks").exists());
}

fn a_broken_download_is_resumed() {
    let (host, server) = fleet();
    server.behave(Manner::BreaksAt(1000));
    assert_has!(
        host.cli("run --detach fleet/a.yaml").fails(),
        "goes on from there"
    );
    server.behave(Manner::NotFound);
    host.cli("run --detach fleet/a.yaml").fails();
    server.behave(Manner::Well);
    host.cli("run --detach fleet/a.yaml").ok();
    assert_eq!(server.take_requests(), [0, 1000, 1000, 1000]);
    assert_holds(&host, "a", "image-1");
}

fn a_download_starts_over_where_it_cannot_be_resumed() {
    for (manner, junk_bytes) in [
        (Manner::WithoutRanges, 1000),
        (Manner::Well, 1000),
        (Manner::Well, 2 * SIZE),
    ] {
        let (host, server) = fleet();
        server.behave(manner);
        let junk = vec![b'x'; usize::try_from(junk_bytes).unwrap()];
        host.write(&format!("state/images/{}.part", server.sha256), junk);
        host.cli("run --detach fleet/a.yaml").ok();
        assert_eq!(server.take_requests(), [junk_bytes, 0]);
        assert_holds(&host, "a", "image-1");
    }
}

fn a_killed_download_shows_a_bar_and_is_resumed() {
    let (host, server) = fleet();
    server.behave(Manner::StallsAt(SIZE / 2));
    let mut terminal = Terminal::run(host.cli("run --detach fleet/a.yaml"));
    terminal.await_text("####");
    let has_some = |path: &PathBuf| path.metadata().unwrap().len() > 0;
    eventually("a part has been written", || {
        stored(&host).iter().any(has_some)
    });
    terminal.process.0.kill().unwrap();

    server.behave(Manner::Well);
    host.cli("run --detach fleet/a.yaml").ok();
    let requests = server.take_requests();
    assert!(
        matches!(requests[..], [0, offset] if offset > 0),
        "{requests:?}"
    );
    assert_holds(&host, "a", "image-1");
}

fn many_starts_fetch_once() {
    let (host, server) = fleet();
    let names = ["a", "b", "c", "d", "e", "f"];
    write_fleet(
        &host,
        &format!("storage: [{{id: root, base: {}}}]", server.base()),
        &names,
    );
    in_parallel(names.len(), |index| {
        host.cli(&format!("run --detach fleet/{}.yaml", names[index]))
            .ok()
    });
    assert_eq!(server.take_requests(), [0]);
    assert_eq!(stored(&host).len(), 1);
}

fn an_image_that_was_written_to_is_not_used() {
    let (host, server) = fleet();
    // An image that is copied into the store by hand is verified, and needs no server.
    let image = format!("state/images/{}", server.sha256);
    host.write(&image, fs::read(host.path("image-1")).unwrap());
    host.cli("run --detach fleet/a.yaml").ok();
    assert!(server.take_requests().is_empty());

    host.command("chmod u+w").arg(&image).ok();
    host.write(&image, vec![1; 1 << 20]);
    host.cli("run --detach fleet/b.yaml").ok();
    assert_eq!(server.take_requests(), [0]);
    assert_holds(&host, "b", "image-1");
}

fn a_new_image_is_for_new_disks() {
    let (host, first) = fleet();
    host.edit(SHARED, "  storage:", "  vmm_args: [--landlock]\n  storage:");
    host.cli("run --detach fleet/a.yaml").ok();
    let second = serve(&host, 2);
    host.edit(SHARED, &first.base(), &second.base());
    assert_has!(
        host.cli("restart a").exits(0).stderr,
        "goes on with the image that it has"
    );
    assert_has!(host.vm_info("a")["config"]["landlock_rules"], first.sha256);
    assert!(second.take_requests().is_empty());

    assert_has!(
        host.cli("sync fleet").exits(3).text(),
        "never: disks: `base` is",
        "b: started"
    );
    assert_holds(&host, "a", "image-1");
    assert_holds(&host, "b", "image-2");
}

fn a_live_disk_fetches_its_image() {
    let host = Host::idle();
    let server = serve(&host, 1);
    host.manifest("vm", "storage: []");
    host.cli("run --detach vm.yaml").ok();
    host.edit(
        "vm.yaml",
        "[]",
        &format!("[{{id: new, base: {}}}]", server.base()),
    );
    host.cli("apply vm --live --dry-run").exits(3);
    assert!(server.take_requests().is_empty());
    host.cli("apply vm --live").ok();
    assert_holds(&host, "vm", "image-1");
}

fn init_pins_the_digest() {
    let host = Host::idle();
    let server = serve(&host, 1);
    let init = || host.cli("init vm.yaml --image").arg(&server.url);
    server.behave(Manner::BreaksAt(1000));
    assert_has!(init().fails(), "cannot fetch");
    assert!(stored(&host).is_empty());

    server.behave(Manner::Well);
    init().ok();
    let base = &host.cli("plan --manifest vm.yaml").json()["desired"]["storage"][0]["base"];
    assert_eq!(base["sha256"], server.sha256);
    assert_eq!(
        stored(&host),
        [host.path("state/images").join(&server.sha256)]
    );
    assert_has!(init().fails(), "File exists");
    assert_eq!(server.take_requests(), [0, 0]);
}
