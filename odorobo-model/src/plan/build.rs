//! Puts a [`Plan`] together: the manifest first, the user's flags over it, and then what we add.

use super::inputs::{HostFacts, StartOptions};
use super::mode::Mode;
use super::resources::{CidRequest, DiskImage, Resources, StockDisk};
use super::slots::{self, NicSlots};
use super::sockets::Sockets;
use super::{consoles, defaults, devices, requirements, stock_flags, warnings};
use crate::config::{VmConfig, Vsock};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::manifest::VSOCK_ID;
use crate::spec::Spec;
use crate::values::Cid;

/// A PCI segment has 32 slots. The VMM takes two of the first, for its host bridge and its source of
/// entropy.
const FREE_PCI_SLOTS: usize = 30;

/// All that a launch will do.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How the VMM gets its VM.
    pub mode: Mode,
    /// The VM's configuration, as a boot would use it. It lacks the manifest's vsock device, whose
    /// CID is not known until it is leased: see [`config_with`](Self::config_with).
    pub config: VmConfig,
    /// What the host must provide.
    pub resources: Resources,
    /// The slots that the manifest's NICs are pinned to.
    pub nic_slots: NicSlots,
    /// What is allowed, but is probably not meant.
    pub warnings: Vec<Diagnostic>,
}

impl Plan {
    /// Plans a start of `spec` on the host that `facts` describes.
    pub fn new(spec: &Spec, options: &StartOptions, facts: &HostFacts) -> Result<Self> {
        let vmm_args = stock_flags::checked_vmm_args(spec, &options.stock_flags)?;
        let mode = Mode::choose(spec, options)?;
        let mut resources = Resources {
            folder: facts.folder.clone(),
            sockets: Sockets::default(),
            cid: cid_request(spec, options),
            disks: disk_images(spec, facts, &mode),
            stock_disks: Vec::new(),
            taps: Vec::new(),
            passts: Vec::new(),
        };

        let mut config = devices::machine(spec, &resources.disks);
        config.nics = devices::nics(spec, [&vmm_args, &options.stock_flags], &mut resources);
        config.add_stock_flags(&vmm_args);
        config.add_stock_flags(&options.stock_flags);
        devices::make_room_for_memory(spec, &mut config.memory);
        resources.stock_disks = stock_disks(spec, &vmm_args, &options.stock_flags);

        // The seed is the last disk, so that the guest's own disks keep their names.
        if spec.desired.cloud_init.is_some() {
            config.disks.push(devices::seed_disk(&facts.folder));
        }
        config.add(&VmConfig {
            platform: devices::identity(spec),
            ..VmConfig::default()
        });
        consoles::add_defaults(&mut config, facts);
        defaults::pin(&mut config, facts.arch);
        check_vcpus(&config)?;
        check_device_count(spec, &config)?;
        config.add(&requirements::of(spec, &config, &resources, facts)?);

        resources.sockets = Sockets::of(spec, &config, &facts.folder);
        let passt_sockets = resources.passts.iter().map(|passt| passt.socket.as_path());
        resources
            .sockets
            .check(passt_sockets, spec, &facts.folder)?;

        let mut warnings = warnings::find(spec, &config, &resources, facts.arch);
        let nic_slots = slots::pin_nics(spec, &mut config, &facts.nic_slots, &mut warnings);
        Ok(Self {
            mode,
            config,
            resources,
            nic_slots,
            warnings,
        })
    }

    /// The whole VM, given the CID that was leased for it.
    pub fn config_with(&self, cid: Option<Cid>) -> VmConfig {
        let mut config = self.config.clone();
        if let Some(cid) = cid
            && let Some(socket) = &self.resources.sockets.vsock
            && config.vsock.is_none()
        {
            config.vsock = Some(Vsock {
                cid: Some(cid.into()),
                socket: Some(socket.clone()),
                id: Some(VSOCK_ID.into()),
                ..Vsock::default()
            });
        }
        config
    }

    /// The VMM's arguments, given the CID that was leased.
    ///
    /// Unless the VMM is to boot the VM, the arguments only configure the VMM's process. A kernel
    /// beside `--restore` would make the VMM boot afresh and ignore the snapshot.
    pub fn arguments(&self, cid: Option<Cid>) -> Vec<String> {
        if self.mode == Mode::Boot {
            self.config_with(cid).to_arguments()
        } else {
            self.config.process_part().to_arguments()
        }
    }
}

fn cid_request(spec: &Spec, options: &StartOptions) -> Option<CidRequest> {
    let vsock = spec.desired.vsock.as_ref()?;
    let incoming_cid = options.incoming.and_then(|incoming| incoming.cid);
    Some(CidRequest {
        exactly: incoming_cid.or(vsock.guest_cid),
        place: spec.origin.place("desired.vsock.guest_cid"),
    })
}

fn disk_images(spec: &Spec, facts: &HostFacts, mode: &Mode) -> Vec<DiskImage> {
    let mut images = Vec::new();
    for (index, (storage, path)) in spec.desired.storage.iter().zip(&facts.disks).enumerate() {
        let field = format!("desired.storage[{index}]");
        let mut storage = storage.clone();
        let wanted_base = storage.base.clone();
        let mut download = spec.downloads.get(&*storage.id).cloned();
        if let Some(earlier) = facts.earlier_bases.get(&*storage.id) {
            storage.base = Some(earlier.clone());
            download = None;
        }
        images.push(DiskImage {
            wanted_base,
            download,
            place_of_base: spec.origin.place_of_item(&field, "base"),
            path: path.clone(),
            may_create: !mode.resumes(),
            is_declared_raw: spec.declared_raw.contains(&*storage.id),
            place: spec.origin.place_of_item(&field, "uri"),
            storage,
        });
    }
    images
}

fn stock_disks(spec: &Spec, vmm_args: &VmConfig, command_line: &VmConfig) -> Vec<StockDisk> {
    let mut disks = Vec::new();
    for (flags, place) in [
        (vmm_args, Some(spec.origin.place("desired.vmm_args"))),
        (command_line, None),
    ] {
        for disk in &flags.disks {
            if let Some(path) = &disk.path {
                disks.push(StockDisk {
                    path: path.clone(),
                    read_only: disk.readonly == Some(true),
                    image_type: disk.image_type,
                    lacks_image_type: disk.lacks_image_type(),
                    place: place.clone(),
                });
            }
        }
    }
    disks
}

fn check_vcpus(config: &VmConfig) -> Result<()> {
    if let (Some(boot), Some(max)) = (config.cpus.boot, config.cpus.max)
        && boot > max
    {
        let message = format!("{boot} vCPUs are asked for, and at most {max}");
        return Err(Error::invalid(message).fix("raise `max_vcpus`, or max= in --cpus"));
    }
    Ok(())
}

/// Fails if the devices do not fit on the first PCI segment. `config` does not have the manifest's
/// vsock device yet, so that is counted separately.
fn check_device_count(spec: &Spec, config: &VmConfig) -> Result<()> {
    let has_virtio_mem = config.memory.has_virtio_mem();
    let count = config.devices_on_first_segment()
        + usize::from(spec.desired.vsock.is_some())
        + usize::from(has_virtio_mem);
    if count <= FREE_PCI_SLOTS {
        return Ok(());
    }
    let message = format!(
        "the VM has {count} devices, its seed and vsock among them, \
         and the VMM has room for {FREE_PCI_SLOTS}"
    );
    let fix = "remove disks or NICs, or give some in `vmm_args` with pci_segment=";
    let field = if spec.desired.networks.len() > spec.desired.storage.len() {
        "desired.networks"
    } else {
        "desired.storage"
    };
    Err(Error::invalid(message)
        .fix(fix)
        .at(spec.origin.place(field)))
}
