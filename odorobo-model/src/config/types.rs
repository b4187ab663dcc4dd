//! [`VmConfig`] and its sections.
//!
//! A field is `None` where nothing sets it, which leaves it to the VMM's default. A value that is
//! not of the field's type also leaves the field `None`. It stays in the section's `options`, so
//! the VMM still gets it and reports the fault in its own words.

use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::flag::Flag;
use super::options::Options;
use crate::manifest::DiskFormat;
use crate::values::Mac;

/// A VM and its VMM, as a command line describes them or as the VMM reports them.
///
/// It may be partial: the stock flags of a command line are a `VmConfig` too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VmConfig {
    /// The vCPUs.
    pub cpus: Cpus,
    /// The guest's memory.
    pub memory: Memory,
    /// What the VM boots.
    pub payload: BootPayload,
    /// The disks, in the order in which the guest finds them.
    pub disks: Vec<Disk>,
    /// The NICs.
    pub nics: Vec<Nic>,
    /// What the guest reads in SMBIOS.
    pub platform: Platform,
    /// The serial port.
    pub serial: Option<Console>,
    /// The virtio console.
    pub console: Option<Console>,
    /// The vsock device.
    pub vsock: Option<Vsock>,
    /// Whether the VMM confines itself with Landlock.
    pub landlock: bool,
    /// The paths that Landlock admits beside those that the VMM finds in its configuration.
    pub landlock_rules: Vec<LandlockRule>,
    /// Where the VMM serves its API.
    pub api_socket: Option<ApiSocket>,
    /// The snapshot to start from.
    pub restore: Option<Restore>,
    /// Whether the VMM outlives the guest's power-off.
    pub no_shutdown: bool,
    /// The flags that have no field here, and the order of all flags.
    pub untyped: UntypedFlags,
}

impl VmConfig {
    /// The socket of the serial port.
    pub fn serial_socket(&self) -> Option<&Path> {
        self.serial.as_ref()?.socket.as_deref()
    }

    /// The socket of the virtio console.
    pub fn virtio_console_socket(&self) -> Option<&Path> {
        self.console.as_ref()?.socket.as_deref()
    }

    /// Those of the two consoles' sockets that the VM has.
    pub fn console_sockets(&self) -> impl Iterator<Item = &Path> {
        [self.serial_socket(), self.virtio_console_socket()]
            .into_iter()
            .flatten()
    }

    /// Whether a disk or a NIC has this id.
    pub fn has_device(&self, id: &str) -> bool {
        self.disk(id).is_some() || self.nic(id).is_some()
    }

    /// The disk with this id.
    pub fn disk(&self, id: &str) -> Option<&Disk> {
        self.disks
            .iter()
            .find(|disk| disk.id.as_deref() == Some(id))
    }

    /// The NIC with this id.
    pub fn nic(&self, id: &str) -> Option<&Nic> {
        self.nics.iter().find(|nic| nic.id.as_deref() == Some(id))
    }

    /// Whether the VMM may open a path that it was not started with, with the access `needed`.
    pub(crate) fn landlock_admits(&self, path: &Path, needed: Access) -> bool {
        let admits = |rule: &LandlockRule| {
            let has_access = rule.access == Some(needed) || rule.access == Some(Access::ReadWrite);
            has_access && rule.path.as_ref().is_some_and(|top| path.starts_with(top))
        };
        !self.landlock || self.landlock_rules.iter().any(admits)
    }

    /// The console that we assume the guest writes to.
    pub fn main_console(&self) -> Option<&Console> {
        let is_off = |serial: &Console| serial.mode == Some(ConsoleMode::Off);
        if self.writes_to_virtio_console() || self.serial.as_ref().is_none_or(is_off) {
            self.console.as_ref()
        } else {
            self.serial.as_ref()
        }
    }

    /// Whether the guest's main console is the virtio console. Linux takes the last `console=` on
    /// its command line for that.
    pub fn writes_to_virtio_console(&self) -> bool {
        let cmdline = self.payload.cmdline.as_deref().unwrap_or_default();
        let last = cmdline
            .split_ascii_whitespace()
            .rfind(|word| word.starts_with("console="));
        last.is_some_and(|console| console.starts_with("console=hvc"))
    }
}

/// What a command line holds beyond the typed fields. Code outside `config` can only carry it
/// along.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UntypedFlags {
    pub(super) other_flags: Vec<Flag>,
    /// The flags' names in the order in which they came, with a repeated flag once for each use.
    pub(super) order: Vec<String>,
}

/// The vCPUs of a VM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpus {
    /// How many the guest has.
    pub boot: Option<u32>,
    /// The most vCPUs that hotplug can give the guest.
    pub max: Option<u32>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// The memory of a VM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Whether other processes can map it, as vhost-user devices must.
    pub shared: Option<bool>,
    /// Whether it is made of huge pages.
    pub hugepages: Option<bool>,
    /// How memory is added to a running guest.
    pub hotplug_method: Option<HotplugMethod>,
    /// How many bytes may be added to `size`.
    pub hotplug_size: Option<u64>,
    /// How many bytes of `hotplug_size` the guest has been asked to take.
    pub hotplugged_size: Option<u64>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

impl Memory {
    /// The VMM takes only multiples of this for `hotplug_size`.
    pub const HOTPLUG_ALIGNMENT: u64 = 128 << 20;

    /// The bytes that the guest is meant to have now.
    pub fn requested(&self) -> Option<u64> {
        Some(self.size?.saturating_add(self.hotplugged_size.unwrap_or(0)))
    }

    /// The most bytes that the guest can be given, if any can be added.
    pub(crate) fn ceiling(&self) -> Option<u64> {
        Some(self.size?.saturating_add(self.hotplug_size?))
    }

    /// Whether the VM has a virtio-mem device.
    pub(crate) fn has_virtio_mem(&self) -> bool {
        self.hotplug_method == Some(HotplugMethod::VirtioMem) && self.hotplug_size.is_some()
    }
}

/// How memory is added to a running guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HotplugMethod {
    /// As modules, which cannot be taken back.
    Acpi,
    /// Through virtio-mem, in blocks that the guest can return.
    VirtioMem,
}

/// What a VM boots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootPayload {
    /// UEFI or other firmware.
    pub firmware: Option<PathBuf>,
    /// A kernel that is booted directly.
    pub kernel: Option<PathBuf>,
    /// The kernel's initramfs.
    pub initramfs: Option<PathBuf>,
    /// The kernel's command line.
    pub cmdline: Option<String>,
    /// The image of a confidential VM.
    pub igvm: Option<PathBuf>,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    /// Its id in the VMM, which makes one up if it is absent.
    pub id: Option<String>,
    /// Its file or block device.
    pub path: Option<PathBuf>,
    /// The format of that file.
    pub image_type: Option<ImageType>,
    /// Whether the guest is kept from writing it.
    pub readonly: Option<bool>,
    /// Whether the VMM follows a qcow2 image to its backing file.
    pub backing_files: Option<bool>,
    /// Whether the VMM punches holes for what the guest discards.
    pub sparse: Option<bool>,
    /// The serial number that the guest sees.
    pub serial: Option<String>,
    /// The PCI slot that it is pinned to. Otherwise it takes the lowest that is free at each boot.
    pub slot: Option<u8>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// The disk formats that the VMM reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageType {
    /// The guest's bytes as they are.
    Raw,
    /// QEMU's format.
    Qcow2,
    /// Hyper-V's older format, of fixed size.
    FixedVhd,
    /// Hyper-V's newer format.
    Vhdx,
    /// VMware's format, with its data in flat files.
    FlatVmdk,
}

impl From<DiskFormat> for ImageType {
    fn from(format: DiskFormat) -> Self {
        match format {
            DiskFormat::Raw => Self::Raw,
            DiskFormat::Qcow2 => Self::Qcow2,
        }
    }
}

/// A NIC.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nic {
    /// Its id in the VMM, which makes one up if it is absent.
    pub id: Option<String>,
    /// The guest's address.
    pub mac: Option<Mac>,
    /// The name of the host's tap.
    pub tap: Option<String>,
    /// Whether another process serves it, through `vhost_socket`.
    pub vhost_user: Option<bool>,
    /// The socket of that process.
    pub vhost_socket: Option<PathBuf>,
    /// The PCI slot that it is pinned to. Otherwise it takes the lowest that is free at each boot.
    pub slot: Option<u8>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// What the guest reads in SMBIOS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Platform {
    /// Free text. Ours say which VM this is, and which seed it was launched with.
    pub oem_strings: Vec<String>,
    /// The system's serial number, under the name that it had before v53.
    pub serial_number: Option<String>,
    /// The system's serial number.
    pub system_serial_number: Option<String>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// The serial port or the virtio console.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Console {
    /// What it is connected to.
    pub mode: Option<ConsoleMode>,
    /// The file of [`ConsoleMode::File`].
    pub file: Option<PathBuf>,
    /// The socket of [`ConsoleMode::Socket`].
    pub socket: Option<PathBuf>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// What a console is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsoleMode {
    /// The guest has no such device.
    Off,
    /// A new pseudo-terminal.
    Pty,
    /// The VMM's own terminal.
    Tty,
    /// Nothing: output is thrown away.
    Null,
    /// A file that takes the output.
    File,
    /// A Unix socket.
    Socket,
}

impl Console {
    /// No device.
    pub fn off() -> Self {
        Self {
            mode: Some(ConsoleMode::Off),
            ..Self::default()
        }
    }

    /// A console on the VMM's own terminal.
    pub fn tty() -> Self {
        Self {
            mode: Some(ConsoleMode::Tty),
            ..Self::default()
        }
    }

    /// A console whose output goes to a file.
    pub fn file(path: PathBuf) -> Self {
        Self {
            mode: Some(ConsoleMode::File),
            file: Some(path),
            ..Self::default()
        }
    }

    /// A console on a Unix socket.
    pub fn socket(path: PathBuf) -> Self {
        Self {
            mode: Some(ConsoleMode::Socket),
            socket: Some(path),
            ..Self::default()
        }
    }
}

/// The vsock device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vsock {
    /// The guest's CID. It is a plain number, since the user or a snapshot may give any.
    pub cid: Option<u64>,
    /// The host's end.
    pub socket: Option<PathBuf>,
    /// Its id in the VMM.
    pub id: Option<String>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// A path that Landlock admits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LandlockRule {
    /// A file, or a folder with all below it.
    pub path: Option<PathBuf>,
    /// What the VMM may do there.
    pub access: Option<Access>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// What a Landlock rule allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading alone.
    Read,
    /// Writing alone, which in a folder includes making and removing files.
    Write,
    /// Reading and writing.
    ReadWrite,
}

/// Where the VMM serves its API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiSocket {
    /// The path that the VMM binds.
    pub path: Option<PathBuf>,
    /// A listening socket that the VMM inherits instead.
    pub descriptor: Option<RawFd>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}

/// A start from a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restore {
    /// The snapshot's folder, as a `file://` URL.
    pub source_url: Option<String>,
    /// All options as they were written, those that we do not model among them.
    pub options: Options,
}
