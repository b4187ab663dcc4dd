//! Makes the source's own checks, describes the VM to the target, and judges the target's answer.

use std::path::Path;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_host::image::identity::MarkedDisk;
use odorobo_host::image::sparse::Image;
use odorobo_host::launch::gather_facts;
use odorobo_host::registry::{Heritage, KnownDisk, Ticket};
use odorobo_host::volume::is_block_device;
use odorobo_model::config::{VmConfig, VmInfo, VmState};
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::migration::{check_source_release, portable_manifest};
use odorobo_model::release::Behaviour;
use odorobo_model::spec::Spec;
use odorobo_model::values::Arch;

use super::options::Options;
use super::ssh::Target;
use crate::machine::{Machine, Unit, VmDisk, Vmm};
use crate::ops::edits::CurrentManifest;
use crate::ops::migrate::messages::{FileRole, Found, LiveOffer, Offer, OfferedFile, Order, Reply};
use crate::ops::random::random;
use crate::ops::restart;
use crate::ops::status::{Detail, VmReport};
use crate::ops::tally::Tally;

const API_SECONDS: u64 = 15;

/// A migration that has passed the source's checks, and is yet to be offered to the target.
pub struct Proposal {
    offer: Offer,
    /// The target recognises a shared disk by its mark, which lasts until this is dropped.
    marks: Vec<MarkedDisk>,
}

/// A migration that has passed the checks of both hosts.
pub struct Agreed {
    /// The files to send, in order.
    pub to_copy: Vec<OfferedFile>,
    pub needs_freeze: bool,
    pub memory_bytes: u64,
    pub stays_stopped: bool,
}

impl Proposal {
    pub fn new(
        machine: &Machine,
        ticket: Ticket,
        options: &Options,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let record = &machine.record;
        let vmm = machine.settled_vmm(Deadline::in_seconds(API_SECONDS))?;
        let mut flags = restart::flags_of_last_start(machine)?;
        restart::check_no_descriptors(machine, &flags)
            .map_err(|error| error.fix("move it with the program that started it"))?;

        // A live migration takes the VM as it runs. After an offline one it starts from its manifest.
        let mut spec = record.spec_of(record.desired());
        let mut seed = record.applied.seed.clone();
        let mut live = None;
        let disks;
        if options.offline {
            let current = CurrentManifest::of(record, env);
            spec = current.edited.unwrap_or(spec);
            seed = current.seed;
            disks = disks_of_next_start(machine, &spec, env)?;
        } else {
            let info = running_guest(machine, &vmm)?;
            disks = machine.disks(&vmm)?;
            check_nothing_pending(machine, env)?;
            live = Some(live_offer(machine, info, &disks, options, warnings)?);
            warnings.extend(warning_of_dropped_flags(&flags));
            flags = flags.process_part();
        }
        warnings.extend(machine.warnings_of_other_data());

        let running_memory = vmm
            .info()
            .filter(|_| live.is_some())
            .and_then(|info| info.actual_memory);
        let stock_memory = record.stock_flags().unwrap_or_default().memory;
        let manifest_path = record.applied.manifest_path.clone();
        let unit = machine
            .unit()
            .or_else(|| Unit::for_manifest(manifest_path.as_deref()?));
        let offer = Offer {
            id: record.id,
            name: record.name.clone(),
            ticket,
            host: host_name(),
            architecture: std::env::consts::ARCH.to_owned(),
            named_manifest: options.target_manifest.clone(),
            manifest_path,
            portable_manifest: portable_manifest(&spec.desired),
            seed: seed.map(|seed| seed.digest),
            heritage: Heritage::of(record),
            memory_bytes: running_memory
                .or(stock_memory.size)
                .unwrap_or(spec.desired.compute.memory_bytes.bytes()),
            has_huge_pages: stock_memory.hugepages == Some(true),
            flags: flags.to_arguments(),
            starts_at_boot: unit.is_some_and(|unit| unit.is_enabled()),
            stays_stopped: matches!(vmm, Vmm::Absent) && !spec.desired.state.is_running(),
            files: Vec::new(),
            live,
        };
        let mut proposal = Self {
            offer,
            marks: Vec::new(),
        };
        for disk in &disks {
            proposal.add_disk(machine, disk)?;
        }
        Ok(proposal)
    }

    /// Offers the disk's base, if it has one, and then the disk.
    fn add_disk(&mut self, machine: &Machine, disk: &VmDisk) -> Result<()> {
        if let Some(base) = &disk.base {
            self.add_file(machine, disk, base, FileRole::Base)?;
        }
        let role = if disk.is_writable {
            FileRole::WritableDisk
        } else {
            FileRole::ReadOnlyDisk
        };
        self.add_file(machine, disk, &disk.path, role)
    }

    fn add_file(
        &mut self,
        machine: &Machine,
        disk: &VmDisk,
        path: &Path,
        role: FileRole,
    ) -> Result<()> {
        let marked = MarkedDisk::new(path, random()?)?;
        let created = machine
            .registry
            .created_disks(machine.record.id)
            .unwrap_or_default();
        self.offer.files.push(OfferedFile {
            disk_id: disk.id.clone(),
            role,
            path: path.to_owned(),
            is_device: is_block_device(path),
            bytes: Image::open(path)?.data_bytes(),
            mark: marked.mark.clone(),
            is_created: created
                .iter()
                .any(|disk| disk.path == path && disk.is_there()),
        });
        self.marks.push(marked);
        Ok(())
    }

    /// Has the target make its checks, and compares the files of which it has copies.
    pub fn agree(
        self,
        target: &mut Target,
        tally: &Tally<'_>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Agreed> {
        let Self { offer, marks } = self;
        let offered = offer.files.clone();
        let mut agreed = Agreed {
            to_copy: Vec::new(),
            needs_freeze: offer.live.as_ref().is_some_and(|live| live.is_frozen),
            memory_bytes: offer.memory_bytes,
            stays_stopped: offer.stays_stopped,
        };
        let Reply::Checked {
            files,
            warnings: from_target,
        } = target.ask(&Order::Check(Box::new(offer)), tally)?
        else {
            return Err(target.unexpected_reply());
        };
        drop(marks);
        warnings.extend(from_target.on(&target.host).into_diagnostics());

        let mut errors = Vec::new();
        for (file, found) in offered.into_iter().zip(files) {
            match found {
                Found::Same => {}
                Found::Nothing => agreed.to_copy.push(file),
                Found::Copy(digest) => {
                    let own = Image::open(&file.path)?.digest(&mut |_| tally.check_signal())?;
                    if own != digest {
                        errors.push(other_content(&target.host, &file.path));
                    }
                }
            }
        }
        if !errors.is_empty() {
            return Err(Error::from_all(ErrorKind::Conflict, errors));
        }
        Ok(agreed)
    }
}

fn other_content(host: &str, path: &Path) -> Diagnostic {
    let message = format!(
        "on {host}: the file in the place of {} has other content",
        path.display()
    );
    Diagnostic::error(message).fix("give it the same file, or have its manifest name one")
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    name.trim().to_owned()
}

fn running_guest<'a>(machine: &Machine, vmm: &'a Vmm) -> Result<&'a VmInfo> {
    let refusal = |cause: String| Error::conflict(cause).fix("use --offline");
    if Behaviour::CannotSaveMemory.is_possible_on(Arch::HOST) {
        return Err(refusal(
            "on this architecture the VMM cannot move a running guest".to_owned(),
        ));
    }
    let info = vmm.info().filter(|info| info.state.has_guest());
    info.ok_or_else(|| refusal(format!("{} is not running", machine.name())))
}

/// Fails if the VM has an edit pending. The target would record its manifest as applied, so the
/// edit would be lost.
fn check_nothing_pending(machine: &Machine, env: &Environment) -> Result<()> {
    let Some(report) = VmReport::of(&machine.registry, machine.record.id, Detail::Brief, env)
    else {
        return Ok(());
    };
    let cause = match report.observed.pending.first() {
        Some(edit) => format!("an edit is pending ({})", edit.summary()),
        None if report.observed.reboot_required => "a reboot is pending".to_owned(),
        None => return Ok(()),
    };
    Err(Error::conflict(format!("{} does not run as its manifest says: {cause}", machine.name()))
        .fix("settle that with `apply` or `restart`; or use --offline, which starts it from its manifest"))
}

fn live_offer(
    machine: &Machine,
    info: &VmInfo,
    disks: &[VmDisk],
    options: &Options,
    warnings: &mut Vec<Diagnostic>,
) -> Result<LiveOffer> {
    let release = machine.api(Deadline::in_seconds(API_SECONDS))?.release();
    if !options.allow_old_vmm {
        check_source_release(release, Arch::HOST)?;
    }
    let unflushed = machine.disk_that_needs_freeze(disks);
    if let Some(disk) = unflushed {
        if info.state != VmState::Running {
            return Err(cannot_freeze(machine, &disk.path, "it is paused"));
        }
        if machine.agent().is_err() {
            return Err(cannot_freeze(machine, &disk.path, "it has no agent"));
        }
        warnings.push(Diagnostic::warning(format!(
            "the guest's filesystems are frozen for the whole migration, since before v54 the VMM does not flush {}",
            disk.path.display()
        )));
    }
    let payload = &info.config.payload;
    let boot_files = [&payload.kernel, &payload.initramfs, &payload.firmware];
    Ok(LiveOffer {
        release,
        runtime_folder: machine.record.launched.folder.runtime().to_owned(),
        boot_files: boot_files.into_iter().flatten().cloned().collect(),
        is_frozen: unflushed.is_some(),
    })
}

fn cannot_freeze(machine: &Machine, disk: &Path, cause: &str) -> Error {
    let message = format!(
        "the target would lack completed writes to {}: before v54 the VMM does not flush a qcow2 disk \
         unless its guest is frozen, and {} cannot be frozen: {cause}",
        disk.display(),
        machine.name()
    );
    Error::guest(message).fix("use --offline")
}

fn warning_of_dropped_flags(flags: &VmConfig) -> Option<Diagnostic> {
    let flag = flags.first_vm_flag()?;
    let message = format!(
        "the guest keeps its {flag} until its next start on the target, which will lack that flag"
    );
    Some(Diagnostic::warning(message).fix("move it to `vmm_args`"))
}

/// The disks that the VM's next start would use: those of the manifest that exist, and those that
/// the stock flags of the last start named.
fn disks_of_next_start(machine: &Machine, spec: &Spec, env: &Environment) -> Result<Vec<VmDisk>> {
    let recorded = machine.record.disks();
    let paths = gather_facts(spec, &env.dirs()?).disks;
    let mut known = Vec::new();
    for (storage, path) in spec.desired.storage.iter().zip(paths) {
        // A disk that the VM has had must not be missing. Any other is created on the target.
        if path.exists() || recorded.iter().any(|disk| disk.path == path) {
            known.push(KnownDisk::of_storage(storage, path));
        }
    }
    known.extend(recorded.iter().filter(|disk| disk.id.is_none()).cloned());
    let flags = machine.record.stock_flags().unwrap_or_default();
    let mut disks = Vec::new();
    for disk in &known {
        // If the VMM has a file open that has since been deleted or replaced, its data would be
        // lost when the VM stops.
        if machine.is_running()?
            && let Some(open) = recorded.iter().find(|open| open.path == disk.path)
        {
            machine.check_still_in_place(open)?;
        }
        disks.push(VmDisk::of(disk, &flags)?);
    }
    Ok(disks)
}
