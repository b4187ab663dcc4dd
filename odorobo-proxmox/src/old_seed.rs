//! Reads the image on a guest's cloud-init drive, which Proxmox made at the guest's last start.
//!
//! It holds the instance-id, and also what the config may lack: the password, the snippets and the
//! node's DNS settings.

use std::collections::BTreeMap;

use hadris_fs::sync::FileSystem;
use hadris_fs::{MountOptions, Name, OpenMode};
use hadris_iso::sync::IsoFs;
use hadris_storage::{BlockSize, MemDevice};
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest::SeedFile;
use odorobo_model::yaml::{self, Dialect, Node};

use crate::dns::Dns;

const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
const ISO_SECTOR_BYTES: u16 = 2048;
const READ_BUFFER_BYTES: usize = 8192;
/// A damaged image may claim any size for a file. Proxmox allows a snippet only 1 MiB.
const MAX_FILE_BYTES: usize = 4 << 20;

/// The layout of a seed that Proxmox makes, which the key `citype` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeedFormat {
    /// `nocloud`, which is also the layout of every imported guest's new seed.
    NoCloud,
    /// `configdrive2`, which is OpenStack's layout.
    ConfigDrive,
    /// `opennebula`, which has one shell script with all settings.
    OpenNebula,
}

impl SeedFormat {
    const ALL: [Self; 3] = [Self::NoCloud, Self::ConfigDrive, Self::OpenNebula];

    /// The files of a seed in this format, each with its path in the image.
    fn paths(self) -> Vec<(SeedFile, &'static str)> {
        match self {
            Self::NoCloud => SeedFile::ALL.map(|file| (file, file.name())).to_vec(),
            Self::ConfigDrive => vec![
                (SeedFile::UserData, "openstack/latest/user_data"),
                (SeedFile::MetaData, "openstack/latest/meta_data.json"),
                (SeedFile::VendorData, "openstack/latest/vendor_data.json"),
                (SeedFile::NetworkConfig, "openstack/content/0000"),
            ],
            Self::OpenNebula => vec![(SeedFile::MetaData, "context.sh")],
        }
    }
}

/// The files on a guest's cloud-init drive.
pub struct OldSeed {
    format: SeedFormat,
    files: BTreeMap<SeedFile, Vec<u8>>,
}

impl OldSeed {
    /// Reads a raw ISO 9660 image, in any of the three layouts that Proxmox writes.
    pub fn read(image: Vec<u8>) -> Result<Self> {
        if image.starts_with(QCOW2_MAGIC) {
            let fix =
                "make a raw copy with `qemu-img convert -O raw IMAGE seed.iso`, and name that";
            return Err(Error::invalid("this is a qcow2 image").fix(fix));
        }
        let Some(mut iso) = mount(image) else {
            return Err(not_a_seed("this is not an ISO 9660 image"));
        };
        for format in SeedFormat::ALL {
            let mut files = BTreeMap::new();
            for (file, path) in format.paths() {
                if let Some(bytes) = read_file(&mut iso, path)? {
                    files.insert(file, bytes);
                }
            }
            if files.contains_key(&SeedFile::MetaData) {
                return Ok(Self { format, files });
            }
        }
        Err(not_a_seed("this image has no cloud-init meta-data"))
    }

    /// The layout in which the files were found.
    pub(crate) fn format(&self) -> SeedFormat {
        self.format
    }

    /// The contents of one file, if the seed has it.
    pub(crate) fn file(&self, file: SeedFile) -> Option<&[u8]> {
        self.files.get(&file).map(Vec::as_slice)
    }

    /// The guest's password, in the form in which Proxmox stores it.
    pub(crate) fn password(&self) -> Option<&str> {
        self.text(SeedFile::UserData)?
            .lines()
            .find_map(|line| line.strip_prefix("password: "))
    }

    /// The DNS settings that the guest was given. Where its config has none, they are the node's.
    pub(crate) fn dns(&self) -> Option<Dns> {
        let text = self.text(SeedFile::NetworkConfig);
        if self.format == SeedFormat::ConfigDrive {
            Some(dns_in_interfaces_file(text.unwrap_or_default()))
        } else {
            dns_in_network_config(text?)
        }
    }

    fn text(&self, file: SeedFile) -> Option<&str> {
        str::from_utf8(self.file(file)?).ok()
    }
}

fn not_a_seed(cause: &str) -> Error {
    Error::invalid(cause)
        .fix("name the volume vm-VMID-cloudinit of a guest that has been started, or a copy of it")
}

fn mount(mut image: Vec<u8>) -> Option<impl FileSystem> {
    let padded_length = image.len().next_multiple_of(ISO_SECTOR_BYTES.into());
    image.resize(padded_length, 0);
    let block_size = BlockSize::new(ISO_SECTOR_BYTES.into())?;
    IsoFs::mount(MemDevice::new(image, block_size), MountOptions::new()).ok()
}

/// Returns `None` for a file that is absent, and fails for one that cannot be read to its end.
fn read_file(iso: &mut impl FileSystem, path: &str) -> Result<Option<Vec<u8>>> {
    let mut node = iso.root();
    for name in path.split('/') {
        match iso.lookup(node, Name::new(name)) {
            Ok(child) => node = child,
            Err(_) => return Ok(None),
        }
    }

    let damaged = || not_a_seed(&format!("its {path} is damaged"));
    iso.open(node, OpenMode::Read).map_err(|_| damaged())?;
    let mut bytes = Vec::new();
    let mut buffer = [0; READ_BUFFER_BYTES];
    while bytes.len() <= MAX_FILE_BYTES {
        let offset = bytes.len() as u64;
        let count = iso.read(node, offset, &mut buffer).map_err(|_| damaged())?;
        if count == 0 {
            return Ok(Some(bytes));
        }
        bytes.extend(buffer.iter().take(count));
    }
    Err(damaged())
}

/// Reads a config drive's network data, which is in the format of `/etc/network/interfaces`.
fn dns_in_interfaces_file(text: &str) -> Dns {
    Dns {
        // The spelling with a hyphen is the one for Windows guests.
        servers: words_after(text, &["dns_nameservers", "dns-nameservers"]),
        domains: words_after(text, &["dns_search"]),
    }
}

/// The remaining words of the first line that starts with one of the keywords.
fn words_after(text: &str, keywords: &[&str]) -> Vec<String> {
    for line in text.lines() {
        if let Some((keyword, words)) = line.trim().split_once(' ')
            && keywords.contains(&keyword)
        {
            return words.split(' ').map(str::to_owned).collect();
        }
    }
    Vec::new()
}

/// Reads the `nameserver` item of a NoCloud network-config of version 1.
fn dns_in_network_config(text: &str) -> Option<Dns> {
    let root = yaml::parse(text, Dialect::Guest).ok()?.root;
    for item in root.get("config")?.items()? {
        if item.get("type").and_then(Node::text) == Some("nameserver") {
            return Some(Dns {
                servers: text_list(item, "address"),
                domains: text_list(item, "search"),
            });
        }
    }
    None
}

/// The texts in the list under `key`. There are none if it is absent, or is not a list.
fn text_list(mapping: &Node, key: &str) -> Vec<String> {
    let items = mapping.get(key).and_then(Node::items).unwrap_or_default();
    items
        .iter()
        .filter_map(Node::text)
        .map(str::to_owned)
        .collect()
}
