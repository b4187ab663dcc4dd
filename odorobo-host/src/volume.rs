//! Finds the device behind a disk's URI. The operator must have mapped the RBD image or logged in
//! to the iSCSI target.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use odorobo_model::values::StorageUri;

use crate::files;

/// The disk's path, where `root` is `/` except in tests. A volume that is not mapped gets the path
/// that udev will give it.
pub(crate) fn path(uri: &StorageUri, root: &Path) -> PathBuf {
    match uri {
        StorageUri::File(path) => path.clone(),
        StorageUri::Iscsi {
            portal,
            target,
            lun,
        } => {
            // udev writes an IPv6 address without its brackets.
            let portal = portal.replace(['[', ']'], "");
            root.join(format!(
                "dev/disk/by-path/ip-{portal}-iscsi-{target}-lun-{lun}"
            ))
        }
        StorageUri::Rbd {
            pool,
            namespace,
            image,
        } => {
            let namespace = namespace.as_deref().unwrap_or_default();
            // udev's name comes first, because it is the same on every host, as a migration needs.
            let by_udev = root.join("dev/rbd").join(pool).join(namespace).join(image);
            if by_udev.exists() {
                return by_udev;
            }
            rbd_in_sysfs(root, pool, namespace, image).unwrap_or(by_udev)
        }
    }
}

/// Whether the path leads to a block device.
pub fn is_block_device(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.file_type().is_block_device())
}

/// The advice to give when the disk's path does not exist.
pub(crate) fn how_to_provide(uri: &StorageUri, root: &Path) -> String {
    match other_portal(uri, root) {
        Some(portal) => format!(
            "this host has that LUN through the portal {portal}; if that is the same server, \
             write it so in `uri`"
        ),
        None => uri.how_to_provide(),
    }
}

/// A portal through which the host has logged in to this LUN. After a discovery the portal is an
/// address, even where the user gave a name. It is only suggested and never used in place of the
/// URI's, because two servers may have a target of the same name.
fn other_portal(uri: &StorageUri, root: &Path) -> Option<String> {
    let StorageUri::Iscsi { target, lun, .. } = uri else {
        return None;
    };
    let ending = format!("-iscsi-{target}-lun-{lun}");
    let links = files::names_in(&root.join("dev/disk/by-path")).ok()?;
    let portal = links
        .iter()
        .filter_map(|link| link.strip_prefix("ip-")?.strip_suffix(&ending))
        .min()?;
    let (address, port) = portal.rsplit_once(':')?;
    if address.contains(':') {
        return Some(format!("[{address}]:{port}"));
    }
    Some(portal.to_owned())
}

/// The device to which the kernel has mapped the image itself, and not a snapshot of it.
fn rbd_in_sysfs(root: &Path, pool: &str, namespace: &str, image: &str) -> Option<PathBuf> {
    let devices = fs::read_dir(root.join("sys/bus/rbd/devices")).ok()?;
    for device in devices.flatten() {
        let has = |attribute: &str, value: &str| {
            let text = fs::read_to_string(device.path().join(attribute)).unwrap_or_default();
            text.trim_end() == value
        };
        if has("pool", pool)
            && has("pool_ns", namespace)
            && has("name", image)
            && has("current_snap", "-")
        {
            return Some(root.join(format!("dev/rbd{}", device.file_name().display())));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rbd_prefers_udevs_name_and_never_takes_a_snapshot() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let uri = "rbd://vms/web".parse().unwrap();
        assert_eq!(path(&uri, root), root.join("dev/rbd/vms/web"));
        assert_eq!(uri.how_to_provide(), "map it: rbd device map vms/web");

        for (number, namespace, snapshot) in
            [("0", "", "monday"), ("1", "other", "-"), ("2", "", "-")]
        {
            let device = root.join("sys/bus/rbd/devices").join(number);
            fs::create_dir_all(&device).unwrap();
            for (name, value) in [
                ("pool", "vms"),
                ("pool_ns", namespace),
                ("name", "web"),
                ("current_snap", snapshot),
            ] {
                fs::write(device.join(name), format!("{value}\n")).unwrap();
            }
        }
        assert_eq!(path(&uri, root), root.join("dev/rbd2"));

        fs::create_dir_all(root.join("dev/rbd/vms")).unwrap();
        fs::write(root.join("dev/rbd/vms/web"), "").unwrap();
        assert_eq!(path(&uri, root), root.join("dev/rbd/vms/web"));
    }

    #[test]
    fn iscsi_is_found_by_path() {
        let uri = "iscsi://san/iqn.2026-01.example:t/3".parse().unwrap();
        assert_eq!(
            path(&uri, Path::new("/")),
            Path::new("/dev/disk/by-path/ip-san:3260-iscsi-iqn.2026-01.example:t-lun-3")
        );

        let root = tempfile::tempdir().unwrap();
        let links = root.path().join("dev/disk/by-path");
        fs::create_dir_all(&links).unwrap();
        fs::write(
            links.join("ip-::1:3260-iscsi-iqn.2026-01.example:t-lun-33"),
            "",
        )
        .unwrap();
        let login = "log in: iscsiadm -m node -T iqn.2026-01.example:t -p san:3260 --login;";
        assert!(how_to_provide(&uri, root.path()).starts_with(login));

        fs::write(
            links.join("ip-::1:3260-iscsi-iqn.2026-01.example:t-lun-3"),
            "",
        )
        .unwrap();
        assert!(how_to_provide(&uri, root.path()).contains("through the portal [::1]:3260;"));
    }
}
