//! Finds the device behind a disk's URI. Mapping and logging in are the operator's to do.

use std::fs;
use std::path::{Path, PathBuf};

use odorobo_model::values::StorageUri;

/// The disk's path under `root`. For a volume that is not mapped, the path that udev will give it.
pub fn path(uri: &StorageUri, root: &Path) -> PathBuf {
    match uri {
        StorageUri::File(path) => path.clone(),
        StorageUri::Iscsi {
            portal,
            target,
            lun,
        } => root.join(format!(
            "dev/disk/by-path/ip-{}-iscsi-{target}-lun-{lun}",
            portal.replace(['[', ']'], "")
        )),
        StorageUri::Rbd {
            pool,
            namespace,
            image,
        } => {
            let namespace = namespace.as_deref().unwrap_or_default();
            // udev's name is the same on every host, which a migration needs.
            let stable = root.join("dev/rbd").join(pool).join(namespace).join(image);
            if stable.exists() {
                stable
            } else {
                mapped_rbd(root, [pool, namespace, image]).unwrap_or(stable)
            }
        }
    }
}

fn mapped_rbd(root: &Path, [pool, namespace, image]: [&str; 3]) -> Option<PathBuf> {
    let device = fs::read_dir(root.join("sys/bus/rbd/devices"))
        .ok()?
        .flatten()
        .find(|device| {
            let attribute = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
            let wanted = [
                ("pool", pool),
                ("pool_ns", namespace),
                ("name", image),
                ("current_snap", "-"),
            ];
            wanted
                .into_iter()
                .all(|(name, value)| attribute(name).trim_end() == value)
        })?;
    Some(root.join(format!("dev/rbd{}", device.file_name().display())))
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
        assert_eq!(
            uri.how_to_provide(),
            "log in: iscsiadm -m node -T iqn.2026-01.example:t -p san:3260 --login"
        );
    }
}
