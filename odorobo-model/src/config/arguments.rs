//! Reads a `VmConfig` from the VMM's arguments, lays one over another, and writes it as arguments.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use super::flag::{self, Flag};
use super::option_value::read;
use super::options::Options;
use super::sections::Section;
use super::types::{BootPayload, VmConfig};
use crate::diagnostic::Result;

/// An id that a flag gives to its device.
#[derive(Debug, PartialEq, Eq)]
pub struct DeviceId {
    /// The flag, for a message.
    pub flag: String,
    /// The id.
    pub id: String,
}

/// A descriptor that a flag expects the VMM to inherit.
#[derive(Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The flag, for a message.
    pub flag: String,
    /// The descriptor's number.
    pub number: RawFd,
}

impl VmConfig {
    /// Parses stock flags. Relative paths start at `folder`.
    pub fn from_arguments(words: &[String], folder: &Path) -> Result<Self> {
        Ok(Self::from_flags(flag::parse_all(words, folder)?))
    }

    /// The VMM's arguments.
    ///
    /// Flags that were parsed, or that came through [`add`](Self::add), keep the order in which
    /// they came. Fields that were set since then follow them.
    pub fn to_arguments(&self) -> Vec<String> {
        self.flags()
            .into_iter()
            .flat_map(Flag::into_words)
            .collect()
    }

    /// Adds `later`, each setting by its own rule. Devices add up, the options of the CPUs, the
    /// memory and the platform are merged, and anything else is replaced.
    pub fn add(&mut self, later: &Self) {
        self.untyped.order = self.flags().into_iter().map(|flag| flag.name).collect();
        for flag in later.flags() {
            self.add_flag(flag);
        }
    }

    /// Adds the user's stock flags. Their `--kernel` removes our firmware. Their `--firmware` or
    /// `--igvm` removes our firmware, kernel, initramfs and kernel command line.
    pub fn add_stock_flags(&mut self, stock: &Self) {
        if stock.payload.firmware.is_some() || stock.payload.igvm.is_some() {
            self.payload = BootPayload {
                igvm: self.payload.igvm.take(),
                ..BootPayload::default()
            };
        } else if stock.payload.kernel.is_some() {
            self.payload.firmware = None;
        }
        self.add(stock);
    }

    /// The part that describes the VM.
    pub fn vm_part(&self) -> Self {
        let mut flags = self.flags();
        flags.retain(|flag| !flag.configures_process());
        Self::from_flags(flags)
    }

    /// The part that configures the VMM's process, such as its API socket and its log.
    pub fn process_part(&self) -> Self {
        let mut flags = self.flags();
        flags.retain(Flag::configures_process);
        Self::from_flags(flags)
    }

    /// The name of the first flag that describes the VM, for a message.
    pub fn first_vm_flag(&self) -> Option<String> {
        let flag = self
            .flags()
            .into_iter()
            .find(|flag| !flag.configures_process())?;
        Some(flag.name)
    }

    /// The name of the first flag whose device another process serves, for a message.
    pub(crate) fn first_flag_served_by_another_process(&self) -> Option<String> {
        let flag = self
            .flags()
            .into_iter()
            .find(is_served_by_another_process)?;
        Some(flag.name)
    }

    /// Describes the first device that lacks an option which it needs, for a message.
    pub(crate) fn first_incomplete_device(&self) -> Option<String> {
        self.flags().iter().find_map(|flag| {
            let key = flag.missing_option()?;
            Some(format!("a {} has no {key}=", flag.name))
        })
    }

    /// The ids of all devices, also of those that we do not model.
    pub(crate) fn device_ids(&self) -> Vec<DeviceId> {
        let mut ids = Vec::new();
        for flag in self.flags() {
            if let Some(id) = flag.options().and_then(|options| options.get("id")) {
                ids.push(DeviceId {
                    flag: flag.name,
                    id,
                });
            }
        }
        ids
    }

    /// How many devices the flags put on the first PCI segment. The VMM's own are not counted.
    pub(crate) fn devices_on_first_segment(&self) -> usize {
        let flags = self.flags();
        flags
            .iter()
            .filter(|flag| flag.is_on_first_segment())
            .count()
    }

    /// The descriptors that the VMM must inherit from whoever started us.
    pub fn descriptors(&self) -> Vec<Descriptor> {
        let mut descriptors = Vec::new();
        for flag in self.flags() {
            for number in flag.descriptors() {
                descriptors.push(Descriptor {
                    flag: flag.name.clone(),
                    number,
                });
            }
        }
        descriptors
    }

    pub(super) fn from_flags(flags: Vec<Flag>) -> Self {
        let mut config = Self::default();
        for flag in flags {
            config.add_flag(flag);
        }
        config
    }

    fn add_flag(&mut self, flag: Flag) {
        let order = &mut self.untyped.order;
        if flag.repeats() || !order.contains(&flag.name) {
            order.push(flag.name.clone());
        }
        let options = flag.options().cloned().unwrap_or_default();
        let path = flag.text().map(PathBuf::from);
        match flag.name.as_str() {
            "--cpus" => merge(&mut self.cpus, options),
            "--memory" => merge(&mut self.memory, options),
            "--platform" => merge(&mut self.platform, options),
            "--firmware" => self.payload.firmware = path,
            "--kernel" => self.payload.kernel = path,
            "--initramfs" => self.payload.initramfs = path,
            "--igvm" => self.payload.igvm = path,
            "--cmdline" => self.payload.cmdline = flag.text().map(str::to_owned),
            "--disk" => self.disks.push(Section::from_options(options)),
            "--net" => self.nics.push(Section::from_options(options)),
            "--landlock-rules" => self.landlock_rules.push(Section::from_options(options)),
            "--serial" => self.serial = Some(Section::from_options(options)),
            "--console" => self.console = Some(Section::from_options(options)),
            "--vsock" => self.vsock = Some(Section::from_options(options)),
            "--api-socket" => self.api_socket = Some(Section::from_options(options)),
            "--restore" => self.restore = Some(Section::from_options(options)),
            "--landlock" => self.landlock = true,
            "--no-shutdown" => self.no_shutdown = true,
            _ => {
                let others = &mut self.untyped.other_flags;
                if !flag.repeats() {
                    others.retain(|earlier| earlier.name != flag.name);
                }
                others.push(flag);
            }
        }
    }

    /// Every flag, in the order of [`to_arguments`](Self::to_arguments).
    pub(super) fn flags(&self) -> Vec<Flag> {
        let mut positions: BTreeMap<&str, VecDeque<usize>> = BTreeMap::new();
        for (position, name) in self.untyped.order.iter().enumerate() {
            positions.entry(name).or_default().push_back(position);
        }
        let mut placed = vec![None; self.untyped.order.len()];
        let mut new = Vec::new();
        for flag in self.flags_by_field() {
            match positions
                .get_mut(flag.name.as_str())
                .and_then(VecDeque::pop_front)
            {
                Some(position) => placed[position] = Some(flag),
                None => new.push(flag),
            }
        }
        placed.into_iter().flatten().chain(new).collect()
    }

    fn flags_by_field(&self) -> Vec<Flag> {
        // With every field named, a new one does not compile until it is written too.
        let Self {
            cpus,
            memory,
            payload,
            disks,
            nics,
            platform,
            serial,
            console,
            vsock,
            landlock,
            landlock_rules,
            api_socket,
            restore,
            no_shutdown,
            untyped,
        } = self;
        let BootPayload {
            firmware,
            kernel,
            initramfs,
            cmdline,
            igvm,
        } = payload;

        let mut flags = FlagList::default();
        flags.sections("--cpus", [cpus]);
        flags.sections("--memory", [memory]);
        flags.path("--firmware", firmware.as_deref());
        flags.path("--kernel", kernel.as_deref());
        flags.path("--initramfs", initramfs.as_deref());
        flags.text("--cmdline", cmdline.as_deref());
        flags.path("--igvm", igvm.as_deref());
        flags.sections("--disk", disks);
        flags.sections("--net", nics);
        flags.sections("--platform", [platform]);
        flags.sections("--serial", serial);
        flags.sections("--console", console);
        flags.sections("--api-socket", api_socket);
        flags.sections("--restore", restore);
        flags.switch("--no-shutdown", *no_shutdown);
        flags.switch("--landlock", *landlock);
        flags.sections("--landlock-rules", landlock_rules);
        flags.sections("--vsock", vsock);
        flags.0.extend_from_slice(&untyped.other_flags);
        flags.0
    }
}

/// Whether the flag adds a device that another process serves, from the guest's memory.
fn is_served_by_another_process(flag: &Flag) -> bool {
    match flag.name.as_str() {
        "--fs" | "--generic-vhost-user" | "--user-device" => true,
        "--disk" | "--net" => flag
            .options()
            .is_some_and(|options| read(options, "vhost_user") == Some(true)),
        _ => false,
    }
}

/// Lays the options of a later flag over a section. The first flag for a section is taken as it is.
fn merge<S: Section>(section: &mut S, later: Options) {
    let mut options = section.to_options();
    if options.is_empty() {
        options = later;
    } else {
        options.merge(&later);
    }
    *section = S::from_options(options);
}

/// Collects flags, and leaves out those for settings that are empty or off.
#[derive(Default)]
struct FlagList(Vec<Flag>);

impl FlagList {
    fn sections<'a, S: Section + 'a>(
        &mut self,
        name: &str,
        sections: impl IntoIterator<Item = &'a S>,
    ) {
        for section in sections {
            let options = section.to_options();
            if !options.is_empty() {
                self.0.push(Flag::with_options(name, options));
            }
        }
    }

    fn text(&mut self, name: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.0.push(Flag::with_words(name, &[text]));
        }
    }

    fn path(&mut self, name: &str, path: Option<&Path>) {
        self.text(name, path.map(Path::to_string_lossy).as_deref());
    }

    fn switch(&mut self, name: &str, is_on: bool) {
        if is_on {
            self.0.push(Flag::with_words(name, &[]));
        }
    }
}
