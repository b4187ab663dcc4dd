//! Checks that an offered VM can run on this host. Nothing here changes the host.

use std::fs;
use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::identity::{self, Adopt};
use odorobo_host::launch::{PlannedLaunch, Request, gather_facts};
use odorobo_host::manifest_file;
use odorobo_host::registry::{Fence, Record, Registry, TicketState};
use odorobo_host::resources::{addresses, presence};
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Place, Result};
use odorobo_model::migration::{check_releases, differing_sections, portable_manifest};
use odorobo_model::plan::{Incoming, StartOptions};
use odorobo_model::release::Release;
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::VmId;

use super::files::{PlacedFile, place_files};
use crate::machine::Unit;
use crate::ops::migrate::messages::{Found, LiveOffer, Offer};
use crate::vmm_program::VmmProgram;

/// An offer that this host can take.
pub struct CheckedOffer {
    pub offer: Offer,
    pub spec: Spec,
    /// The start that the VM is to have.
    pub request: Request,
    /// One for each offered file.
    pub files: Vec<PlacedFile>,
}

/// Checks the offer. The error has as many faults as can be found at once.
pub fn check(
    offer: Offer,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<CheckedOffer> {
    let architecture = std::env::consts::ARCH;
    if offer.architecture != architecture {
        let message = format!(
            "the architecture is {architecture}, and the VM's is {}",
            offer.architecture
        );
        return Err(Error::host(message).fix("choose another host"));
    }
    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    check_not_here(&registry, offer.id, env)?;
    let stored = registry.read(offer.id)?;
    let record = stored.valid();
    let request = request_for(&offer, record)?;
    let spec = load(&offer, &request.manifest, env)?;
    identity::check(&spec, None, Adopt::No, &registry, warnings)?;

    let mut errors = Vec::new();
    let mut note = |outcome: Result<()>| {
        if let Err(error) = outcome {
            errors.extend(error.into_diagnostics());
        }
    };
    note(check_same_manifest(&offer, &spec, warnings));
    note(check_vmm(&offer, env));
    note(check_cid(&offer, &registry));
    note(check_memory(&offer));
    note(addresses::check(&spec, &registry, warnings));
    if let Some(live) = &offer.live {
        note(check_paths(live, &dirs.runtime));
    }
    let facts = gather_facts(&spec, &dirs);
    let mut planned = PlannedLaunch::of_spec(spec, &request.options, facts, registry)?;
    let (files, refusal) = place_files(&offer, &planned, env)?;
    if let Some(refusal) = refusal {
        errors.extend(refusal.into_diagnostics());
    }
    leave_out_absent_disks(&mut planned, &offer, &files);
    if let Some(refusal) = planned.rehearse(None, env, warnings).refusal {
        errors.extend(refusal.into_diagnostics());
    }

    if errors.iter().any(Diagnostic::is_error) {
        return Err(Error::from_all(ErrorKind::Conflict, errors));
    }
    Ok(CheckedOffer {
        offer,
        spec: planned.spec,
        request,
        files,
    })
}

/// Removes from the plan each disk that has yet to arrive or has been refused, since the checks of a
/// start would fail on it.
fn leave_out_absent_disks(planned: &mut PlannedLaunch, offer: &Offer, files: &[PlacedFile]) {
    let resources = &mut planned.plan.resources;
    for (file, placed) in offer.files.iter().zip(files) {
        if placed.found == Found::Nothing {
            resources
                .disks
                .retain(|disk| file.disk_id.as_deref() != Some(&*disk.storage.id));
            resources.stock_disks.retain(|disk| disk.path != file.path);
        }
    }
}

/// Fails if the VM runs here, or if this host may still own it. The remains of an earlier attempt
/// that was never committed do not count.
pub fn check_not_here(registry: &Registry, id: VmId, env: &Environment) -> Result<()> {
    let runs_here = registry.is_leased(id)? || presence::runs_in(&env.dirs()?.vm_folder(id))?;
    match registry.fence(id)? {
        Some(Fence::Arriving(arrival))
            if registry.ticket_state(id, arrival.ticket)? != Some(TicketState::Accepted) =>
        {
            Ok(())
        }
        Some(Fence::Leaving(_)) => {
            Err(Error::conflict("the VM is leaving this very host").fix("name another host"))
        }
        None | Some(Fence::Left(_)) if !runs_here => Ok(()),
        None | Some(Fence::Left(_)) => Err(Error::conflict(format!(
            "the VM {} is running already",
            registry.describe(id)
        ))
        .fix("name another host; or, if two copies run, stop the wrong one at once")),
        Some(fence) => Err(fence.refusal(id)),
    }
}

/// The start that the VM is to have here. Its manifest is the one that the user names, or else the
/// one that this host last used, or else the one at the source's path.
fn request_for(offer: &Offer, record: Option<&Record>) -> Result<Request> {
    let known = record.and_then(|record| record.applied.manifest_path.clone());
    let candidates = [
        offer.named_manifest.clone(),
        known.filter(|path| path.exists()),
        offer.manifest_path.clone(),
    ];
    let Some(manifest) = candidates.into_iter().flatten().next() else {
        return Err(Error::not_found(
            "the VM's manifest came through a pipe or the library, so its path here is not known",
        )
        .fix("give --target-manifest PATH"));
    };
    let options = StartOptions {
        stock_flags: VmConfig::from_arguments(&offer.flags, Path::new("/"))?,
        incoming: offer.live.as_ref().map(|_| Incoming {
            cid: offer.heritage.cid,
        }),
    };
    Ok(Request {
        manifest,
        options,
        adopt: Adopt::No,
    })
}

fn load(offer: &Offer, path: &Path, env: &Environment) -> Result<Spec> {
    if !path.is_file() {
        return Err(Error::not_found(format!("there is no manifest at {}", path.display())).fix(
            "copy it there, with its fragments, payloads and kernel; or give its full path as --target-manifest PATH",
        ));
    }
    // If the VM has a unit, only that unit has its credentials.
    let has_unit = Unit::for_manifest(path).is_some();
    let load = |checks| manifest_file::load_again(path, checks, env);
    let spec = if offer.live.is_some() {
        // A running guest has taken its seed already, so its payloads need not be checked. That way
        // of loading cannot pass over a missing credential.
        match load(Checks::ReadOnly) {
            Err(_) if has_unit => load(Checks::AllowMissingCredentials)?,
            loaded => loaded?,
        }
    } else if has_unit {
        load(Checks::AllowMissingCredentials)?
    } else {
        load(Checks::All)?
    };
    if spec.id != offer.id {
        let message = format!(
            "this is the manifest of the VM {}, and not of {}",
            spec.id, offer.id
        );
        return Err(Error::conflict(message)
            .fix("copy the VM's own manifest there")
            .at(Place::of_file(path)));
    }
    Ok(spec)
}

fn check_same_manifest(offer: &Offer, spec: &Spec, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let place = spec.origin.place_at(None);
    if !spec.desired.state.is_running() && !offer.stays_stopped {
        let warning =
            Diagnostic::warning("it says `state: stopped`, so the next `sync` will stop the VM");
        warnings.push(
            warning
                .fix("remove that line once the VM has arrived")
                .at(place.clone()),
        );
    }
    let mut differences =
        differing_sections(&offer.portable_manifest, &portable_manifest(&spec.desired));
    let seed = spec.seed.as_ref().map(|seed| seed.summary.digest);
    if !spec.missing.is_empty() {
        let warning = Diagnostic::warning(
            "the seed is not compared, since only the VM's unit has its credentials",
        );
        warnings.push(warning.at(place.clone()));
    } else if seed != offer.seed {
        differences.push("the digest of its seed".to_owned());
    }
    if differences.is_empty() {
        return Ok(());
    }
    let message = format!(
        "it differs from the VM's manifest in {}",
        differences.join(", ")
    );
    Err(Error::conflict(message)
        .fix("copy the manifest there again, with its fragments and payloads")
        .at(place))
}

fn check_vmm(offer: &Offer, env: &Environment) -> Result<()> {
    let vmm = VmmProgram::find(env)?;
    let Some(source) = offer.live.as_ref().and_then(|live| live.release) else {
        return Ok(());
    };
    match Release::from_version(&vmm.version()?) {
        Some(target) => check_releases(source, target),
        None => Err(
            Error::host(format!("{} does not tell its version", vmm.path.display()))
                .fix("use --offline"),
        ),
    }
}

fn check_cid(offer: &Offer, registry: &Registry) -> Result<()> {
    if let Some(cid) = offer.heritage.cid
        && let Some(holder) = registry.other_holder_of(cid, offer.id)?
    {
        let message = format!(
            "the VM's CID {cid} is taken by the VM {}",
            registry.describe(holder)
        );
        return Err(
            Error::conflict(message).fix("give one of the two another `guest_cid`, and restart it")
        );
    }
    Ok(())
}

fn check_memory(offer: &Offer) -> Result<()> {
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let figure = |key: &str| {
        let rest = meminfo.lines().find_map(|line| line.strip_prefix(key))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    let free_kib = if offer.has_huge_pages {
        // This counts pages of every size, of which some may be in use.
        figure("Hugetlb:")
    } else {
        figure("MemAvailable:")
    };
    match free_kib {
        Some(free) if !offer.stays_stopped && free < offer.memory_bytes >> 10 => {
            let message = format!(
                "the VM has {} MiB of memory, and only {} MiB are available for it",
                offer.memory_bytes >> 20,
                free >> 10
            );
            Err(Error::host(message).fix("free some memory there, or choose another host"))
        }
        Some(_) | None => Ok(()),
    }
}

/// Checks the paths in the running VMM's configuration, which stay the same on this host.
fn check_paths(live: &LiveOffer, runtime: &Path) -> Result<()> {
    if live.runtime_folder != runtime {
        let message = format!(
            "the runtime folder is {}, and the running VM needs {}",
            runtime.display(),
            live.runtime_folder.display()
        );
        return Err(
            Error::host(message).fix("log in as the same user on both hosts, or use --offline")
        );
    }
    if let Some(path) = live.boot_files.iter().find(|path| !path.exists()) {
        let message = format!(
            "the running VM needs {} when its guest reboots",
            path.display()
        );
        return Err(Error::host(message).fix("copy it there"));
    }
    Ok(())
}
