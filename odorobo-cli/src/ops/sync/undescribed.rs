//! The registered VMs that none of the manifests describes. Those whose file is gone can be pruned.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use odorobo_host::deadline::Deadline;
use odorobo_host::files;
use odorobo_host::registry::{Record, Stored};
use odorobo_host::removal::{self, Disks};
use odorobo_model::diagnostic::{Diagnostic, Error, Place, Result};
use odorobo_model::values::VmId;

use super::context::Context;
use super::manifests::FoundFiles;
use super::power;
use super::report::{Action, VmReport};
use crate::machine::Machine;
use crate::ops::labels;

/// What the manifests say of which VM is which.
#[derive(Default)]
pub struct Described {
    pub ids: HashSet<VmId>,
    /// For each manifest's real path, the VMs that it described earlier and that the user has kept
    /// with `--adopt`.
    pub earlier_vms: HashMap<PathBuf, Vec<VmId>>,
}

/// A VM whose manifest lay in one of the folders, and is gone.
pub struct Orphan {
    pub machine: Machine,
    pub report: VmReport,
}

#[derive(Default)]
pub struct Undescribed {
    pub orphans: Vec<Orphan>,
    /// Under `--prune`, the VMs whose record cannot be read, so that it is not known whether they
    /// are orphans.
    pub unreadable: Vec<VmReport>,
    /// The files that no longer describe their VM.
    pub errors: Vec<Diagnostic>,
}

pub fn find(
    found: &FoundFiles,
    described: &Described,
    context: &Context<'_>,
) -> Result<Undescribed> {
    let others = found.folders.iter().flat_map(|folder| &folder.others);
    let other_files: HashSet<_> = others.map(|path| context.cache.real_path(path)).collect();

    let mut unused_files = Vec::from_iter(&other_files);
    unused_files.retain(|path| !context.cache.is_used(path));

    let mut undescribed = Undescribed::default();
    for id in context.registry.ids()? {
        if described.ids.contains(&id) {
            continue;
        }
        let record = match context.registry.read(id).and_then(Stored::into_result) {
            Ok(Some(record)) => record,
            Err(error) if context.options.prune => {
                let mut report = VmReport::new(id, id.to_string(), None);
                report.fail(error);
                undescribed.unreadable.push(report);
                continue;
            }
            Ok(None) | Err(_) => continue,
        };
        let Some(path) = &record.applied.manifest_path else {
            continue;
        };
        let path = files::real_path(path);
        if let Some(accepted) = described.earlier_vms.get(&path) {
            if !accepted.contains(&id) {
                undescribed.errors.push(describes_another(&path, &record));
            }
        } else if other_files.contains(&path) {
            undescribed.errors.push(is_no_manifest(&path, &record));
        } else if found.roots.iter().any(|root| path.starts_with(root)) && files::is_gone(&path) {
            if let Some(error) = sign_of_a_mistake(&path, &record, &unused_files, context) {
                undescribed.errors.push(error);
            } else if labels::has_all(&record.desired().metadata.labels, &context.options.labels) {
                undescribed.orphans.push(Orphan::of(record, context));
            }
        }
    }
    Ok(undescribed)
}

/// Looks for a sign that a missing manifest was not deleted on purpose: a broken link on its path,
/// or an unused file with its name or its VM's id.
fn sign_of_a_mistake(
    path: &Path,
    record: &Record,
    unused_files: &[&PathBuf],
    context: &Context<'_>,
) -> Option<Diagnostic> {
    let Record { id, name, .. } = record;
    if let Some(link) = path
        .ancestors()
        .find(|folder| folder.is_symlink() && !folder.exists())
    {
        let message = format!(
            "this link leads nowhere, and the manifest of the VM {name} ({id}) lay behind it"
        );
        return Some(
            Diagnostic::error(message)
                .fix("mount its target; or delete the link, and --prune removes the VM")
                .at(Place::of_file(link)),
        );
    }
    let id_text = id.to_string();
    let has_id = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(&id_text);
    for file in unused_files {
        if file.file_stem() == path.file_stem()
            || context.cache.inspect(file, has_id).unwrap_or(false)
        {
            return Some(is_no_manifest(file, record));
        }
    }
    None
}

fn describes_another(path: &Path, record: &Record) -> Diagnostic {
    let Record { id, name, .. } = record;
    let message = format!(
        "this file described the VM {name} ({id}), which is still registered; \
         its new name or id makes another VM"
    );
    let fix = format!(
        "to keep that VM, write the line `id: {id}`; to drop it, `stop` and `rm` it by that id"
    );
    Diagnostic::error(message).fix(fix).at(Place::of_file(path))
}

fn is_no_manifest(path: &Path, record: &Record) -> Diagnostic {
    let Record { id, name, .. } = record;
    Diagnostic::error(format!(
        "this file seems to be the manifest of the VM {name} ({id}), and has no `api_version`"
    ))
    .fix("mend it; or delete it, and --prune removes the VM")
    .at(Place::of_file(path))
}

impl Orphan {
    fn of(record: Record, context: &Context<'_>) -> Self {
        let manifest = record.applied.manifest_path.clone();
        let mut report = VmReport::new(record.id, record.name.clone(), manifest);
        let machine = Machine {
            registry: context.registry.clone(),
            record,
        };
        if !context.options.prune {
            report
                .notes
                .push("its manifest is gone; --prune stops and removes it".to_owned());
            return Self { machine, report };
        }

        report.action = Action::Prune;
        for disk in machine.record.disks() {
            report
                .notes
                .push(format!("its disk stays: {}", disk.path.display()));
        }
        if context.options.dry_run
            && let Err(error) = machine.vmm(Deadline::in_seconds(15))
        {
            report.fail(error);
        }
        Self { machine, report }
    }

    /// Stops and removes the VM, if that is planned.
    pub fn prune(&mut self, context: &Context<'_>) {
        if self.report.action == Action::Prune
            && let Err(error) = self.stop_and_remove(context)
        {
            self.report.fail(error);
        }
    }

    fn stop_and_remove(&mut self, context: &Context<'_>) -> Result<()> {
        let id = self.report.id;
        let Some(record) = context.registry.read(id)?.into_result()? else {
            // An `rm` was faster.
            return Ok(());
        };
        let path = &record.applied.manifest_path;
        if *path != self.report.manifest || !path.as_deref().is_some_and(files::is_gone) {
            return Err(Error::conflict("it has a manifest again").fix("run `sync` again"));
        }
        context.registry.check_not_in_transit(id)?;
        self.machine.record = record;

        let unit_changes = power::unit_changes(None, false, Some(&self.machine), context);
        power::stop(&self.machine, context, &mut |_| {})?;
        self.report.changed = true;
        power::change_units(&unit_changes)?;
        removal::remove(&context.registry, id, Disks::Keep, &context.dirs)?;
        Ok(())
    }
}
