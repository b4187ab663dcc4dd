//! Checks disk images against what the manifest says of them, and creates those that it describes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{DiskFormat, Storage};
use odorobo_model::text::shell_quote;
use odorobo_model::values::VmId;
use rustix::fs::{CWD, RenameFlags};

use super::settles;
use crate::env::Environment;
use crate::{files, sys};

/// What an image's first bytes say it is.
pub struct Header {
    pub format: DiskFormat,
    /// The size that the guest sees.
    pub size: u64,
    backing_file: Option<PathBuf>,
}

/// Opens a file or a block device. Anything else is refused, and a pipe does not make it wait.
pub fn open(path: &Path, write: bool) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .write(write)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_file() || kind.is_block_device() {
        Ok(file)
    } else {
        Err(io::Error::other("not a file or a block device"))
    }
}

fn convert_command(path: &Path) -> String {
    format!(
        "qemu-img convert -O qcow2 {} NEW.qcow2",
        shell_quote(&path.to_string_lossy())
    )
}

impl Header {
    fn read(mut file: &File, path: &Path) -> Result<Self> {
        let mut bytes = [0; 112];
        file.read_at(&mut bytes, 0).cannot_at("read", path)?;
        let number = |range: std::ops::Range<usize>| {
            bytes[range]
                .iter()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let refuse = |what: &str, fix: String| {
            Err(Error::host(format!("{} {what}", path.display())).fix(fix))
        };
        let foreign = [
            (0, &b"KDMV"[..]),
            (0, b"# Disk Desc"),
            (0, b"vhdxfile"),
            (0, b"conectix"),
            (64, b"\x7f\x10\xda\xbe"),
        ];
        if foreign
            .iter()
            .any(|(at, magic)| bytes[*at..].starts_with(magic))
        {
            return refuse(
                "is a VMDK, VHD, VHDX or VDI image",
                format!("convert it: {}", convert_command(path)),
            );
        }
        if [&b"\xfd7zXZ\0"[..], b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"]
            .iter()
            .any(|magic| bytes.starts_with(magic))
        {
            return refuse(
                "is compressed",
                "unpack it first, with xz, gzip or zstd".into(),
            );
        }
        if !bytes.starts_with(b"QFI\xfb") {
            let size = file.seek(io::SeekFrom::End(0)).cannot_at("read", path)?;
            return Ok(Self {
                format: DiskFormat::Raw,
                size,
                backing_file: None,
            });
        }
        if number(4..8) >= 3 && number(72..80) & 4 != 0 {
            return refuse(
                "keeps its data in another file",
                format!("if you trust it: {}", convert_command(path)),
            );
        }
        let mut name = vec![0; usize::try_from(number(16..20)).unwrap_or(0).min(1023)];
        let backing_file = match number(8..16) {
            0 => None,
            offset => {
                file.read_exact_at(&mut name, offset)
                    .cannot_at("read the backing file's name in", path)?;
                Some(path.with_file_name("").join(OsStr::from_bytes(&name)))
            }
        };
        Ok(Self {
            format: DiskFormat::Qcow2,
            size: number(24..32),
            backing_file,
        })
    }

    /// Reads a base image. One with a backing file of its own could name any file of the host.
    pub fn of_base(path: &Path) -> Result<Self> {
        let file = open(path, false).cannot_at("open the base image", path);
        let header = Self::read(
            &file.map_err(|error| error.fix("name an image that this user can read"))?,
            path,
        )?;
        if header.backing_file.is_some() {
            let error = Error::host(format!(
                "the base image {} has a backing file of its own",
                path.display()
            ));
            return Err(error.fix(format!(
                "if you trust it, flatten it: {}",
                convert_command(path)
            )));
        }
        Ok(header)
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| {
        path.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Whether the disk is to be created: it is absent, and the manifest says how.
pub fn is_to_be_created(disk: &Storage, path: &Path) -> bool {
    (disk.base.is_some() || disk.size.is_some())
        && matches!(files::if_present(path.symlink_metadata()), Ok(None))
}

/// Checks that the disk can be created.
pub fn check_creation(disk: &Storage, path: &Path) -> Result<()> {
    let base = disk.base.as_deref().map(Header::of_base).transpose()?;
    if let Some(base) = base.filter(|base| disk.size.is_some_and(|size| size.bytes() < base.size)) {
        let fix = format!(
            "make `size` at least {}MiB, or remove it",
            base.size.div_ceil(1 << 20)
        );
        return Err(
            Error::host("`size` is smaller than the base image, and would cut it short").fix(fix),
        );
    }
    if !path.parent().is_some_and(Path::is_dir) {
        return Err(
            Error::host(format!("the folder of {} does not exist", path.display()))
                .fix("create it"),
        );
    }
    qemu_img().map(drop)
}

/// Opens an existing disk, and checks that it is what the manifest says.
pub fn check(disk: &Storage, path: &Path) -> Result<File> {
    let file = open(path, !disk.read_only).map_err(|error| {
        let fix = match error.kind() {
            io::ErrorKind::NotFound => disk.uri.how_to_provide(),
            _ => "name a disk that this user can write, or set `read_only`".into(),
        };
        Error::host(format!("cannot open the disk {}: {error}", path.display())).fix(fix)
    })?;
    let header = Header::read(&file, path)?;
    let name = path.display();
    let (cause, fix) = match (header.format, disk.format(), &header.backing_file, &disk.base) {
        (DiskFormat::Qcow2, DiskFormat::Raw, ..) => (
            format!("{name} has a qcow2 header, and its `format` is raw"),
            "write `format: qcow2`, unless a guest has used it as raw and could have written that header".into(),
        ),
        (DiskFormat::Raw, DiskFormat::Qcow2, ..) => {
            (format!("{name} has no qcow2 header"), "write `format: raw`, and remove any `base`".into())
        }
        (.., Some(backing), Some(base)) if is_same_file(backing, base) => return Header::of_base(base).map(|_| file),
        (.., Some(backing), _) => (
            format!(
                "{name} has the backing file {}, which the manifest does not name as its `base`",
                backing.display()
            ),
            format!("if you trust it, write `base: {}`", backing.display()),
        ),
        (.., None, Some(base)) if is_same_file(path, base) => {
            (format!("{name} is the base image itself, which must never be written"), "name a new file in `uri`".into())
        }
        _ => return Ok(file),
    };
    Err(Error::host(cause).fix(fix))
}

/// Fails when another VMM's lock would keep ours from opening the disk.
pub fn check_unused(file: &File, path: &Path, read_only: bool) -> Result<()> {
    let locked = if read_only {
        sys::is_write_locked
    } else {
        sys::is_locked
    };
    // Where locks cannot be tested, the VMM has the last word.
    if settles(|| Ok(!locked(file).unwrap_or(false)))? {
        return Ok(());
    }
    let error = Error::host(format!(
        "the disk {} is in use by another process",
        path.display()
    ));
    Err(error.fix("stop the VM that has it, or give this one an overlay with `base`"))
}

pub fn qemu_img() -> Result<PathBuf> {
    Environment::read()
        .programs("qemu-img")
        .next()
        .ok_or_else(|| {
            Error::host("creating a disk needs qemu-img, which is not on PATH")
                .fix("install qemu-utils (Debian) or qemu-img (Fedora)")
        })
}

/// Creates the disk whole or not at all, and never over another file.
pub fn create(disk: &Storage, path: &Path, vm: VmId) -> Result<()> {
    let draft = path.with_file_name(format!(".odorobo-{vm}.new"));
    let created = fill(disk, &draft).and_then(|()| {
        // Where RENAME_NOREPLACE is not to be had, as on NFS, a hard link refuses to replace too.
        let renamed = rustix::fs::renameat_with(CWD, &draft, CWD, path, RenameFlags::NOREPLACE);
        renamed
            .or_else(|_| fs::hard_link(&draft, path))
            .cannot_at("create", path)
    });
    let removed = files::remove(&draft);
    created.and(removed)?;
    files::sync_folder(&path.with_file_name("."))
}

fn fill(disk: &Storage, draft: &Path) -> Result<()> {
    // A draft left by a crash may be a second name of a disk in use.
    files::remove(draft)?;
    let file = files::private_file()
        .create_new(true)
        .open(draft)
        .cannot_at("create", draft)?;
    let mut command = Command::new(qemu_img()?);
    command.args(["create", "-q", "-f", disk.format().name()]);
    if let Some(base) = &disk.base {
        command
            .args(["-F", Header::of_base(base)?.format.name(), "-b"])
            .arg(base);
    }
    let output = command
        .arg(draft)
        .args(disk.size.map(|size| size.bytes().to_string()))
        .output()
        .cannot("run qemu-img")?;
    if !output.status.success() {
        return Err(Error::host(format!(
            "qemu-img failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    file.sync_all().cannot_at("sync", draft)
}
