//! From a manifest and the user's stock flags to all that a launch will do. Nothing here touches the host.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::facts::{HostFacts, Request};
use super::resources::{Passt, Sockets, Tap, derived_name};
use crate::config::{Flags, Options, oem_string};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::manifest::{SEED_DISK_ID, VSOCK_ID, nic_keys};
use crate::spec::Spec;
use crate::values::{Arch, Cid};
use crate::{lint, seed};

/// What a socket's address holds.
const MAX_SOCKET_PATH: usize = 107;
/// A guest's connections arrive at the path plus `_PORT`.
const MAX_VSOCK_PATH: usize = MAX_SOCKET_PATH - "_4294967295".len();
const MAX_DISK_SERIAL: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Boot,
    /// `boot.start: false`. No flag says that, so the VM is created through the API.
    Create,
    /// From the snapshot in this folder.
    Restore(PathBuf),
    Incoming(Option<Cid>),
}

impl Mode {
    /// Whether the VM's configuration comes from elsewhere, with a guest that has already booted.
    pub fn resumes(&self) -> bool {
        matches!(self, Self::Restore(_) | Self::Incoming(_))
    }
}

#[derive(Debug)]
pub struct Plan {
    pub mode: Mode,
    /// All but our `--vsock`, which waits for its CID.
    pub flags: Flags,
    pub sockets: Sockets,
    /// Each with its index in `networks`.
    pub taps: Vec<(usize, Tap)>,
    pub passts: Vec<(usize, Passt)>,
    pub warnings: Vec<Diagnostic>,
}

impl Plan {
    pub fn new(vm: &Spec, request: &Request, facts: &HostFacts) -> Result<Self> {
        let in_manifest = |error: Error| error.at(vm.origin.place("desired.vmm_args"));
        let vmm_args =
            Flags::parse(&vm.desired.vmm_args, &vm.origin.folder).map_err(in_manifest)?;
        check_stock_flags(vm, &vmm_args).map_err(in_manifest)?;
        check_stock_flags(vm, &request.flags)?;
        if vmm_args.has("--restore") {
            return Err(in_manifest(
                Error::invalid("--restore would rewind the VM at every start")
                    .fix("give it on the command line"),
            ));
        }

        let (mode, flags, sockets) = (mode(vm, request)?, machine(vm, facts), Sockets::default());
        let mut plan = Self {
            mode,
            flags,
            sockets,
            taps: Vec::new(),
            passts: Vec::new(),
            warnings: Vec::new(),
        };
        plan.add_networks(vm, facts, &[&vmm_args, &request.flags]);
        plan.flags.extend(&vmm_args);
        plan.flags.extend(&request.flags);
        plan.add_seed_and_identity(vm, facts);
        plan.add_consoles(facts);
        plan.add_requirements(vm, facts)?;
        plan.find_sockets(vm, facts)?;
        plan.warn(vm, facts);
        Ok(plan)
    }

    /// Every flag, as if the VM were to boot.
    pub fn flags_with(&self, cid: Option<Cid>) -> Flags {
        let mut flags = self.flags.clone();
        if let Some((cid, socket)) = cid
            .zip(self.sockets.vsock.as_ref())
            .filter(|_| !flags.has("--vsock"))
        {
            flags.push_options(
                "--vsock",
                Options::default()
                    .with("cid", cid)
                    .with_path("socket", socket)
                    .with("id", VSOCK_ID),
            );
        }
        flags
    }

    /// The VMM's arguments. Unless it is to boot, none describes the VM: a kernel beside `--restore` would cold-boot.
    pub fn arguments(&self, cid: Option<Cid>) -> Vec<String> {
        let mut flags = self.flags_with(cid);
        flags
            .0
            .retain(|flag| self.mode == Mode::Boot || flag.configures_process());
        flags.words()
    }

    /// The CID that the command line or the manifest asks for.
    pub fn requested_cid(&self, vm: &Spec) -> Option<Cid> {
        match self.mode {
            Mode::Incoming(Some(cid)) => Some(cid),
            _ => vm.desired.vsock.as_ref()?.guest_cid,
        }
    }

    fn add_networks(&mut self, vm: &Spec, facts: &HostFacts, stock: &[&Flags]) {
        // All devices share one space of ids in the VMM, and in a manifest they do not.
        let stock = stock
            .iter()
            .flat_map(|flags| &flags.0)
            .filter_map(|flag| flag.options()?.get("id"));
        let disks = vm.desired.storage.iter().map(|disk| disk.id.to_string());
        let mut ids: HashSet<_> = disks
            .chain(stock)
            .chain([SEED_DISK_ID, VSOCK_ID].map(String::from))
            .collect();
        for (index, (nic, key)) in vm
            .desired
            .networks
            .iter()
            .zip(nic_keys(&vm.desired.networks))
            .enumerate()
        {
            let mut id = key.clone();
            while id.is_empty() || id.starts_with("__") || !ids.insert(id.clone()) {
                id.insert_str(0, "net-");
            }
            let options = Options::default()
                .with("id", id)
                .with_some("mac", nic.mac_address);
            let options = if nic.user {
                let passt = Passt {
                    socket: facts.folder.passt_socket(index),
                    mtu: nic.mtu,
                    forward: nic.forward.clone(),
                };
                let options = options
                    .with("vhost_user", "on")
                    .with_path("socket", &passt.socket);
                self.passts.push((index, passt));
                options
            } else {
                let name = nic
                    .tap
                    .as_ref()
                    .map_or_else(|| derived_name(vm.id, &key), ToString::to_string);
                let options = options.with("tap", &name);
                let bridge = nic.bridge.as_ref().map(ToString::to_string);
                self.taps.push((
                    index,
                    Tap {
                        name,
                        named: nic.tap.is_some(),
                        bridge,
                        vlan: nic.vlan,
                        mtu: nic.mtu,
                    },
                ));
                options
            };
            self.flags.push_options("--net", options);
        }
    }

    /// The seed is the last disk, so that the guest's own keep their names.
    fn add_seed_and_identity(&mut self, vm: &Spec, facts: &HostFacts) {
        let mut strings = vec![
            oem_string("id", &vm.id.to_string()),
            oem_string("name", &vm.desired.metadata.name),
        ];
        if vm.desired.cloud_init.is_some() {
            let disk = Options::default()
                .with("id", SEED_DISK_ID)
                .with_path("path", &facts.folder.seed_link())
                .with("image_type", "raw");
            self.flags.push_options(
                "--disk",
                disk.with("readonly", "on")
                    .with("sparse", "off")
                    .with("serial", SEED_DISK_ID),
            );
        }
        if let Some(seed::Seed { summary, .. }) = &vm.seed {
            let files: Vec<_> = summary.files.keys().map(|file| file.name()).collect();
            strings.extend(
                summary
                    .instance_id
                    .iter()
                    .map(|id| oem_string("instance-id", id)),
            );
            strings.extend([
                oem_string("seed-files", &files.join(":")),
                oem_string("seed-digest", &summary.digest.to_string()),
            ]);
        }
        let mut platform = Options::default();
        platform.extend_list("oem_strings", strings);
        self.flags.push_options("--platform", platform);
    }

    /// Gives the terminal to the device that the guest writes to. The serial port is otherwise on its socket.
    fn add_consoles(&mut self, facts: &HostFacts) {
        let cmdline = self.flags.text("--cmdline").unwrap_or_default();
        let last_console = cmdline
            .split_ascii_whitespace()
            .rfind(|word| word.starts_with("console="));
        let on_virtio = last_console.is_some_and(|console| console.starts_with("console=hvc"));
        let terminal = facts.terminal
            && !["--serial", "--console"]
                .iter()
                .any(|name| self.flags.all(name).any(|o| o.has("tty")));
        let (word, file) = (Options::word, |path| {
            Options::default().with_path("file", path)
        });
        let (socket, log) = (
            Options::default().with_path("socket", &facts.folder.console_socket()),
            facts.folder.console_log(),
        );
        let (serial, console) = match (facts.arch, on_virtio, terminal) {
            // On riscv64 a guest hangs on its serial port, and `--console tty` dies under seccomp.
            (Arch::Riscv64, _, true) => (word("off"), file(Path::new("/dev/stdout"))),
            (Arch::Riscv64, _, false) => (word("off"), file(&log)),
            (_, true, true) => (socket, word("tty")),
            (_, true, false) => (socket, file(&log)),
            (_, false, true) => (word("tty"), word("off")),
            (_, false, false) => (socket, word("off")),
        };
        for (name, options) in [("--serial", serial), ("--console", console)] {
            if !self.flags.has(name) {
                self.flags.push_options(name, options);
            }
        }
    }

    /// Adds what the rest cannot work without.
    fn add_requirements(&mut self, vm: &Spec, facts: &HostFacts) -> Result<()> {
        let flags = &mut self.flags;
        if !["--kernel", "--firmware", "--igvm"]
            .iter()
            .any(|name| flags.has(name))
        {
            flags.push_text("--firmware", &facts.firmware.to_string_lossy());
        }
        if !flags.has("--api-socket") {
            flags.push_options(
                "--api-socket",
                Options::default().with_path("path", &facts.folder.api_socket()),
            );
        }
        let count = |key| {
            flags
                .option("--cpus", key)
                .and_then(|count| count.parse::<u32>().ok())
        };
        if let Some((boot, max)) = count("boot")
            .zip(count("max"))
            .filter(|(boot, max)| boot > max)
        {
            return Err(
                Error::invalid(format!("{boot} vCPUs are asked for, and at most {max}"))
                    .fix("raise `max_vcpus`, or max= in --cpus"),
            );
        }
        if !self.passts.is_empty() {
            if flags
                .all("--memory")
                .any(|memory| memory.toggle("shared") == Some(false))
            {
                return Err(Error::invalid("`user: true` needs shared memory")
                    .fix("remove shared=off from --memory"));
            }
            flags.push_options("--memory", Options::default().with("shared", "on"));
        }
        if flags.has("--landlock") {
            // At a reboot the VMM binds its sockets anew, and opens a seed or a base image that it has no rule for.
            let seeds = vm
                .desired
                .cloud_init
                .iter()
                .map(|_| (&*facts.seed_images, "r"));
            let bases = vm
                .desired
                .storage
                .iter()
                .filter_map(|disk| Some((disk.base.as_deref()?, "r")));
            // It also reads a named tap's flags in sysfs.
            let taps = flags
                .all("--net")
                .any(|nic| nic.has("tap"))
                .then(|| (Path::new("/sys/devices/virtual/net"), "r"));
            for (path, access) in [(facts.folder.path(), "rw")]
                .into_iter()
                .chain(seeds)
                .chain(bases)
                .chain(taps)
            {
                flags.push_options(
                    "--landlock-rules",
                    Options::default()
                        .with_path("path", path)
                        .with("access", access),
                );
            }
        }
        Ok(())
    }

    fn find_sockets(&mut self, vm: &Spec, facts: &HostFacts) -> Result<()> {
        let path = |name, key| self.flags.option(name, key).map(PathBuf::from);
        let own_vsock = vm.desired.vsock.as_ref().map(|vsock| {
            vsock
                .socket
                .clone()
                .unwrap_or_else(|| facts.folder.vsock_socket())
        });
        let vsock = own_vsock.or_else(|| path("--vsock", "socket"));
        self.sockets = Sockets {
            api: path("--api-socket", "path"),
            vsock,
            console: path("--serial", "socket"),
        };

        let mut seen = HashSet::new();
        for socket in self
            .sockets
            .paths()
            .chain(self.passts.iter().map(|(_, passt)| &*passt.socket))
        {
            let is_vsock = self.sockets.vsock.as_deref() == Some(socket);
            let (length, limit) = (
                socket.as_os_str().len(),
                if is_vsock {
                    MAX_VSOCK_PATH
                } else {
                    MAX_SOCKET_PATH
                },
            );
            let (cause, fix) = match socket.starts_with(facts.folder.path()) {
                _ if !seen.insert(socket) => {
                    ("is named for two sockets".into(), "give each its own path")
                }
                _ if length <= limit => continue,
                true => (
                    format!("is {length} bytes long, and the limit is {limit}"),
                    "set ODOROBO_RUNTIME_DIR to a shorter path",
                ),
                false => (
                    format!("is {length} bytes long, and the limit is {limit}"),
                    "choose a shorter path",
                ),
            };
            let error =
                Error::invalid(format!("the socket path {} {cause}", socket.display())).fix(fix);
            return Err(if is_vsock {
                error.at(vm.origin.place("desired.vsock.socket"))
            } else {
                error
            });
        }
        Ok(())
    }

    fn warn(&mut self, vm: &Spec, facts: &HostFacts) {
        let cmdline = self
            .flags
            .text("--cmdline")
            .map(|text| (text.to_owned(), "desired.boot.cmdline"));
        let serials = ["serial_number", "system_serial_number"]
            .iter()
            .filter_map(|key| self.flags.option("--platform", key));
        for (text, field) in cmdline
            .into_iter()
            .chain(serials.map(|text| (text, "desired.vmm_args")))
        {
            let hint = lint::check_boot_hints(&text).filter(|_| vm.desired.cloud_init.is_some());
            self.warnings
                .extend(hint.map(|hint| hint.at(vm.origin.place(field))));
        }
        let mut warn = |field, cause, fix| {
            self.warnings.push(
                Diagnostic::warning(cause)
                    .fix(fix)
                    .at(vm.origin.place(field)),
            )
        };
        if self.flags.has("--firmware")
            && (self.flags.has("--cmdline") || self.flags.has("--initramfs"))
        {
            warn(
                "desired.boot",
                "under firmware the guest's boot loader chooses these",
                "add `kernel`, or remove `cmdline` and `initramfs`",
            );
        }
        if facts.arch == Arch::Riscv64
            && self
                .flags
                .text("--cmdline")
                .is_some_and(|text| text.contains("console=ttyS"))
        {
            warn(
                "desired.boot.cmdline",
                "on riscv64 the VMM's serial port hangs the guest, and is off",
                "use console=hvc0",
            );
        }
    }
}

fn mode(vm: &Spec, request: &Request) -> Result<Mode> {
    let mode = match (request.incoming, request.flags.has("--restore")) {
        (Some(_), true) => {
            return Err(
                Error::usage("--odorobo-incoming cannot stand beside --restore").fix("keep one"),
            );
        }
        (Some(cid), false) => Mode::Incoming(cid),
        (None, true) => {
            let url = request
                .flags
                .option("--restore", "source_url")
                .unwrap_or_default();
            let no_url = || {
                Error::usage("--restore needs a snapshot's folder")
                    .fix("write source_url=file:///PATH")
            };
            Mode::Restore(url.strip_prefix("file://").ok_or_else(no_url)?.into())
        }
        (None, false) => {
            return Ok(if vm.desired.boot.start == Some(false) {
                Mode::Create
            } else {
                Mode::Boot
            });
        }
    };
    if let Some(flag) = request
        .flags
        .0
        .iter()
        .find(|flag| !flag.configures_process())
    {
        let error = Error::usage(format!(
            "{} describes a VM, and a restored or migrated VM brings its own",
            flag.name
        ));
        return Err(error.fix("remove it"));
    }
    match (
        &mode,
        vm.desired.vsock.as_ref().map(|vsock| vsock.guest_cid),
    ) {
        (Mode::Incoming(Some(_)), None) => Err(Error::invalid(
            "--odorobo-incoming names a CID, and the manifest has no `vsock`",
        )),
        (Mode::Incoming(Some(cid)), Some(Some(own))) if own != *cid => Err(Error::invalid(
            format!("--odorobo-incoming names CID {cid}, and the manifest {own}"),
        )
        .fix("make them agree")),
        _ => Ok(mode),
    }
}

/// Refuses stock flags that collide with what the manifest sets up.
fn check_stock_flags(vm: &Spec, flags: &Flags) -> Result<()> {
    if vm.desired.vsock.is_some() && flags.has("--vsock") {
        return Err(Error::invalid(
            "--vsock cannot stand beside `desired.vsock`: a VM has one such device",
        )
        .fix("keep one of them"));
    }
    let seed = vm.desired.cloud_init.iter().map(|_| SEED_DISK_ID);
    let taken: Vec<_> = vm
        .desired
        .storage
        .iter()
        .map(|disk| &*disk.id)
        .chain(seed)
        .chain([VSOCK_ID])
        .collect();
    for flag in &flags.0 {
        if let Some(id) = flag
            .options()
            .and_then(|options| options.get("id"))
            .filter(|id| taken.contains(&&**id))
        {
            return Err(Error::invalid(format!(
                "{} has the id {id}, which the manifest uses",
                flag.name
            ))
            .fix("choose another"));
        }
    }
    if flags
        .all("--platform")
        .flat_map(|platform| platform.list("oem_strings"))
        .any(|item| item.starts_with("odorobo."))
    {
        return Err(Error::invalid(
            "OEM strings that start with `odorobo.` are set from the manifest",
        )
        .fix("remove them"));
    }
    Ok(())
}

/// The flags for the manifest's CPUs, memory, boot payload and disks.
fn machine(vm: &Spec, facts: &HostFacts) -> Flags {
    let (compute, boot) = (&vm.desired.compute, &vm.desired.boot);
    let mut flags = Flags::default();
    flags.push_options(
        "--cpus",
        Options::default()
            .with("boot", compute.vcpus)
            .with_some("max", compute.max_vcpus),
    );
    flags.push_options(
        "--memory",
        Options::default().with("size", compute.memory_bytes.bytes()),
    );
    for (name, path) in [
        ("--firmware", &boot.firmware),
        ("--kernel", &boot.kernel),
        ("--initramfs", &boot.initramfs),
    ] {
        path.iter()
            .for_each(|path| flags.push_text(name, &path.to_string_lossy()));
    }
    // A `|` or `>` block ends in a line break, which is no part of a command line.
    let cmdline = boot
        .cmdline
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty());
    cmdline
        .iter()
        .for_each(|text| flags.push_text("--cmdline", text));
    for (disk, path) in vm.desired.storage.iter().zip(&facts.disks) {
        let options = Options::default()
            .with("id", &disk.id)
            .with_path("path", path)
            .with("image_type", disk.format().name());
        let options = options
            .with_some("readonly", disk.read_only.then_some("on"))
            .with_some("backing_files", disk.base.as_ref().map(|_| "on"))
            .with_some(
                "serial",
                Some(&disk.id).filter(|id| id.len() <= MAX_DISK_SERIAL && id.is_ascii()),
            );
        flags.push_options("--disk", options);
    }
    flags
}
