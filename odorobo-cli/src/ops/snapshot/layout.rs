//! Decides where each copy of a snapshot or a backup goes, and checks that there is room for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use odorobo_host::image::convert::flattened_bytes;
use odorobo_host::image::space::SpaceNeeds;
use odorobo_host::image::sparse::{Image, can_reflink};
use odorobo_host::resources::qemu_img::ImageFile;
use odorobo_host::snapshots::{Folder, MEMORY_FOLDER, Store};
use odorobo_model::config::VmInfo;
use odorobo_model::diagnostic::Result;
use odorobo_model::manifest::DiskFormat;

use crate::machine::{Machine, VmDisk};
use crate::ops::random::random;

/// The speed by which a pause is estimated, which is that of a hard disk or a gigabit network.
const BYTES_PER_SECOND: u64 = 100 << 20;

const MAX_ID_IN_FILE_NAME: usize = 40;

pub struct Layout {
    pub folder: Folder,
    pub is_backup: bool,
    pub disks: Vec<DiskLayout>,
    pub memory: Option<MemoryLayout>,
}

pub struct DiskLayout {
    pub disk: VmDisk,
    /// The copy that is made while the guest is paused. A backup of a stopped VM needs none.
    pub copy: Option<CopyPlace>,
    /// The file that the catalogue names, within the folder.
    pub file: PathBuf,
    /// About how many bytes that file has.
    pub bytes: u64,
}

pub struct CopyPlace {
    pub folder: Folder,
    pub file: PathBuf,
    /// Where the file really is, if the folder has only a link to it.
    pub elsewhere: Option<PathBuf>,
    is_reflink: bool,
    bytes: u64,
}

pub struct MemoryLayout {
    /// Where the VMM writes it, which is outside the folder if the VMM may not write there.
    pub written_to: PathBuf,
    bytes: u64,
}

impl CopyPlace {
    pub fn path(&self) -> PathBuf {
        self.elsewhere
            .clone()
            .unwrap_or_else(|| self.folder.0.join(&self.file))
    }

    /// A place for a copy of `disk` that `folder` leads to. Where it can, the copy lies on the
    /// disk's own filesystem, so that it may be a reflink.
    fn near(disk: &Path, folder: Folder, name: &str, store: &Store) -> Result<Self> {
        let mut place = Self {
            folder,
            file: Folder::disk_file(name),
            elsewhere: store.place_beside(disk, &format!("{:016x}-{name}", random()?))?,
            is_reflink: false,
            bytes: Image::open(disk)?.data_bytes(),
        };
        place.is_reflink = can_reflink(disk, &place.path());
        Ok(place)
    }
}

impl Layout {
    pub fn add_disk(&mut self, disk: VmDisk, is_running: bool, store: &Store) -> Result<()> {
        let stem = file_stem(self.disks.len(), &disk);
        let name = format!("{stem}.{}", disk.format.name());
        if !self.is_backup {
            let copy = CopyPlace::near(&disk.path, self.folder.clone(), &name, store)?;
            self.disks.push(DiskLayout {
                disk,
                file: copy.file.clone(),
                bytes: copy.bytes,
                copy: Some(copy),
            });
            return Ok(());
        }

        let mut copy = None;
        if is_running {
            let mut place = CopyPlace::near(&disk.path, store.scratch(), &name, store)?;
            // A copy that is no reflink takes space, which this host may lack. So it is made in the
            // backup's folder.
            if !place.is_reflink {
                place.folder = self.folder.clone();
                place.file = Folder::disk_file(&format!("{stem}.part"));
                place.elsewhere = None;
            }
            copy = Some(place);
        }
        self.disks.push(DiskLayout {
            copy,
            file: Folder::disk_file(&format!("{stem}.{}", DiskFormat::Qcow2.name())),
            bytes: flattened_bytes(ImageFile::new(&disk.path, disk.format))?,
            disk,
        });
        Ok(())
    }

    /// Chooses where the VMM saves the memory. Under Landlock it can write only to its runtime
    /// folder, and under the systemd unit it can write to the state folder but not to a backup's.
    pub fn add_memory(&mut self, machine: &Machine, info: &VmInfo, store: &Store) {
        let mut folder = self.folder.0.clone();
        if info.config.landlock {
            folder = machine.record.launched.folder.path().to_owned();
        } else if self.is_backup && machine.unit().is_some() {
            folder = store.scratch().0;
        }
        self.memory = Some(MemoryLayout {
            written_to: folder.join(MEMORY_FOLDER),
            bytes: info
                .actual_memory
                .or(info.config.memory.requested())
                .unwrap_or(0),
        });
    }

    pub fn memory_folder(&self) -> PathBuf {
        self.folder.0.join(MEMORY_FOLDER)
    }

    fn copies(&self) -> impl Iterator<Item = &CopyPlace> {
        self.disks.iter().filter_map(|disk| disk.copy.as_ref())
    }

    pub fn check_space(&self) -> Result<()> {
        let mut needs = SpaceNeeds::default();
        needs.add(&self.folder.0, 0)?;
        for copy in self.copies().filter(|copy| !copy.is_reflink) {
            needs.add(&copy.path(), copy.bytes)?;
        }
        if self.is_backup {
            needs.add(
                &self.folder.0,
                self.disks.iter().map(|disk| disk.bytes).sum(),
            )?;
        }
        if let Some(memory) = &self.memory {
            needs.add(&memory.written_to, memory.bytes)?;
            if memory.written_to != self.memory_folder() {
                needs.add(&self.folder.0, memory.bytes)?;
            }
        }
        needs.check()
    }

    /// How many bytes are written while the guest is paused, and about how long that takes.
    pub fn pause(&self) -> (u64, Duration) {
        let slow_copies = self.copies().filter(|copy| !copy.is_reflink);
        let mut bytes = slow_copies.map(|copy| copy.bytes).sum();
        if let Some(memory) = &self.memory {
            bytes += memory.bytes;
        }
        (bytes, Duration::from_secs(bytes / BYTES_PER_SECOND))
    }

    /// How many bytes pass the progress bar: each file is copied, converted for a backup, and hashed.
    pub fn bytes_to_process(&self) -> u64 {
        let passes = if self.is_backup { 2 } else { 1 };
        let copied: u64 = self.copies().map(|copy| copy.bytes).sum();
        let kept: u64 = self.disks.iter().map(|disk| disk.bytes).sum();
        copied + passes * kept + self.memory.as_ref().map_or(0, |memory| memory.bytes)
    }
}

/// The start of the name of a disk's copy, such as `0-root`. A disk's id may hold any character, so
/// only the plain ones are used.
fn file_stem(index: usize, disk: &VmDisk) -> String {
    let id = disk.id.as_deref().unwrap_or("disk");
    let plain = id
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c));
    format!(
        "{index}-{}",
        String::from_iter(plain.take(MAX_ID_IN_FILE_NAME))
    )
}
