//! Translates drives into `storage`, in boot order, and finds the cloud-init drive among them.

use odorobo_model::values::StorageUri;

use super::config::{Properties, Section, Setting, index_of, list};
use super::report::{ImportReport, Subject};
use super::storage::{Storages, Volume};

/// In the order in which Proxmox looks for a first disk.
const BUSES: [(&str, u32); 4] = [("ide", 4), ("scsi", 31), ("virtio", 16), ("sata", 6)];

const TUNING: &str =
    "cache aio discard detect_zeroes iothread queues ssd rerror werror cyls heads secs trans";
const BOOKKEEPING: &str = "size backup replicate shared";
const IDENTITY: &str = "serial wwn model vendor product";

pub struct Disk {
    pub id: String,
    pub volume: Volume,
    pub read_only: bool,
}

#[derive(Default)]
pub struct Drives<'a> {
    pub disks: Vec<Disk>,
    pub cloud_init: Option<&'a Setting>,
    /// CD-ROM drives that hold an image.
    images: Vec<&'a str>,
}

pub fn translate<'a>(
    keys: &'a Section,
    vmid: u32,
    storages: &Storages,
    report: &mut ImportReport,
) -> Drives<'a> {
    let order = boot_order(keys, report);
    let rank = |setting: &'a Setting| {
        let mut buses = BUSES.iter().enumerate();
        let slot = buses
            .find_map(|(bus, (stem, count))| Some((bus, index_of(&setting.key, stem, *count)?)))?;
        Some((
            (
                order
                    .iter()
                    .position(|key| *key == setting.key)
                    .unwrap_or(usize::MAX),
                slot,
            ),
            setting,
        ))
    };
    let mut ranked: Vec<_> = keys.values().filter_map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);

    let (mut drives, blockers) = (Drives::default(), report.blockers());
    for (_, setting) in ranked {
        let added = drives.add(setting, vmid, storages, report);
        report.valid(setting, added);
    }
    let boot = Subject::new("boot", keys.get("boot").map(|boot| boot.line));
    let first = order
        .iter()
        .find(|key| keys.contains_key(**key) && drives.can_boot(key));
    // A drive that blocks may be the one that boots.
    let all_known = report.blockers() == blockers;
    if drives.disks.is_empty() && all_known {
        report.warn(
            boot,
            "the guest has no disk to boot from",
            "add one to `storage`, or a `boot.kernel`",
        );
    } else if let Some(first) =
        first.filter(|key| all_known && drives.disks.iter().all(|disk| disk.id != **key))
    {
        let cause = format!("Proxmox tries {first} first, and the manifest boots from disks alone");
        report.warn(
            boot,
            cause,
            "check that the system is installed on the first disk",
        );
    }
    if let Some(disk) = drives
        .disks
        .iter()
        .find(|disk| !disk.id.starts_with("virtio"))
    {
        report.warn(
            Subject::new(&disk.id, keys.get(&disk.id).map(|setting| setting.line)),
            "every disk becomes a virtio one, so /dev/sdX becomes /dev/vdX",
            "before the move, mount by UUID or label, and check that the initramfs has virtio_blk",
        );
    }
    drives
}

/// The devices that Proxmox tries to boot from.
fn boot_order<'a>(keys: &'a Section, report: &mut ImportReport) -> Vec<&'a str> {
    let read = |setting: &'a Setting| {
        let mut options = Properties::parse(&setting.value, Some("legacy"))?;
        let (order, letters) = (options.take("order"), options.take("legacy"));
        if letters.is_some_and(|letters| !letters.chars().all(|letter| "acdn".contains(letter))) {
            return Err(
                "is neither `order=` with a list of devices, nor letters out of `acdn`".into(),
            );
        }
        options.finish().map(|()| (order, letters))
    };
    let boot = keys.get("boot").and_then(|boot| {
        report
            .valid(boot, read(boot))
            .inspect(|_| report.translated(boot, "the order of `storage`"))
    });
    let (order, letters) = boot.unwrap_or_default();
    let mut order: Vec<_> = order.into_iter().flat_map(list).collect();
    match keys.get("bootdisk") {
        Some(disk) if !order.is_empty() => report.dropped(disk, "`boot: order=` replaces it"),
        Some(disk) if !letters.unwrap_or("c").contains('c') => {
            report.dropped(disk, "`boot` does not list the disk")
        }
        Some(disk) if !keys.contains_key(&disk.value) => report.dropped(disk, "it names no drive"),
        Some(disk) => {
            report.translated(disk, "the order of `storage`");
            order.push(&disk.value);
        }
        None => {}
    }
    order
}

/// The VMID in the name of a cloud-init volume.
fn cloud_init_owner(volume: &str) -> Option<&str> {
    let (_, owner) = volume.rsplit_once("-cloudinit")?.0.rsplit_once("vm-")?;
    owner.parse::<u32>().is_ok().then_some(owner)
}

impl<'a> Drives<'a> {
    fn can_boot(&self, key: &str) -> bool {
        key.starts_with("net")
            || self.images.contains(&key)
            || self.disks.iter().any(|disk| disk.id == key)
    }

    fn add(
        &mut self,
        setting: &'a Setting,
        vmid: u32,
        storages: &Storages,
        report: &mut ImportReport,
    ) -> Result<(), String> {
        let mut options = Properties::parse(&setting.value, Some("file"))?;
        let volume = options
            .take("file")
            .or_else(|| options.take("volume"))
            .ok_or("names no volume")?;
        match (
            cloud_init_owner(volume),
            options.take("media").unwrap_or("disk"),
        ) {
            (Some(owner), _) if owner != vmid.to_string() => report.block_or_drop(
                setting,
                format!("is the cloud-init drive of VM {owner}, and this is VM {vmid}"),
                "give the right --vmid",
            ),
            (Some(_), _) if self.cloud_init.is_some() => {
                report.dropped(setting, "a second cloud-init drive")
            }
            (Some(_), _) => self.cloud_init = Some(setting),
            _ if volume == "cdrom" => {
                report.block_or_drop(
                    setting,
                    "passes the node's CD-ROM drive through",
                    "eject it in Proxmox",
                );
            }
            _ if volume == "none" => report.dropped(setting, "an empty drive"),
            (_, "cdrom") => {
                self.images.push(&setting.key);
                report.dropped(
                    setting,
                    "the VMM has no CD-ROM drive; the image can be a `read_only` disk",
                );
            }
            (_, "disk") => return self.add_disk(setting, volume, options, storages, report),
            _ => return Err("`media` is neither disk nor cdrom".into()),
        }
        Ok(())
    }

    fn add_disk(
        &mut self,
        setting: &Setting,
        name: &str,
        mut options: Properties<'_>,
        storages: &Storages,
        report: &mut ImportReport,
    ) -> Result<(), String> {
        let (read_only, format) = (options.flag("ro")?, options.take("format"));
        judge_options(setting, options, report)?;
        let volume = match storages.disk(name, format) {
            Ok(volume) => volume,
            Err(unresolved) => {
                report.block_or_drop(setting, unresolved.cause, unresolved.remedy);
                return Ok(());
            }
        };
        let is_base = name
            .rsplit([':', '/'])
            .next()
            .is_some_and(|last| last.starts_with("base-"));
        let twin = self
            .disks
            .iter()
            .find(|disk| disk.volume.uri == volume.uri && !(disk.read_only && read_only));
        if is_base && !read_only {
            let cause = "is a template's volume, and writing to it would damage its linked clones";
            report.block_or_drop(setting, cause, "import a full clone");
        } else if let Some(twin) = twin {
            let cause = format!(
                "is the same volume as {}, and the VMM locks a disk that it writes",
                twin.id
            );
            report.block_or_drop(setting, cause, "detach it in Proxmox");
        } else {
            report.translated(setting, format!("storage: {}", volume.uri));
            advise(setting, &volume, report);
            self.disks.push(Disk {
                id: setting.key.clone(),
                volume,
                read_only,
            });
        }
        Ok(())
    }
}

fn advise(setting: &Setting, volume: &Volume, report: &mut ImportReport) {
    if volume.base.is_some() {
        report.warn(
            setting,
            "is a linked clone, so its template's image is its `base`; were the disk absent, a start would create it anew",
            "keep both files at these paths, or make it a full copy in Proxmox first",
        );
    }
    if volume.chained {
        report.warn(
            setting,
            "its snapshots are backing files, which a start does not follow",
            "delete the guest's snapshots in Proxmox before the move",
        );
    }
    if !matches!(volume.uri, StorageUri::File(_)) {
        let fix = volume.uri.how_to_provide();
        report.warn(
            setting,
            "the host must attach this volume before each start",
            fix,
        );
    }
}

fn judge_options(
    setting: &Setting,
    mut options: Properties<'_>,
    report: &mut ImportReport,
) -> Result<(), String> {
    for (name, cause) in [
        (
            "snapshot",
            "writes that Proxmox throws away would become permanent",
        ),
        ("scsiblock", "passes SCSI commands to a device of the node"),
    ] {
        if options.flag(name)? {
            report.block_or_drop(
                Subject::option(setting, name),
                cause,
                "turn it off in Proxmox",
            );
        }
    }
    for name in options.rest() {
        let (subject, among) = (Subject::option(setting, name), |names: &str| {
            names.split(' ').any(|one| one == name)
        });
        if among(TUNING) {
            report.dropped(subject, "the VMM's default applies");
        } else if among(BOOKKEEPING) {
            report.dropped(subject, "Proxmox's own bookkeeping");
        } else if ["bps", "mbps", "iops"]
            .iter()
            .any(|limit| name.starts_with(limit))
        {
            report.dropped(subject, "the disk's speed is not limited");
        } else if among(IDENTITY) {
            let fix = format!(
                "in the guest, use /dev/disk/by-id/virtio-{}, or a UUID",
                setting.key
            );
            report.dropped_with_warning(
                subject,
                "the disk's name in /dev/disk/by-id changes",
                &fix,
            );
        } else {
            report.block_or_drop(
                subject,
                "this option is unknown, and so is its effect",
                "correct it",
            );
        }
    }
    Ok(())
}
