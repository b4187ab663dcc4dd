//! `storage.cfg`, and where on the node a volume such as `local-lvm:vm-100-disk-0` lies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use odorobo_model::manifest::DiskFormat;
use odorobo_model::values::StorageUri;

/// Why a volume has no location, and what to do about it.
#[derive(Debug)]
pub struct Unresolved {
    pub cause: String,
    pub remedy: &'static str,
}

const CORRECT_CFG: &str = "give the node's own storage.cfg to --storage-cfg";
const MOVE_IT: &str = "move the disk in Proxmox to a raw or qcow2 volume on another storage";

#[derive(Debug)]
pub struct Volume {
    pub uri: StorageUri,
    pub format: DiskFormat,
    /// The template's image, behind a linked clone in a file.
    pub base: Option<PathBuf>,
    /// Whether its snapshots, if it has any, are backing files.
    pub chained: bool,
}

struct Storage {
    id: String,
    kind: String,
    options: HashMap<String, String>,
}

pub struct Storages {
    /// What messages call the file.
    name: String,
    exists: bool,
    all: HashMap<String, Storage>,
}

impl Storages {
    /// The error is a line that is neither a header nor an option below one.
    pub fn parse(name: String, text: Option<&str>) -> Result<Self, usize> {
        let storage = |kind: &str, id: &str| Storage {
            id: id.into(),
            kind: kind.into(),
            options: HashMap::new(),
        };
        // Every node has this one, whether or not the file says so.
        let mut all = vec![storage("dir", "local")];
        all[0].options.insert("path".into(), "/var/lib/vz".into());
        for (text, line) in text.unwrap_or_default().lines().zip(1_usize..) {
            let trimmed = text.trim();
            if trimmed.is_empty() || trimmed.starts_with('#') {
                continue;
            }
            let (word, rest) = trimmed
                .split_once(char::is_whitespace)
                .unwrap_or((trimmed, "1"));
            match (
                trimmed.split_once(':').filter(|_| word.contains(':')),
                &mut all[1..],
            ) {
                (Some((kind, id)), _) if !id.trim().is_empty() => {
                    all.push(storage(kind, id.trim()))
                }
                (None, [.., last]) => drop(last.options.insert(word.into(), rest.trim().into())),
                _ => return Err(line),
            }
        }
        Ok(Self {
            name,
            exists: text.is_some(),
            all: all.into_iter().map(|one| (one.id.clone(), one)).collect(),
        })
    }

    fn find<'a>(&self, volume: &'a str) -> Result<(&Storage, Vec<&'a str>), Unresolved> {
        let (id, name) = volume.split_once(':').ok_or_else(malformed)?;
        let parts: Vec<_> = name.split('/').collect();
        if parts
            .iter()
            .any(|part| ["", ".", ".."].contains(part) || part.contains(char::is_control))
        {
            return Err(malformed());
        }
        let storage = self.all.get(id).ok_or_else(|| {
            let lack = if self.exists {
                "does not have it"
            } else {
                "does not exist"
            };
            Unresolved {
                cause: format!("is on the storage `{id}`, and {} {lack}", self.name),
                remedy: CORRECT_CFG,
            }
        })?;
        Ok((storage, parts))
    }

    /// `declared` is the drive's `format=`.
    pub fn disk(&self, volume: &str, declared: Option<&str>) -> Result<Volume, Unresolved> {
        let volume_at = |uri, format| Volume {
            uri,
            format,
            base: None,
            chained: false,
        };
        if volume.starts_with('/') {
            return Ok(volume_at(
                StorageUri::File(volume.into()),
                format(declared.unwrap_or("raw"))?,
            ));
        }
        let (storage, parts) = self.find(volume)?;
        let mut base = None;
        let (uri, named) = storage.locate(&parts, &mut base)?;
        if declared.is_some_and(|declared| declared != named) {
            let cause = format!("has a `format` other than its volume's, which is {named}");
            return Err(Unresolved {
                cause,
                remedy: "correct it",
            });
        }
        let chained = named == "qcow2"
            && storage
                .options
                .get("snapshot-as-volume-chain")
                .is_some_and(|on| on != "0");
        Ok(Volume {
            base,
            chained,
            ..volume_at(uri, format(named)?)
        })
    }

    /// With `folder`, the snippet is there whatever its storage.
    pub fn snippet(&self, volume: &str, folder: Option<&Path>) -> Result<PathBuf, Unresolved> {
        let name = volume
            .split_once(":snippets/")
            .map(|(_, name)| name)
            .filter(|name| !name.contains('/'));
        let name = name.ok_or(Unresolved {
            cause: "is not STORAGE:snippets/FILE".into(),
            remedy: "correct it",
        })?;
        match folder {
            Some(folder) => Ok(folder.join(name)),
            None => Ok(self
                .find(volume)?
                .0
                .folder("snippets", "snippets")?
                .join(name)),
        }
    }
}

fn malformed() -> Unresolved {
    Unresolved {
        cause: "does not name a volume of its storage".into(),
        remedy: "correct it",
    }
}

fn format(name: &str) -> Result<DiskFormat, Unresolved> {
    match name {
        "raw" => Ok(DiskFormat::Raw),
        "qcow2" => Ok(DiskFormat::Qcow2),
        _ => Err(Unresolved {
            cause: format!("is in the format {name}, which the VMM cannot use"),
            remedy: MOVE_IT,
        }),
    }
}

impl Storage {
    fn option(&self, name: &str) -> Result<&str, Unresolved> {
        self.options
            .get(name)
            .map(String::as_str)
            .ok_or_else(|| Unresolved {
                cause: format!("is on the storage `{}`, which has no `{name}`", self.id),
                remedy: CORRECT_CFG,
            })
    }

    /// The folder for one kind of content.
    fn folder(&self, content: &str, usual: &str) -> Result<PathBuf, Unresolved> {
        let root = match self.option("path") {
            Err(_) if ["nfs", "cifs", "cephfs"].contains(&&*self.kind) => {
                Path::new("/mnt/pve").join(&self.id)
            }
            path => Path::new("/").join(path?),
        };
        let mut renamed = self.option("content-dirs").unwrap_or_default().split(',');
        let renamed = renamed.find_map(|pair| pair.trim().strip_prefix(content)?.strip_prefix('='));
        Ok(root.join(renamed.unwrap_or(usual).trim_start_matches('/')))
    }

    /// The volume's place, and the format that its name says.
    fn locate<'a>(
        &self,
        parts: &[&'a str],
        base: &mut Option<PathBuf>,
    ) -> Result<(StorageUri, &'a str), Unresolved> {
        let extension = |name: &'a str| {
            name.rsplit_once('.')
                .map(|(_, extension)| extension)
                .ok_or_else(malformed)
        };
        let device = |path: String| StorageUri::File(path.into());
        let parsed = |uri: String| uri.parse().map_err(|_| malformed());
        let images = || self.folder("images", "images");
        Ok(match (&*self.kind, parts) {
            ("dir" | "nfs" | "cifs" | "cephfs" | "btrfs", ["iso", name]) => (
                StorageUri::File(self.folder("iso", "template/iso")?.join(name)),
                "raw",
            ),
            ("btrfs", [owner, name] | [_, _, owner, name]) if name.ends_with(".raw") => (
                StorageUri::File(
                    images()?
                        .join(owner)
                        .join(name.trim_end_matches(".raw"))
                        .join("disk.raw"),
                ),
                "raw",
            ),
            ("dir" | "nfs" | "cifs" | "btrfs", [owner, name]) => (
                StorageUri::File(images()?.join(owner).join(name)),
                extension(name)?,
            ),
            ("dir" | "nfs" | "cifs", [template, image, owner, name]) => {
                *base = Some(images()?.join(template).join(image));
                (
                    StorageUri::File(images()?.join(owner).join(name)),
                    extension(name)?,
                )
            }
            ("lvm" | "lvmthin", [name]) => {
                let format = if name.ends_with(".qcow2") {
                    "qcow2"
                } else {
                    "raw"
                };
                (
                    device(format!("/dev/{}/{name}", self.option("vgname")?)),
                    format,
                )
            }
            ("zfspool", [name] | [_, name]) => (
                device(format!("/dev/zvol/{}/{name}", self.option("pool")?)),
                "raw",
            ),
            ("rbd", [name] | [_, name]) => {
                let pool = self.option("pool").unwrap_or("rbd");
                let namespace = self
                    .option("namespace")
                    .map(|name| format!("{name}/"))
                    .unwrap_or_default();
                (parsed(format!("rbd://{pool}/{namespace}{name}"))?, "raw")
            }
            ("iscsi", [name]) => (
                device(format!(
                    "/dev/disk/by-id/{}",
                    name.splitn(4, '.').nth(3).ok_or_else(malformed)?
                )),
                "raw",
            ),
            ("iscsidirect", [lun]) => (
                parsed(format!(
                    "iscsi://{}/{}/{lun}",
                    self.option("portal")?,
                    self.option("target")?
                ))?,
                "raw",
            ),
            (
                "dir" | "nfs" | "cifs" | "btrfs" | "lvm" | "lvmthin" | "zfspool" | "rbd" | "iscsi"
                | "iscsidirect",
                _,
            ) => {
                return Err(malformed());
            }
            (kind, _) => {
                let cause =
                    format!("is on a storage of the type {kind}, where only Proxmox can find it");
                return Err(Unresolved {
                    cause,
                    remedy: MOVE_IT,
                });
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CFG: &str = "# nodes\r\ndir: big\r\n\tpath /srv/big disks\r\n\tcontent-dirs snippets=/ci,images=vm\r\n\n\
        nfs: nas\n\texport /x\ncifs: smb\n\tpath /mnt/smb\nlvm: san\n\tvgname vg0\n\tsnapshot-as-volume-chain 1\n\
        lvmthin: thin\n\tthinpool data\n\tvgname pve\nzfspool: z\n\tpool tank/vms\n\tsparse\nbtrfs: b\n\tpath /b\n\
        rbd: ceph\nrbd: tenant\n\tpool vms\n\tnamespace t\n\tkrbd 1\niscsi: i\n\
        iscsidirect: d\n\tportal 192.0.2.9\n\ttarget iqn.2026-01.example:t\nzfs: far\nlvm: bare\n";

    fn storages() -> Storages {
        Storages::parse("storage.cfg".into(), Some(CFG)).unwrap()
    }

    #[test]
    fn every_type_of_storage_resolves() {
        for (volume, uri, format) in [
            (
                "local:7/vm-7-disk-0.raw",
                "file:///var/lib/vz/images/7/vm-7-disk-0.raw",
                "raw",
            ),
            (
                "big:7/a.qcow2",
                "file:///srv/big%20disks/vm/7/a.qcow2",
                "qcow2",
            ),
            (
                "nas:7/a.qcow2",
                "file:///mnt/pve/nas/images/7/a.qcow2",
                "qcow2",
            ),
            ("smb:7/a.raw", "file:///mnt/smb/images/7/a.raw", "raw"),
            (
                "san:vm-7-disk-0.qcow2",
                "file:///dev/vg0/vm-7-disk-0.qcow2",
                "qcow2",
            ),
            ("thin:vm-7-disk-0", "file:///dev/pve/vm-7-disk-0", "raw"),
            (
                "z:base-1-disk-0/vm-7-disk-0",
                "file:///dev/zvol/tank/vms/vm-7-disk-0",
                "raw",
            ),
            (
                "b:7/vm-7-disk-0.raw",
                "file:///b/images/7/vm-7-disk-0/disk.raw",
                "raw",
            ),
            ("ceph:vm-7-disk-0", "rbd://rbd/vm-7-disk-0", "raw"),
            (
                "tenant:base-1-disk-0/vm-7-disk-0",
                "rbd://vms/t/vm-7-disk-0",
                "raw",
            ),
            (
                "i:0.0.1.scsi-36.a",
                "file:///dev/disk/by-id/scsi-36.a",
                "raw",
            ),
            (
                "d:lun2",
                "iscsi://192.0.2.9:3260/iqn.2026-01.example:t/2",
                "raw",
            ),
            (
                "/dev/disk/by-id/ata-X:1",
                "file:///dev/disk/by-id/ata-X:1",
                "raw",
            ),
        ] {
            let found = storages().disk(volume, None).unwrap();
            assert_eq!(
                (&*found.uri.to_string(), found.format.name(), found.base),
                (uri, format, None)
            );
            assert_eq!(found.chained, volume.starts_with("san:"));
        }
        let clone = storages()
            .disk("nas:1/base-1-disk-0.raw/7/a.qcow2", None)
            .unwrap();
        assert_eq!(
            clone.base.unwrap(),
            Path::new("/mnt/pve/nas/images/1/base-1-disk-0.raw")
        );
        assert_eq!(
            storages().snippet("big:snippets/u.yaml", None).unwrap(),
            Path::new("/srv/big disks/ci/u.yaml")
        );
    }

    #[test]
    fn no_location_is_guessed() {
        for (volume, declared, cause) in [
            (
                "local-lvm:vm-7-disk-0",
                None,
                "storage.cfg does not have it",
            ),
            ("bare:vm-7-disk-0", None, "no `vgname`"),
            ("far:vm-7-disk-0", None, "type zfs"),
            ("nas:7/a.vmdk", None, "format vmdk"),
            ("nas:7/a.raw", Some("qcow2"), "other than its volume's"),
            ("nas:../a.raw", None, "does not name a volume"),
            ("thin:a/b", None, "does not name a volume"),
        ] {
            assert!(
                storages()
                    .disk(volume, declared)
                    .unwrap_err()
                    .cause
                    .contains(cause),
                "{volume}"
            );
        }
        assert!(
            storages()
                .snippet("big:snippets/../../etc/shadow", Some(Path::new("/s")))
                .is_err()
        );
        assert_eq!(
            Storages::parse(String::new(), Some("\n\tpath /a\n")).err(),
            Some(2)
        );
    }
}
