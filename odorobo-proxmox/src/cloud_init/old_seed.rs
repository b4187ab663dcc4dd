//! Reads the image on a guest's cloud-init drive, for the instance-id and for what the config does not hold.

use std::collections::BTreeMap;

use hadris_fs::sync::FileSystem;
use hadris_fs::{MountOptions, Name, OpenMode};
use hadris_iso::sync::IsoFs;
use hadris_storage::{BlockSize, MemDevice};
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::manifest::SeedFile;
use odorobo_model::yaml;
use odorobo_model::yaml::{Dialect, Node};

use super::settings::{Dns, Format};

const SECTOR: u16 = 2048;
/// Proxmox allows a snippet 1 MiB, and a damaged image may claim any size.
const MAX_FILE: usize = 4 << 20;

const CONFIG_DRIVE: [(SeedFile, &str); 4] = [
    (SeedFile::UserData, "openstack/latest/user_data"),
    (SeedFile::MetaData, "openstack/latest/meta_data.json"),
    (SeedFile::VendorData, "openstack/latest/vendor_data.json"),
    (SeedFile::NetworkConfig, "openstack/content/0000"),
];

pub struct OldSeed {
    pub format: Format,
    pub files: BTreeMap<SeedFile, Vec<u8>>,
}

impl OldSeed {
    pub fn read(mut image: Vec<u8>) -> Result<Self> {
        if image.starts_with(b"QFI\xfb") {
            let error = Error::invalid("this is a qcow2 image");
            return Err(error.fix(
                "make a raw copy with `qemu-img convert -O raw IMAGE seed.iso`, and name that",
            ));
        }
        let not_a_seed = |cause: &str| {
            Error::invalid(cause).fix("name the volume vm-VMID-cloudinit of a guest that has been started, or a copy of it")
        };
        image.resize(image.len().next_multiple_of(SECTOR.into()), 0);
        let device = BlockSize::new(SECTOR.into()).map(|size| MemDevice::new(image, size));
        let mounted = device.and_then(|device| IsoFs::mount(device, MountOptions::new()).ok());
        let mut iso = mounted.ok_or_else(|| not_a_seed("this is not an ISO 9660 image"))?;
        let no_cloud = SeedFile::ALL.map(|file| (file, file.name()));
        let open_nebula = [(SeedFile::MetaData, "context.sh")];
        for (format, paths) in [
            (Format::NoCloud, &no_cloud[..]),
            (Format::ConfigDrive, &CONFIG_DRIVE),
            (Format::OpenNebula, &open_nebula),
        ] {
            let mut files = BTreeMap::new();
            for (file, path) in paths {
                let bytes = read_file(&mut iso, path)
                    .map_err(|()| not_a_seed(&format!("its {path} is damaged")))?;
                files.extend(bytes.map(|bytes| (*file, bytes)));
            }
            if files.contains_key(&SeedFile::MetaData) {
                return Ok(Self { format, files });
            }
        }
        Err(not_a_seed("this image has no cloud-init meta-data"))
    }

    fn lines(&self, file: SeedFile) -> std::str::Lines<'_> {
        self.files
            .get(&file)
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .unwrap_or_default()
            .lines()
    }

    /// The password as Proxmox stores it.
    pub fn password(&self) -> Option<&str> {
        self.lines(SeedFile::UserData)
            .find_map(|line| line.strip_prefix("password: "))
    }

    /// The DNS settings that the guest was given, which are the node's where its config has none.
    pub fn dns(&self) -> Option<Dns> {
        if self.format == Format::ConfigDrive {
            let words = |names: &[&str]| {
                let mut lines = self
                    .lines(SeedFile::NetworkConfig)
                    .filter_map(|line| line.trim().split_once(' '));
                let found = lines.find(|(name, _)| names.contains(name));
                found
                    .map(|(_, words)| words.split(' ').map(str::to_owned).collect())
                    .unwrap_or_default()
            };
            let (servers, domains) = (
                words(&["dns_nameservers", "dns-nameservers"]),
                words(&["dns_search"]),
            );
            return Some(Dns { servers, domains });
        }
        let text = str::from_utf8(self.files.get(&SeedFile::NetworkConfig)?).ok()?;
        let root = yaml::parse(text, Dialect::Guest).ok()?.root;
        let is_dns = |item: &&Node| item.get("type").and_then(Node::text) == Some("nameserver");
        let block = root.get("config")?.items()?.iter().find(is_dns)?;
        let words = |name| {
            let items = block.get(name).and_then(Node::items).unwrap_or_default();
            items
                .iter()
                .filter_map(Node::text)
                .map(str::to_owned)
                .collect()
        };
        Some(Dns {
            servers: words("address"),
            domains: words("search"),
        })
    }
}

/// None for a file that is absent, and an error for one that cannot be read whole.
fn read_file(iso: &mut impl FileSystem, path: &str) -> Result<Option<Vec<u8>>, ()> {
    let root = iso.root();
    let Ok(node) = path
        .split('/')
        .try_fold(root, |folder, name| iso.lookup(folder, Name::new(name)))
    else {
        return Ok(None);
    };
    iso.open(node, OpenMode::Read).map_err(drop)?;
    let (mut bytes, mut buffer) = (Vec::new(), [0; 8192]);
    while bytes.len() <= MAX_FILE {
        match iso
            .read(node, bytes.len() as u64, &mut buffer)
            .map_err(drop)?
        {
            0 => return Ok(Some(bytes)),
            count => bytes.extend(buffer.iter().take(count)),
        }
    }
    Err(())
}
