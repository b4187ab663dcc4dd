//! A model of which file and which disk each VM owns. It knows only what the operator has done, and
//! which commands have succeeded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What a manifest says.
#[derive(Clone, Copy, Debug)]
pub struct Manifest {
    pub id: Option<&'static str>,
    pub name: &'static str,
    /// Its one disk, as a relative path.
    pub disk: &'static str,
}

impl Manifest {
    /// The key by which the model knows the manifest's VM: its id, or its name if it has no id.
    pub fn vm(self) -> &'static str {
        self.id.unwrap_or(self.name)
    }

    fn disk_beside(self, file: &Path) -> PathBuf {
        match self.disk.strip_prefix("../") {
            Some(rest) => file.parent().unwrap().with_file_name(rest),
            None => file.with_file_name(self.disk),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Run,
    Apply,
    Stop,
    Remove,
}

impl Command {
    pub fn words(self) -> &'static str {
        match self {
            Self::Run => "run --detach",
            Self::Apply => "apply",
            Self::Stop => "stop --force",
            Self::Remove => "rm",
        }
    }
}

/// Whether a file may be used. A command may still fail for another reason.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Refused,
}

#[derive(Debug)]
struct Vm {
    file: PathBuf,
    name: &'static str,
    started_disk: PathBuf,
    applied_disk: PathBuf,
    is_running: bool,
    /// Earlier VMs of the same manifest file that may run beside this one, because the operator has
    /// given `--adopt`.
    kept_beside: Vec<&'static str>,
}

#[derive(Debug, Default)]
pub struct Model {
    vms: BTreeMap<&'static str, Vm>,
}

impl Model {
    /// Whether a command without `--adopt` may use `file`. It is refused if it names the VM of
    /// another file but differs in its name or disk. Without an id, it is also refused while an
    /// earlier VM of the same file runs.
    pub fn judge(&self, file: &Path, manifest: Manifest) -> Verdict {
        let own = self.vms.get(manifest.vm());
        if let Some(vm) = own
            && vm.file != file
        {
            let disk = manifest.disk_beside(file);
            if vm.name != manifest.name || (disk != vm.started_disk && disk != vm.applied_disk) {
                return Verdict::Refused;
            }
        }
        if manifest.id.is_some() || own.is_some_and(|vm| vm.is_running) {
            return Verdict::Allowed;
        }
        for earlier in self.earlier_vms(file, manifest) {
            let is_kept = own.is_some_and(|vm| vm.kept_beside.contains(&earlier));
            if self.vms[earlier].is_running && !is_kept {
                return Verdict::Refused;
            }
        }
        Verdict::Allowed
    }

    /// Notes a command that has succeeded.
    pub fn note(&mut self, command: Command, file: &Path, manifest: Manifest, adopts: bool) {
        let disk = manifest.disk_beside(file);
        match command {
            Command::Run => self.note_start(file, manifest, adopts),
            Command::Apply => {
                if let Some(vm) = self.vms.get_mut(manifest.vm()) {
                    vm.file = file.to_owned();
                    vm.name = manifest.name;
                    vm.applied_disk = disk;
                }
            }
            Command::Stop => self.vms.get_mut(manifest.vm()).unwrap().is_running = false,
            Command::Remove => {
                let removed = self.vms.remove(manifest.vm()).unwrap();
                assert!(!removed.is_running);
            }
        }
    }

    fn note_start(&mut self, file: &Path, manifest: Manifest, adopts: bool) {
        let disk = manifest.disk_beside(file);
        let mut running = self.vms.values().filter(|vm| vm.is_running);
        assert!(
            running.all(|vm| vm.started_disk != disk),
            "two VMs run on {disk:?}"
        );

        let own = self.vms.get(manifest.vm());
        let mut kept_beside = self.earlier_vms(file, manifest);
        kept_beside
            .retain(|earlier| adopts || own.is_some_and(|vm| vm.kept_beside.contains(earlier)));
        let vm = Vm {
            file: file.to_owned(),
            name: manifest.name,
            started_disk: disk.clone(),
            applied_disk: disk,
            is_running: true,
            kept_beside,
        };
        self.vms.insert(manifest.vm(), vm);
    }

    /// The other VMs that `file` has described.
    fn earlier_vms(&self, file: &Path, manifest: Manifest) -> Vec<&'static str> {
        let mut earlier = Vec::new();
        for (&key, vm) in &self.vms {
            if vm.file == file && key != manifest.vm() {
                earlier.push(key);
            }
        }
        earlier
    }

    pub fn has_had(&self, manifest: Manifest, disk: &Path) -> bool {
        self.vms
            .get(manifest.vm())
            .is_some_and(|vm| vm.started_disk == disk)
    }

    pub fn running_count(&self) -> usize {
        self.vms.values().filter(|vm| vm.is_running).count()
    }
}
