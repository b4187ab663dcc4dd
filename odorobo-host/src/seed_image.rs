//! The seed as a disk image, ISO 9660 or VFAT, written straight into its file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use hadris_fat::{FatOptions, VolumeLabel};
use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use hadris_storage::{BlockIndex, BlockSize};
use odorobo_model::diagnostic::Context;
use odorobo_model::manifest::{Filesystem, Secret, SeedFile};
use odorobo_model::seed::Seed;

/// In lower case, which is the only spelling that Ignition and Afterburn look for.
const LABEL: &str = "cidata";

/// The VMM probes a disk's end for other formats' footers, so the image ends in zeros and never in a payload.
const TAIL: u64 = 4096;

/// hadris-iso ends an image with one write of this many zeros, and writes files in smaller pieces.
/// Reading them would take as many page faults as the rest of a launch.
const ISO_PADDING: usize = 150 * 2048;

const ISO_DESCRIPTOR: u64 = 16 * 2048;
/// Where a FAT12 or FAT16 boot sector, and a FAT32 one, hold the label.
const FAT_LABELS: [u64; 2] = [43, 71];

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Writes the image into an empty file. The same seed always gives the same bytes.
pub fn write(seed: Seed, file: &File) -> odorobo_model::diagnostic::Result<()> {
    write_files(seed.files, seed.summary.filesystem, file).cannot("write the seed image")
}

fn write_files(
    files: BTreeMap<SeedFile, Secret>,
    filesystem: Filesystem,
    file: &File,
) -> Result<(), Failure> {
    let content: u64 = files.values().map(|bytes| bytes.len() as u64).sum();
    let mut tree = Tree::new();
    for (name, bytes) in files {
        tree.insert(name.name(), Node::file(Content::bytes(bytes.into_bytes())))?;
    }
    match filesystem {
        Filesystem::Iso9660 => {
            let options = IsoOptions::new().with_joliet().with_rock_ridge();
            let options = options
                .with_id(IsoId::Volume, LABEL)
                .with_id(IsoId::Application, "ODOROBO-EXT");
            let size = hadris_iso::sync::write(
                Device::new(file, content + (1 << 20), 2048)?,
                &tree,
                &options,
            )?
            .size();
            finish(file, size)?;
        }
        Filesystem::Vfat => {
            let label = VolumeLabel::new(LABEL).map_err(|kind| format!("{kind:?}"))?;
            let size = (content + content / 32 + (512 << 10)).next_multiple_of(1 << 20);
            finish(file, size)?;
            hadris_fat::sync::write(
                Device::new(file, size, 512)?,
                &tree,
                &FatOptions::new().with_label(label),
            )?;
            lower_fat_label(file)?;
        }
    }
    Ok(())
}

/// Gives the file its final length.
fn finish(file: &File, size: u64) -> io::Result<()> {
    file.set_len(size.next_multiple_of(TAIL) + TAIL)
}

fn read_at<const N: usize>(file: &File, offset: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

/// hadris-fat writes the label in upper case: in the boot sector, and as the root folder's first entry.
fn lower_fat_label(file: &File) -> Result<(), Failure> {
    let number = |offset| read_at(file, offset).map(|bytes| u64::from(u16::from_le_bytes(bytes)));
    let [tables] = read_at(file, 16)?;
    let root = (number(14)? + u64::from(tables) * number(22)?) * number(11)?;
    for offset in [FAT_LABELS[0], root] {
        if !is_label(file, offset) {
            return Err("the FAT label is not where it belongs".into());
        }
        file.write_all_at(LABEL.as_bytes(), offset)?;
    }
    Ok(())
}

fn is_label(file: &File, offset: u64) -> bool {
    read_at::<7>(file, offset).is_ok_and(|text| {
        text[..6].eq_ignore_ascii_case(LABEL.as_bytes()) && b" \0".contains(&text[6])
    })
}

/// Whether cloud-init would take this raw disk for a seed.
pub fn has_seed_label(disk: &File) -> bool {
    let is_iso = read_at(disk, ISO_DESCRIPTOR + 1).is_ok_and(|magic| magic == *b"CD001");
    let is_fat = read_at(disk, 510).is_ok_and(|magic| magic == [0x55, 0xaa]);
    (is_iso && is_label(disk, ISO_DESCRIPTOR + 40))
        || (is_fat && FAT_LABELS.iter().any(|&at| is_label(disk, at)))
}

/// A file as hadris's block device. Zeros past all that was written stay holes, which take no memory.
struct Device<'a> {
    file: &'a File,
    block_size: BlockSize,
    size: u64,
    written_to: u64,
}

impl<'a> Device<'a> {
    fn new(file: &'a File, size: u64, block_size: u32) -> Result<Self, Failure> {
        Ok(Self {
            file,
            block_size: BlockSize::new(block_size).ok_or("no block size")?,
            size,
            written_to: 0,
        })
    }

    fn offset(&self, block: BlockIndex) -> u64 {
        block.get() * u64::from(self.block_size.get())
    }
}

impl hadris_io::ErrorType for Device<'_> {
    type Error = io::Error;
}

impl hadris_storage::sync::BlockDevice for Device<'_> {
    fn block_size(&self) -> BlockSize {
        self.block_size
    }

    fn block_count(&self) -> u64 {
        self.size / u64::from(self.block_size.get())
    }

    fn writable(&self) -> bool {
        true
    }

    fn read_blocks(
        &mut self,
        first: BlockIndex,
        buffer: &mut [u8],
    ) -> Result<(), hadris_io::Error<io::Error>> {
        self.file
            .read_exact_at(buffer, self.offset(first))
            .map_err(|error| hadris_io::Error::device(error, "read failed"))
    }

    fn write_blocks(
        &mut self,
        first: BlockIndex,
        buffer: &[u8],
    ) -> Result<(), hadris_io::Error<io::Error>> {
        let offset = self.offset(first);
        let is_zeros =
            || buffer.len() == ISO_PADDING || buffer.chunks(512).all(|chunk| chunk == [0; 512]);
        if offset >= self.written_to && is_zeros() {
            return Ok(());
        }
        self.written_to = self.written_to.max(offset + buffer.len() as u64);
        self.file.write_all_at(buffer, offset).map_err(|error| {
            let full = matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            );
            hadris_io::Error::device(
                error,
                if full {
                    "no space left on the device"
                } else {
                    "write failed"
                },
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use hadris_fs::sync::Volume;
    use hadris_fs::{MountOptions, OpenOptions};
    use hadris_storage::MemDevice;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Reads a file back, with hadris's readers. The integration tests use independent ones.
    fn read_back(image: Vec<u8>, filesystem: Filesystem, name: &str) -> Vec<u8> {
        macro_rules! read {
            ($driver:ty, $block:expr) => {{
                let device = MemDevice::new(image, BlockSize::new($block).unwrap());
                let volume = Volume::new(<$driver>::mount(device, MountOptions::new()).unwrap());
                let mut file = volume.open(name, OpenOptions::new().read()).unwrap();
                let (mut bytes, mut buffer) = (Vec::new(), [0; 4096]);
                while let count @ 1.. = hadris_io::sync::Read::read(&mut file, &mut buffer).unwrap()
                {
                    bytes.extend(&buffer[..count]);
                }
                bytes
            }};
        }
        match filesystem {
            Filesystem::Iso9660 => read!(hadris_iso::sync::IsoFs<_>, 2048),
            Filesystem::Vfat => read!(hadris_fat::sync::FatFs<_>, 512),
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_files_round_trip(
            runs in prop::collection::vec(prop::collection::vec((prop_oneof![Just(0), any::<u8>()], 0..3000_usize), 0..6), 1..=4),
            filesystem in prop_oneof![Just(Filesystem::Iso9660), Just(Filesystem::Vfat)],
        ) {
            let bodies = runs.iter().map(|runs| Secret::from(Vec::from_iter(runs.iter().flat_map(|&(byte, count)| vec![byte; count]))));
            let files: BTreeMap<_, _> = SeedFile::ALL.into_iter().zip(bodies).collect();
            let (mut file, mut image) = (tempfile::tempfile()?, Vec::new());
            write_files(files.clone(), filesystem, &file).unwrap();
            prop_assert!(has_seed_label(&file));
            file.read_to_end(&mut image)?;
            for (name, bytes) in files {
                prop_assert_eq!(read_back(image.clone(), filesystem, &format!("/{}", name.name())), &*bytes);
            }
        }
    }
}
