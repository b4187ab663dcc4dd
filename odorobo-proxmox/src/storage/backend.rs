//! How each type of storage turns the name of a volume into a path or a URI.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use odorobo_model::values::StorageUri;

use super::volume::VolumeError;

/// One storage of `storage.cfg`.
pub struct Storage {
    /// The name by which volumes refer to it, such as `local-lvm`.
    pub id: String,
    /// Its type, such as `lvmthin`.
    kind: String,
    options: HashMap<String, String>,
}

/// Where a volume lies.
pub struct Location<'a> {
    /// Its path or URI.
    pub uri: StorageUri,
    /// The format that the volume's name implies, which may be one that the VMM cannot use.
    pub format: &'a str,
    /// The template's image, if the volume is a linked clone in a file.
    pub base: Option<PathBuf>,
}

impl<'a> Location<'a> {
    fn at_path(path: impl Into<PathBuf>, format: &'a str) -> Self {
        Self {
            uri: StorageUri::File(path.into()),
            format,
            base: None,
        }
    }

    fn on_network(uri: &str) -> Result<Self, VolumeError> {
        Ok(Self {
            uri: uri.parse().map_err(|_| VolumeError::malformed_name())?,
            format: "raw",
            base: None,
        })
    }
}

impl Storage {
    /// A storage that has no options yet.
    pub fn new(kind: &str, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            kind: kind.to_owned(),
            options: HashMap::new(),
        }
    }

    /// Sets an option, replacing any earlier value.
    pub fn set_option(&mut self, name: &str, value: &str) {
        self.options.insert(name.to_owned(), value.to_owned());
    }

    /// Whether this storage keeps the snapshots of a qcow2 volume as backing files.
    pub fn chains_snapshots(&self) -> bool {
        self.option("snapshot-as-volume-chain")
            .is_some_and(|value| value != "0")
    }

    /// The folder that holds this storage's cloud-init snippets.
    pub fn snippets_folder(&self) -> Result<PathBuf, VolumeError> {
        self.content_folder("snippets", "snippets")
    }

    /// Finds a volume, whose name is given as the parts between its slashes.
    pub fn locate<'a>(&self, name_parts: &[&'a str]) -> Result<Location<'a>, VolumeError> {
        let kind = self.kind.as_str();
        if let ["iso", file_name] = name_parts
            && matches!(kind, "dir" | "nfs" | "cifs" | "cephfs" | "btrfs")
        {
            let folder = self.content_folder("iso", "template/iso")?;
            return Ok(Location::at_path(folder.join(file_name), "raw"));
        }
        match kind {
            "dir" | "nfs" | "cifs" => self.locate_in_folder(name_parts),
            "btrfs" => self.locate_on_btrfs(name_parts),
            "lvm" | "lvmthin" => {
                let name = only_part(name_parts)?;
                let group = self.required_option("vgname")?;
                let format = if name.ends_with(".qcow2") {
                    "qcow2"
                } else {
                    "raw"
                };
                Ok(Location::at_path(format!("/dev/{group}/{name}"), format))
            }
            "zfspool" => {
                let name = without_template(name_parts)?;
                let pool = self.required_option("pool")?;
                Ok(Location::at_path(format!("/dev/zvol/{pool}/{name}"), "raw"))
            }
            "rbd" => {
                let name = without_template(name_parts)?;
                let pool = self.option("pool").unwrap_or("rbd");
                let uri = match self.option("namespace") {
                    Some(namespace) => format!("rbd://{pool}/{namespace}/{name}"),
                    None => format!("rbd://{pool}/{name}"),
                };
                Location::on_network(&uri)
            }
            "iscsi" => {
                let fields: Vec<&str> = only_part(name_parts)?.splitn(4, '.').collect();
                let [_channel, _target, _lun, device_id] = fields[..] else {
                    return Err(VolumeError::malformed_name());
                };
                let path = format!("/dev/disk/by-id/{device_id}");
                Ok(Location::at_path(path, "raw"))
            }
            "iscsidirect" => {
                let lun = only_part(name_parts)?;
                let portal = self.required_option("portal")?;
                let target = self.required_option("target")?;
                Location::on_network(&format!("iscsi://{portal}/{target}/{lun}"))
            }
            _ => Err(VolumeError::unsupported(format!(
                "is on a storage of the type {kind}, where only Proxmox can find it"
            ))),
        }
    }

    /// Finds `VMID/FILE`. A linked clone has its template's `VMID/FILE` in front of its own.
    fn locate_in_folder<'a>(&self, name_parts: &[&'a str]) -> Result<Location<'a>, VolumeError> {
        match *name_parts {
            [vmid, file_name] => self.locate_image_file(vmid, file_name),
            [template_vmid, template_file, vmid, file_name] => {
                let mut location = self.locate_image_file(vmid, file_name)?;
                let template_folder = self.images_folder(template_vmid)?;
                location.base = Some(template_folder.join(template_file));
                Ok(location)
            }
            _ => Err(VolumeError::malformed_name()),
        }
    }

    /// On btrfs a raw volume is a subvolume that holds `disk.raw`. Other volumes are plain files.
    fn locate_on_btrfs<'a>(&self, name_parts: &[&'a str]) -> Result<Location<'a>, VolumeError> {
        match *name_parts {
            [vmid, name] | [_, _, vmid, name] if name.ends_with(".raw") => {
                let subvolume = name.trim_end_matches(".raw");
                let path = self.images_folder(vmid)?.join(subvolume).join("disk.raw");
                Ok(Location::at_path(path, "raw"))
            }
            [vmid, file_name] => self.locate_image_file(vmid, file_name),
            _ => Err(VolumeError::malformed_name()),
        }
    }

    fn locate_image_file<'a>(
        &self,
        vmid: &str,
        file_name: &'a str,
    ) -> Result<Location<'a>, VolumeError> {
        let path = self.images_folder(vmid)?.join(file_name);
        let Some((_, extension)) = file_name.rsplit_once('.') else {
            return Err(VolumeError::malformed_name());
        };
        Ok(Location::at_path(path, extension))
    }

    /// The folder that holds the disk images of one guest.
    fn images_folder(&self, vmid: &str) -> Result<PathBuf, VolumeError> {
        Ok(self.content_folder("images", "images")?.join(vmid))
    }

    /// The folder for one kind of content, which the option `content-dirs` may have renamed.
    fn content_folder(&self, content: &str, usual_name: &str) -> Result<PathBuf, VolumeError> {
        let root = self.root_folder()?;
        let renames = self.option("content-dirs").unwrap_or_default();
        for rename in renames.split(',') {
            if let Some((renamed_content, name)) = rename.trim().split_once('=')
                && renamed_content == content
            {
                return Ok(root.join(name.trim_start_matches('/')));
            }
        }
        Ok(root.join(usual_name))
    }

    fn root_folder(&self) -> Result<PathBuf, VolumeError> {
        let is_network_mount = matches!(self.kind.as_str(), "nfs" | "cifs" | "cephfs");
        if is_network_mount && self.option("path").is_none() {
            return Ok(Path::new("/mnt/pve").join(&self.id));
        }
        Ok(Path::new("/").join(self.required_option("path")?))
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    fn required_option(&self, name: &str) -> Result<&str, VolumeError> {
        self.option(name).ok_or_else(|| {
            let cause = format!("is on the storage `{}`, which has no `{name}`", self.id);
            VolumeError::not_in_storage_cfg(cause)
        })
    }
}

/// The name of a volume on a storage whose names have no slash.
fn only_part<'a>(name_parts: &[&'a str]) -> Result<&'a str, VolumeError> {
    match *name_parts {
        [name] => Ok(name),
        _ => Err(VolumeError::malformed_name()),
    }
}

/// The volume's own name, on a storage that calls a linked clone `TEMPLATE/NAME`.
fn without_template<'a>(name_parts: &[&'a str]) -> Result<&'a str, VolumeError> {
    match *name_parts {
        [name] | [_, name] => Ok(name),
        _ => Err(VolumeError::malformed_name()),
    }
}
