//! Finds the VM that a user means by a name, an id or a manifest's path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::identity::{self, Adopt};
use odorobo_host::manifest_file;
use odorobo_host::registry::{Record, Registry};
use odorobo_host::resources::presence;
use odorobo_host::snapshots::Store;
use odorobo_model::diagnostic::{Diagnostic, Error, ErrorKind, Result};
use odorobo_model::spec::Checks;
use odorobo_model::text::closest;
use odorobo_model::values::VmId;

use super::handle::Machine;

/// A VM as the user names it.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    /// A name, an id or a manifest's path.
    pub given: &'a str,
    /// Whether a manifest counts even if another file describes its VM.
    pub adopt: Adopt,
}

impl Machine {
    pub fn find(vm: Named<'_>, env: &Environment, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let registry = Registry::open(&env.dirs()?)?;
        let id = resolve(&registry, vm, env, warnings)?;
        match registry.read(id)?.into_result()? {
            Some(record) => Ok(Self { registry, record }),
            None => Err(no_such_vm(vm.given)),
        }
    }

    /// As [`find`](Self::find), but a VM that runs without a valid record is found too, by its
    /// manifest. Nothing then shows that the file is that VM's, so it takes `--adopt`.
    pub fn find_to_stop(
        vm: Named<'_>,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let found = Self::find(vm, env, warnings);
        if found.is_err()
            && vm.adopt == Adopt::Yes
            && let Ok(machine) = Self::assumed(Path::new(vm.given), env)
            && machine.is_running()?
        {
            return Ok(machine);
        }
        found
    }

    fn assumed(manifest: &Path, env: &Environment) -> Result<Self> {
        let dirs = env.dirs()?;
        let spec = manifest_file::load_again(manifest, Checks::ManifestOnly, env)?;
        let registry = Registry::open(&dirs)?;
        // A record of a newer format is refused here too.
        registry.read(spec.id)?;
        let record = Record::assumed(&spec, dirs.vm_folder(spec.id));
        Ok(Self { registry, record })
    }

    /// The VM with this id, with its record as it is now.
    pub fn with_id(registry: &Registry, id: VmId) -> Result<Self> {
        match registry.read(id)?.into_result()? {
            Some(record) => Ok(Self {
                registry: registry.clone(),
                record,
            }),
            None => Err(no_such_vm(&id.to_string())),
        }
    }

    pub fn find_running(
        vm: Named<'_>,
        env: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let machine = Self::find(vm, env, warnings)?;
        machine.check_running()?;
        Ok(machine)
    }

    pub fn check_running(&self) -> Result<()> {
        if self.is_running()? {
            return Ok(());
        }
        let message = format!("{} is not running", self.name());
        Err(Error::not_found(message).fix("start it with `ch-odorobo run`"))
    }

    /// The file that the VM was last started or applied from, which must still describe it.
    pub fn manifest_path(&self, env: &Environment) -> Result<PathBuf> {
        let Some(path) = &self.record.applied.manifest_path else {
            let message = format!(
                "the manifest of {} came through a pipe or the library",
                self.name()
            );
            return Err(Error::not_found(message).fix("give the manifest in place of the name"));
        };
        if !path.exists() {
            let message = format!(
                "the manifest of {} is gone: {}",
                self.name(),
                path.display()
            );
            return Err(Error::not_found(message).fix("put it back, or give its new path"));
        }
        let id = self.record.id;
        if manifest_file::load_again(path, Checks::ManifestOnly, env)?.id != id {
            let message = format!(
                "{} now describes another VM than {}",
                path.display(),
                self.name()
            );
            let fix =
                format!("to keep this VM, write the line `id: {id}`; for the other, give the file");
            return Err(Error::conflict(message).fix(fix));
        }
        Ok(path.clone())
    }

    /// The manifest that the user has found this VM by, or else its own.
    pub fn manifest_named_by(&self, given: &str, env: &Environment) -> Result<PathBuf> {
        let is_name = given == self.name() && !looks_like_manifest(given);
        if !is_name && Path::new(given).is_file() {
            return Ok(given.into());
        }
        self.manifest_path(env)
    }
}

/// The manifest that the user means by a path, or by the name or the id of a registered VM.
///
/// A file comes first. A path that leads to none is returned as it is, for its reader to report.
pub fn manifest_of(given: PathBuf, env: &Environment) -> Result<PathBuf> {
    let is_file = given.metadata().is_ok_and(|file| !file.is_dir());
    let Some(name) = given.to_str().filter(|name| !is_file && *name != "-") else {
        return Ok(given);
    };
    let vm = Named {
        given: name,
        adopt: Adopt::No,
    };
    match Machine::find(vm, env, &mut Vec::new()) {
        Ok(machine) => machine.manifest_path(env),
        Err(_) if looks_like_manifest(name) || given.exists() => Ok(given),
        Err(error) => Err(error),
    }
}

/// The id of the VM that the user means.
///
/// An id comes first, then a file that looks like a manifest, then a name, and then any other file.
pub fn resolve(
    registry: &Registry,
    vm: Named<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<VmId> {
    let given = vm.given;
    if let Ok(id) = given.parse()
        && registry.has(id)
    {
        return Ok(id);
    }
    let is_file = Path::new(given).metadata().is_ok_and(|file| !file.is_dir());
    if is_file && looks_like_manifest(given) {
        return by_manifest(registry, vm, env, warnings);
    }

    match registry.ids_named(given)?.as_slice() {
        [id] => Ok(*id),
        [] if is_file => by_manifest(registry, vm, env, warnings),
        [] => {
            if let Some(error) = where_it_has_gone(registry, given) {
                return Err(error);
            }
            let names = all_names(registry)?;
            let fix = match closest(given, names.iter().map(String::as_str)) {
                Some(near) => format!("did you mean {near}?"),
                None => "give a name or an id from `ch-odorobo list`, or a manifest's path".into(),
            };
            Err(no_such_vm(given).fix(fix))
        }
        several => Err(several_vms(given, several)),
    }
}

/// As [`resolve`], but it also finds a VM that the registry no longer has, or has never had: by its
/// manifest, or by the name or the id that its fence or its snapshots give.
pub fn resolve_even_if_removed(
    registry: &Registry,
    vm: Named<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<VmId> {
    let error = match resolve(registry, vm, env, warnings) {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let given = vm.given;
    if Path::new(given).is_file() {
        return Ok(manifest_file::load_again(Path::new(given), Checks::ManifestOnly, env)?.id);
    }
    let mut ids = BTreeSet::from_iter(fenced_ids_for(registry, given));
    for store in Store::all(&env.dirs()?)? {
        let has_name = |name| {
            let catalogue = store.folder(name).catalogue();
            catalogue.is_ok_and(|catalogue| &*catalogue.manifest.desired.metadata.name == given)
        };
        if given.parse() == Ok(store.id) || store.names()?.iter().any(has_name) {
            ids.insert(store.id);
        }
    }
    match Vec::from_iter(ids).as_slice() {
        [] => Err(error),
        [id] => Ok(*id),
        several => Err(several_vms(given, several)),
    }
}

/// The VMs with this name or id that have a fence.
fn fenced_ids_for(registry: &Registry, given: &str) -> Vec<VmId> {
    let mut ids = registry.fenced_ids().unwrap_or_default();
    ids.retain(|id| {
        let fence = registry.stored_fence(*id).ok().flatten();
        given.parse() == Ok(*id) || fence.is_some_and(|fence| fence.name() == Some(given))
    });
    ids
}

/// The error for a VM that is not in the registry because of a migration.
fn where_it_has_gone(registry: &Registry, given: &str) -> Option<Error> {
    let id = *fenced_ids_for(registry, given).first()?;
    let fence = registry.fence(id).ok()??;
    Some(fence.refusal(id).with_kind(ErrorKind::NotFound))
}

fn several_vms(given: &str, ids: &[VmId]) -> Error {
    let ids: Vec<_> = ids.iter().map(VmId::to_string).collect();
    Error::conflict(format!("several VMs are called {given}"))
        .fix(format!("give one id: {}", ids.join(", ")))
}

fn looks_like_manifest(given: &str) -> bool {
    given.contains('/')
        || [".yaml", ".yml", ".json"]
            .iter()
            .any(|ending| given.ends_with(ending))
}

fn by_manifest(
    registry: &Registry,
    vm: Named<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<VmId> {
    let spec = manifest_file::load(Path::new(vm.given), Checks::ManifestOnly, env)?;
    identity::check_registered(&spec, vm.adopt, registry, warnings)?;
    if !registry.has(spec.id) {
        presence::check_not_unregistered(spec.id, registry, &env.dirs()?)?;
        if let Some(error) = where_it_has_gone(registry, &spec.id.to_string()) {
            return Err(error);
        }
        return Err(no_such_vm(vm.given).fix("start it with `ch-odorobo run`"));
    }
    Ok(spec.id)
}

/// A VM whose record cannot be read has no name, and is left out.
fn all_names(registry: &Registry) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for id in registry.ids()? {
        if let Some(record) = registry.readable_record(id) {
            names.push(record.name);
        }
    }
    Ok(names)
}

fn no_such_vm(given: &str) -> Error {
    Error::not_found(format!("there is no VM {given} on this host"))
}
