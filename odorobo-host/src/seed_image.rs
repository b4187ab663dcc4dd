//! The seed as a disk image, ISO 9660 or VFAT, written straight into its file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;

use hadris_fat::{FatOptions, VolumeLabel};
use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use hadris_storage::{BlockIndex, BlockSize};
use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::manifest::{Filesystem, Secret, SeedFile};
use odorobo_model::seed::Seed;

use crate::files;

/// The volume's label. Ignition and Afterburn look for it in lower case only.
const LABEL: &str = "cidata";

/// The zeros that end an image. The VMM probes a disk's end for the footers of other formats, so
/// no payload may lie there.
const TAIL: u64 = 4096;

const ISO_BLOCK: u32 = 2048;
/// hadris ends an ISO image with one write of this many zeros. It writes files in smaller pieces.
const ISO_PADDING: usize = 150 * ISO_BLOCK as usize;
/// The offsets of the magic and of the label in an ISO's primary volume descriptor.
const ISO_MAGIC: u64 = 16 * 2048 + 1;
const ISO_LABEL: u64 = 16 * 2048 + 40;

const FAT_SECTOR: u32 = 512;
/// The offsets of fields in a FAT boot sector.
const FAT_SECTOR_SIZE: u64 = 11;
const FAT_RESERVED_SECTORS: u64 = 14;
const FAT_TABLE_COUNT: u64 = 16;
const FAT_TABLE_SECTORS: u64 = 22;
const FAT16_LABEL: u64 = 43;
const FAT32_LABEL: u64 = 71;
const FAT_MAGIC: u64 = 510;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Writes the image into an empty file. The same seed always gives the same bytes.
pub fn write(seed: Seed, file: &File) -> Result<()> {
    write_files(seed.files, seed.summary.filesystem, file).cannot("write the seed image")
}

/// The image's bytes.
pub fn to_bytes(seed: Seed) -> Result<Vec<u8>> {
    let mut file = files::in_memory("seed")?;
    write(seed, &file)?;
    let mut image = Vec::new();
    file.read_to_end(&mut image).cannot("read the seed")?;
    Ok(image)
}

/// Whether cloud-init would take this raw disk for a seed.
pub fn has_seed_label(disk: &File) -> bool {
    let is_iso = read_at(disk, ISO_MAGIC).is_ok_and(|magic| magic == *b"CD001");
    if is_iso && has_label_at(disk, ISO_LABEL) {
        return true;
    }
    let is_fat = read_at(disk, FAT_MAGIC).is_ok_and(|magic| magic == [0x55, 0xaa]);
    is_fat && (has_label_at(disk, FAT16_LABEL) || has_label_at(disk, FAT32_LABEL))
}

fn write_files(
    files: BTreeMap<SeedFile, Secret>,
    filesystem: Filesystem,
    file: &File,
) -> Result<(), Failure> {
    let content_size = files.values().map(|bytes| bytes.len() as u64).sum();
    let mut tree = Tree::new();
    for (name, bytes) in files {
        tree.insert(name.name(), Node::file(Content::bytes(bytes.into_bytes())))?;
    }
    match filesystem {
        Filesystem::Iso9660 => write_iso(&tree, content_size, file),
        Filesystem::Vfat => write_fat(&tree, content_size, file),
    }
}

fn write_iso(tree: &Tree, content_size: u64, file: &File) -> Result<(), Failure> {
    let options = IsoOptions::new()
        .with_joliet()
        .with_rock_ridge()
        .with_id(IsoId::Volume, LABEL)
        .with_id(IsoId::Application, "ODOROBO-EXT");
    // The writer uses only as much of this room as it needs.
    let device = Device::new(file, content_size + (1 << 20), ISO_BLOCK)?;
    let size = hadris_iso::sync::write(device, tree, &options)?.size();
    set_length(file, size)?;
    Ok(())
}

fn write_fat(tree: &Tree, content_size: u64, file: &File) -> Result<(), Failure> {
    let label = VolumeLabel::new(LABEL).map_err(|kind| format!("{kind:?}"))?;
    let room_for_tables = content_size / 32 + (512 << 10);
    let size = (content_size + room_for_tables).next_multiple_of(1 << 20);
    set_length(file, size)?;
    let device = Device::new(file, size, FAT_SECTOR)?;
    hadris_fat::sync::write(device, tree, &FatOptions::new().with_label(label))?;
    lower_fat_label(file)
}

fn set_length(file: &File, volume_size: u64) -> io::Result<()> {
    file.set_len(volume_size.next_multiple_of(TAIL) + TAIL)
}

/// hadris-fat writes the label in upper case, in the boot sector and as the root folder's first
/// entry.
fn lower_fat_label(file: &File) -> Result<(), Failure> {
    let read_u16 = |offset| read_at(file, offset).map(|bytes| u64::from(u16::from_le_bytes(bytes)));
    let [table_count] = read_at(file, FAT_TABLE_COUNT)?;
    let table_sectors = u64::from(table_count) * read_u16(FAT_TABLE_SECTORS)?;
    let root_folder =
        (read_u16(FAT_RESERVED_SECTORS)? + table_sectors) * read_u16(FAT_SECTOR_SIZE)?;
    for offset in [FAT16_LABEL, root_folder] {
        if !has_label_at(file, offset) {
            return Err("the FAT label is not where it belongs".into());
        }
        file.write_all_at(LABEL.as_bytes(), offset)?;
    }
    Ok(())
}

/// Whether the label stands at this offset, in any case, with padding after it.
fn has_label_at(file: &File, offset: u64) -> bool {
    let Ok([label @ .., padding]) = read_at::<{ LABEL.len() + 1 }>(file, offset) else {
        return false;
    };
    label.eq_ignore_ascii_case(LABEL.as_bytes()) && matches!(padding, b' ' | 0)
}

fn read_at<const N: usize>(file: &File, offset: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn is_all_zeros(blocks: &[u8]) -> bool {
    let mut sectors = blocks.chunks(FAT_SECTOR as usize);
    sectors.all(|sector| sector == [0; FAT_SECTOR as usize])
}

/// A file as a block device for hadris.
///
/// Zeros that lie past all that has been written are left as a hole, which takes no memory.
struct Device<'a> {
    file: &'a File,
    block_size: BlockSize,
    size: u64,
    written_up_to: u64,
    /// Whether the padding at the end of an ISO image has been passed over.
    has_skipped_padding: bool,
}

impl<'a> Device<'a> {
    fn new(file: &'a File, size: u64, block_size: u32) -> Result<Self, Failure> {
        let block_size = BlockSize::new(block_size).ok_or("no block size")?;
        Ok(Self {
            file,
            block_size,
            size,
            written_up_to: 0,
            has_skipped_padding: false,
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
        if self.has_skipped_padding {
            let error = io::Error::from(ErrorKind::InvalidData);
            return Err(hadris_io::Error::device(error, "data follows the padding"));
        }
        // Even reading the padding would add a tenth to the time of a launch, in page faults.
        if self.block_size.get() == ISO_BLOCK && buffer.len() == ISO_PADDING {
            self.has_skipped_padding = true;
            return Ok(());
        }
        if offset >= self.written_up_to && is_all_zeros(buffer) {
            return Ok(());
        }
        self.written_up_to = self.written_up_to.max(offset + buffer.len() as u64);
        self.file.write_all_at(buffer, offset).map_err(|error| {
            let message = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "no space left on the device",
                _ => "write failed",
            };
            hadris_io::Error::device(error, message)
        })
    }
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn a_payload_of_the_paddings_size_is_written_and_the_padding_is_a_hole() {
        let payload = vec![7; ISO_PADDING];
        let contents = BTreeMap::from([(SeedFile::UserData, payload.clone().into())]);
        let mut file = files::in_memory("test").unwrap();
        write_files(contents, Filesystem::Iso9660, &file).unwrap();

        let stored_bytes = std::os::unix::fs::MetadataExt::blocks(&file.metadata().unwrap()) * 512;
        assert!(stored_bytes < 2 * ISO_PADDING as u64, "{stored_bytes}");
        let mut image = Vec::new();
        file.read_to_end(&mut image).unwrap();
        assert!(read_back(image, Filesystem::Iso9660, "/user-data") == payload);
    }

    /// A file made of runs of one byte, many of them zeros, which the writer may leave as holes.
    fn any_file() -> impl Strategy<Value = Secret> {
        let run = (prop_oneof![Just(0), any::<u8>()], 0..3000_usize);
        prop::collection::vec(run, 0..6).prop_map(|runs| {
            let mut bytes = Vec::new();
            for (byte, count) in runs {
                bytes.resize(bytes.len() + count, byte);
            }
            Secret::from(bytes)
        })
    }

    proptest! {
        #![proptest_config(Config {
            cases: 24,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_files_round_trip(
            contents in prop::collection::vec(any_file(), 1..=4),
            filesystem in prop_oneof![Just(Filesystem::Iso9660), Just(Filesystem::Vfat)],
        ) {
            let files: BTreeMap<_, _> = SeedFile::ALL.into_iter().zip(contents).collect();
            let mut file = tempfile::tempfile()?;
            write_files(files.clone(), filesystem, &file).unwrap();
            prop_assert!(has_seed_label(&file));

            let mut image = Vec::new();
            file.read_to_end(&mut image)?;
            for (name, bytes) in files {
                let path = format!("/{}", name.name());
                prop_assert_eq!(read_back(image.clone(), filesystem, &path), &*bytes);
            }
        }
    }
}
