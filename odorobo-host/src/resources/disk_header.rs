//! Opens a disk image, and reads its format, size and backing file from its header.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::DiskFormat;
use odorobo_model::text::shell_quote;

/// The formats of other hypervisors, as the offset and the bytes of their magic.
const FOREIGN_FORMATS: [(usize, &[u8]); 5] = [
    (0, b"KDMV"),
    (0, b"# Disk Desc"),
    (0, b"vhdxfile"),
    (0, b"conectix"),
    (64, b"\x7f\x10\xda\xbe"),
];

/// The magic of xz, gzip and zstd.
const COMPRESSED_FORMATS: [&[u8]; 3] = [b"\xfd7zXZ\0", b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"];

/// How many bytes at the start of an image hold every field that we read, in any format.
const HEADER_SIZE: usize = 112;

const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
/// The bit among a qcow2 image's incompatible features that says its data is in another file.
const QCOW2_EXTERNAL_DATA: u64 = 1 << 2;
const QCOW2_MAX_BACKING_NAME: u64 = 1023;
const QCOW2_MAX_SNAPSHOTS: u64 = 65536;

/// What an image's header says about it.
#[derive(Debug)]
pub struct Header {
    /// The image's format.
    pub format: DiskFormat,
    /// The size that the guest sees.
    pub size: u64,
    /// The backing file of a qcow2 overlay.
    pub backing_file: Option<PathBuf>,
    /// When each internal snapshot of a qcow2 image was taken. The upper 32 bits are the seconds,
    /// and the lower 32 the nanoseconds.
    pub snapshots: Vec<u64>,
}

/// The kind of file that a magic number at its start indicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Magic {
    Qcow2,
    Foreign,
    Compressed,
}

impl Magic {
    pub fn of(file: &File, path: &Path) -> Result<Option<Self>> {
        Ok(Self::in_bytes(&read_start(file, path)?))
    }

    fn in_bytes(start: &[u8; HEADER_SIZE]) -> Option<Self> {
        let is_at = |offset: usize, magic| start[offset..].starts_with(magic);
        if FOREIGN_FORMATS
            .iter()
            .any(|(offset, magic)| is_at(*offset, magic))
        {
            return Some(Self::Foreign);
        }
        if COMPRESSED_FORMATS.iter().any(|magic| is_at(0, magic)) {
            return Some(Self::Compressed);
        }
        is_at(0, QCOW2_MAGIC).then_some(Self::Qcow2)
    }
}

fn read_start(file: &File, path: &Path) -> Result<[u8; HEADER_SIZE]> {
    let mut start = [0; HEADER_SIZE];
    file.read_at(&mut start, 0).cannot_at("read", path)?;
    Ok(start)
}

/// Opens a file or a block device for reading. Anything else is refused, and a pipe does not make
/// this wait.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let for_writing = false;
    open_as(path, for_writing)
}

/// As [`open`], and for writing too if the caller asks for that.
pub(super) fn open_as(path: &Path, for_writing: bool) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(for_writing)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let file_type = file.metadata()?.file_type();
    if !file_type.is_file() && !file_type.is_block_device() {
        return Err(io::Error::other("not a file or a block device"));
    }
    Ok(file)
}

impl Header {
    /// Reads a base image's header. A base with a backing file of its own is refused, because that
    /// name could point to any file of the host.
    pub fn of_base(path: &Path) -> Result<Self> {
        let file = open(path)
            .cannot_at("open the base image", path)
            .map_err(|error| error.fix("name an image that this user can read"))?;
        let header = Self::read(&file, path)?;
        if header.backing_file.is_some() {
            let message = format!(
                "the base image {} has a backing file of its own",
                path.display()
            );
            let fix = format!("if you trust it, flatten it: {}", convert_command(path));
            return Err(Error::invalid(message).fix(fix));
        }
        Ok(header)
    }

    pub(crate) fn read(file: &File, path: &Path) -> Result<Self> {
        let start = read_start(file, path)?;
        match Magic::in_bytes(&start) {
            None => Self::of_raw(file, path),
            Some(Magic::Qcow2) => Self::read_qcow2(&start, file, path),
            Some(Magic::Foreign) => {
                let message = format!("{} is a VMDK, VHD, VHDX or VDI image", path.display());
                Err(Error::invalid(message).fix(format!("convert it: {}", convert_command(path))))
            }
            Some(Magic::Compressed) => {
                let message = format!("{} is compressed", path.display());
                Err(Error::invalid(message).fix(
                    "unpack it first, with xz, gzip or zstd; \
                     if it is a disk to which a guest wrote those bytes, write `format: raw`",
                ))
            }
        }
    }

    /// Reads a disk in the format that its manifest gives. A raw disk's bytes are the guest's, so
    /// they are not interpreted.
    pub fn of_disk(path: &Path, format: DiskFormat) -> Result<Self> {
        let file = open(path).cannot_at("open the disk", path)?;
        match format {
            DiskFormat::Raw => Self::of_raw(&file, path),
            DiskFormat::Qcow2 => Self::read(&file, path),
        }
    }

    fn of_raw(mut file: &File, path: &Path) -> Result<Self> {
        // A block device has no length in its metadata.
        let size = file.seek(SeekFrom::End(0)).cannot_at("read", path)?;
        Ok(Self {
            format: DiskFormat::Raw,
            size,
            backing_file: None,
            snapshots: Vec::new(),
        })
    }

    fn read_qcow2(start: &[u8], file: &File, path: &Path) -> Result<Self> {
        let version = big_endian(&start[4..8]);
        let backing_name_offset = big_endian(&start[8..16]);
        let backing_name_length = big_endian(&start[16..20]).min(QCOW2_MAX_BACKING_NAME);
        let size = big_endian(&start[24..32]);
        let snapshot_count = big_endian(&start[60..64]);
        let snapshot_table = big_endian(&start[64..72]);
        let incompatible_features = big_endian(&start[72..80]);

        if version >= 3 && incompatible_features & QCOW2_EXTERNAL_DATA != 0 {
            let message = format!("{} keeps its data in another file", path.display());
            return Err(
                Error::invalid(message).fix(format!("if you trust it: {}", convert_command(path)))
            );
        }
        let mut backing_file = None;
        if backing_name_offset != 0 {
            let mut name = vec![0; usize::try_from(backing_name_length).unwrap_or(0)];
            file.read_exact_at(&mut name, backing_name_offset)
                .cannot_at("read the backing file's name in", path)?;
            // A relative name starts at the image's own folder.
            backing_file = Some(path.with_file_name("").join(OsStr::from_bytes(&name)));
        }
        Ok(Self {
            format: DiskFormat::Qcow2,
            size,
            backing_file,
            snapshots: snapshot_times(file, snapshot_table, snapshot_count)
                .cannot_at("read the snapshots in", path)?,
        })
    }
}

fn snapshot_times(file: &File, table: u64, count: u64) -> io::Result<Vec<u64>> {
    let mut times = Vec::new();
    let mut offset = table;
    for _ in 0..count.min(QCOW2_MAX_SNAPSHOTS) {
        let mut entry = [0; 40];
        file.read_exact_at(&mut entry, offset)?;
        times.push(big_endian(&entry[16..24]));
        // Extra data, the id and the name follow, and are padded to eight bytes.
        let rest =
            big_endian(&entry[36..40]) + big_endian(&entry[12..14]) + big_endian(&entry[14..16]);
        offset += (entry.len() as u64 + rest).next_multiple_of(8);
    }
    Ok(times)
}

fn big_endian(bytes: &[u8]) -> u64 {
    let mut number = 0;
    for &byte in bytes {
        number = (number << 8) | u64::from(byte);
    }
    number
}

fn convert_command(path: &Path) -> String {
    format!(
        "qemu-img convert -O qcow2 {} NEW.qcow2",
        shell_quote(&path.to_string_lossy())
    )
}
