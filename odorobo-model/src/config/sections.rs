//! Converts each section of a `VmConfig` from and to the options of its flag.
//!
//! Writing starts from the options that the section was read from, and changes only those whose
//! field has another value now. So the user's order and spelling survive.

use super::option_value::{Bytes, read, write, write_default};
use super::options::Options;
use super::types::{
    ApiSocket, Console, ConsoleMode, Cpus, Disk, LandlockRule, Memory, Nic, Platform, Restore,
    Vsock,
};

/// A part of a `VmConfig` that is the value of one flag.
pub(super) trait Section {
    fn from_options(options: Options) -> Self;
    fn to_options(&self) -> Options;
}

impl Section for Cpus {
    fn from_options(options: Options) -> Self {
        Self {
            boot: read(&options, "boot"),
            max: read(&options, "max"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "boot", &self.boot);
        write(&mut options, "max", &self.max);
        options
    }
}

impl Cpus {
    /// Lets the guest run VMs of its own, unless an option says otherwise.
    pub(crate) fn nest_by_default(&mut self) {
        self.options = self.to_options();
        write_default(&mut self.options, "nested", true);
    }
}

impl Section for Memory {
    fn from_options(options: Options) -> Self {
        Self {
            size: read(&options, "size").map(|Bytes(size)| size),
            shared: read(&options, "shared"),
            hugepages: read(&options, "hugepages"),
            hotplug_method: read(&options, "hotplug_method"),
            hotplug_size: read(&options, "hotplug_size").map(|Bytes(size)| size),
            hotplugged_size: read(&options, "hotplugged_size").map(|Bytes(size)| size),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "size", &self.size.map(Bytes));
        write(&mut options, "shared", &self.shared);
        write(&mut options, "hugepages", &self.hugepages);
        write(&mut options, "hotplug_method", &self.hotplug_method);
        write(&mut options, "hotplug_size", &self.hotplug_size.map(Bytes));
        write(
            &mut options,
            "hotplugged_size",
            &self.hotplugged_size.map(Bytes),
        );
        options
    }
}

impl Memory {
    /// The size if it is written as a bare number, where a unit may have been forgotten.
    pub fn size_without_unit(&self) -> Option<u64> {
        read(&self.to_options(), "size")
    }
}

impl Section for Disk {
    fn from_options(options: Options) -> Self {
        Self {
            id: read(&options, "id"),
            path: read(&options, "path"),
            image_type: read(&options, "image_type"),
            readonly: read(&options, "readonly"),
            backing_files: read(&options, "backing_files"),
            sparse: read(&options, "sparse"),
            serial: read(&options, "serial"),
            slot: read(&options, "pci_device_id"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "id", &self.id);
        write(&mut options, "path", &self.path);
        write(&mut options, "image_type", &self.image_type);
        write(&mut options, "readonly", &self.readonly);
        write(&mut options, "backing_files", &self.backing_files);
        write(&mut options, "sparse", &self.sparse);
        write(&mut options, "serial", &self.serial);
        write(&mut options, "pci_device_id", &self.slot);
        options
    }
}

impl Disk {
    /// Whether the VMM is left to guess the disk's format.
    pub(crate) fn lacks_image_type(&self) -> bool {
        self.to_options().get("image_type").is_none()
    }
}

impl Section for Nic {
    fn from_options(options: Options) -> Self {
        Self {
            id: read(&options, "id"),
            mac: read(&options, "mac"),
            tap: read(&options, "tap"),
            vhost_user: read(&options, "vhost_user"),
            vhost_socket: read(&options, "socket"),
            slot: read(&options, "pci_device_id"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "id", &self.id);
        write(&mut options, "mac", &self.mac);
        write(&mut options, "tap", &self.tap);
        write(&mut options, "vhost_user", &self.vhost_user);
        write(&mut options, "socket", &self.vhost_socket);
        write(&mut options, "pci_device_id", &self.slot);
        options
    }
}

impl Nic {
    /// Whether the NIC asks for a tap. An empty `tap=` does, and leaves its name to the VMM.
    pub(crate) fn asks_for_tap(&self) -> bool {
        self.to_options().has("tap")
    }

    /// Sets each offload that the user's options leave open. The default is on, unless
    /// `offload_csum` is off: the VMM refuses TSO and UFO without the checksum offload.
    pub(crate) fn offload_by_default(&mut self) {
        self.options = self.to_options();
        let checksums = read(&self.options, "offload_csum").unwrap_or(true);
        for key in ["offload_csum", "offload_tso", "offload_ufo"] {
            write_default(&mut self.options, key, checksums);
        }
    }
}

impl Section for Platform {
    fn from_options(options: Options) -> Self {
        Self {
            oem_strings: options.list("oem_strings"),
            serial_number: read(&options, "serial_number"),
            system_serial_number: read(&options, "system_serial_number"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        if options.list("oem_strings") != self.oem_strings {
            options.set_list("oem_strings", &self.oem_strings);
        }
        write(&mut options, "serial_number", &self.serial_number);
        write(
            &mut options,
            "system_serial_number",
            &self.system_serial_number,
        );
        options
    }
}

/// The key that selects each mode. `tty` comes first, so that any mention of it counts.
pub(super) const CONSOLE_MODES: [(&str, ConsoleMode); 6] = [
    ("tty", ConsoleMode::Tty),
    ("off", ConsoleMode::Off),
    ("pty", ConsoleMode::Pty),
    ("null", ConsoleMode::Null),
    ("file", ConsoleMode::File),
    ("socket", ConsoleMode::Socket),
];

fn console_mode(options: &Options) -> Option<ConsoleMode> {
    let (_, mode) = CONSOLE_MODES
        .into_iter()
        .find(|(key, _)| options.has(key))?;
    Some(mode)
}

impl Section for Console {
    fn from_options(options: Options) -> Self {
        Self {
            mode: console_mode(&options),
            file: read(&options, "file"),
            socket: read(&options, "socket"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        if console_mode(&options) != self.mode {
            for (key, mode) in CONSOLE_MODES {
                if Some(mode) == self.mode {
                    options.set_word(key);
                } else {
                    options.remove(key);
                }
            }
        }
        write(&mut options, "file", &self.file);
        write(&mut options, "socket", &self.socket);
        options
    }
}

impl Section for Vsock {
    fn from_options(options: Options) -> Self {
        Self {
            cid: read(&options, "cid"),
            socket: read(&options, "socket"),
            id: read(&options, "id"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "cid", &self.cid);
        write(&mut options, "socket", &self.socket);
        write(&mut options, "id", &self.id);
        options
    }
}

impl Section for LandlockRule {
    fn from_options(options: Options) -> Self {
        Self {
            path: read(&options, "path"),
            access: read(&options, "access"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "path", &self.path);
        write(&mut options, "access", &self.access);
        options
    }
}

impl Section for ApiSocket {
    fn from_options(options: Options) -> Self {
        Self {
            path: read(&options, "path"),
            descriptor: read(&options, "fd"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "path", &self.path);
        write(&mut options, "fd", &self.descriptor);
        options
    }
}

impl Section for Restore {
    fn from_options(options: Options) -> Self {
        Self {
            source_url: read(&options, "source_url"),
            options,
        }
    }

    fn to_options(&self) -> Options {
        let mut options = self.options.clone();
        write(&mut options, "source_url", &self.source_url);
        options
    }
}
