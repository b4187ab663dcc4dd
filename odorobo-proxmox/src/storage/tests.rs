//! Looks volumes up in a `storage.cfg` that has every type of storage.

use std::path::Path;

use odorobo_model::manifest::DiskFormat::{Qcow2, Raw};

use super::{Storages, Volume};

const STORAGE_CFG: &str = "\
# A comment, and a storage with CRLF line ends.\r
dir: big\r
\tpath /srv/big disks\r
\tcontent-dirs snippets=/ci,images=vm\r

nfs: nas
\texport /x
cifs: smb
\tpath /mnt/smb
lvm: san
\tvgname vg0
\tsnapshot-as-volume-chain 1
lvmthin: thin
\tthinpool data
\tvgname pve
zfspool: zfs
\tpool tank/vms
\tsparse
btrfs: btr
\tpath /b
rbd: ceph
rbd: tenant
\tpool vms
\tnamespace t
\tkrbd 1
iscsi: lun
iscsidirect: direct
\tportal 192.0.2.9
\ttarget iqn.2026-01.example:t
zfs: far
lvm: bare
";

fn storages() -> Storages {
    Storages::parse("storage.cfg".into(), Some(STORAGE_CFG)).unwrap()
}

fn find(volume_id: &str) -> Volume {
    storages().find_disk(volume_id, None).unwrap()
}

#[test]
fn raw_volumes_are_found_on_every_type_of_storage() {
    for (volume_id, uri) in [
        ("local:7/a.raw", "file:///var/lib/vz/images/7/a.raw"),
        ("smb:7/a.raw", "file:///mnt/smb/images/7/a.raw"),
        ("thin:vm-7-a", "file:///dev/pve/vm-7-a"),
        ("zfs:base-1-a/vm-7-a", "file:///dev/zvol/tank/vms/vm-7-a"),
        ("btr:7/vm-7-a.raw", "file:///b/images/7/vm-7-a/disk.raw"),
        ("ceph:vm-7-a", "rbd://rbd/vm-7-a"),
        ("tenant:base-1-a/vm-7-a", "rbd://vms/t/vm-7-a"),
        ("lun:0.0.1.scsi-36.a", "file:///dev/disk/by-id/scsi-36.a"),
        (
            "direct:lun2",
            "iscsi://192.0.2.9:3260/iqn.2026-01.example:t/2",
        ),
        ("/dev/disk/by-id/ata-X:1", "file:///dev/disk/by-id/ata-X:1"),
    ] {
        let volume = find(volume_id);
        assert_eq!(volume.uri.to_string(), uri);
        assert_eq!(volume.format, Raw, "{volume_id}");
        assert_eq!(volume.base, None, "{volume_id}");
        assert!(!volume.has_snapshot_chain, "{volume_id}");
    }
}

#[test]
fn a_qcow2_volume_is_known_by_its_name() {
    for (volume_id, uri) in [
        ("big:7/a.qcow2", "file:///srv/big%20disks/vm/7/a.qcow2"),
        ("nas:7/a.qcow2", "file:///mnt/pve/nas/images/7/a.qcow2"),
        ("san:vm-7-a.qcow2", "file:///dev/vg0/vm-7-a.qcow2"),
    ] {
        let volume = find(volume_id);
        assert_eq!(volume.uri.to_string(), uri);
        assert_eq!(volume.format, Qcow2, "{volume_id}");
        assert_eq!(volume.base, None, "{volume_id}");
    }
}

#[test]
fn a_snapshot_chain_needs_both_qcow2_and_the_storages_option() {
    assert!(find("san:vm-7-a.qcow2").has_snapshot_chain);
    assert!(!find("san:vm-7-a").has_snapshot_chain);
    assert!(!find("nas:7/a.qcow2").has_snapshot_chain);
}

#[test]
fn a_linked_clone_has_its_templates_image_as_its_base() {
    let clone = find("nas:1/base-1-disk-0.raw/7/a.qcow2");
    assert_eq!(
        clone.uri.to_string(),
        "file:///mnt/pve/nas/images/7/a.qcow2"
    );
    assert_eq!(
        clone.base.unwrap(),
        Path::new("/mnt/pve/nas/images/1/base-1-disk-0.raw")
    );
}

#[test]
fn no_location_is_guessed() {
    for (volume_id, declared_format, expected) in [
        ("local-lvm:vm-7-a", None, "storage.cfg does not have it"),
        ("bare:vm-7-a", None, "no `vgname`"),
        ("far:vm-7-a", None, "type zfs"),
        ("nas:7/a.vmdk", None, "format vmdk"),
        ("nas:7/a.raw", Some("qcow2"), "other than its volume's"),
        ("nas:../a.raw", None, "does not name a volume"),
        ("thin:a/b", None, "does not name a volume"),
    ] {
        let found = storages().find_disk(volume_id, declared_format);
        let cause = found.unwrap_err().cause;
        assert!(cause.contains(expected), "{volume_id}: {cause}");
    }
}

#[test]
fn a_snippet_is_in_its_storages_folder_or_in_the_given_one() {
    let on_storage = storages().find_snippet("big:snippets/u.yaml", None);
    assert_eq!(on_storage.unwrap(), Path::new("/srv/big disks/ci/u.yaml"));

    let in_folder = storages().find_snippet("big:snippets/u.yaml", Some(Path::new("/s")));
    assert_eq!(in_folder.unwrap(), Path::new("/s/u.yaml"));
}

#[test]
fn a_snippet_cannot_lie_outside_its_folder() {
    let found = storages().find_snippet("big:snippets/../../etc/shadow", Some(Path::new("/s")));
    assert_eq!(found.unwrap_err().cause, "is not STORAGE:snippets/FILE");
}

#[test]
fn an_option_before_any_header_is_refused_with_its_line() {
    let parsed = Storages::parse("storage.cfg".into(), Some("\n\tpath /a\n"));
    assert_eq!(parsed.err(), Some(2));
}
