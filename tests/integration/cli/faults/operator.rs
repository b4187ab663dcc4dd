//! A simulated operator copies, renames, moves and deletes manifests, disks and folders at random,
//! and runs commands in between. Each command is checked against a model of what each VM owns. No
//! VM may be changed through another VM's manifest, and no disk may be replaced without a message.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ownership::{Command, Manifest, Model, Verdict};
use super::stress::operation_count;
use crate::cli::inspect::{has_extension, listed_vms};
use crate::rig::{Host, Random, files_below};

const FOLDERS: [&str; 3] = ["prod", "staging", "old"];
const NAMES: [&str; 3] = ["web", "db", "test"];
const IDS: [Option<&str>; 3] = [
    None,
    Some("01J00000000000000000000001"),
    Some("01J00000000000000000000002"),
];
const DISKS: [&str; 3] = ["a.raw", "b.raw", "../prod/a.raw"];
const FILES: [&str; 2] = ["one.yaml", "two.yaml"];

pub fn an_operators_moves_hit_no_other_vm_and_lose_no_disk() {
    let host = Host::idle();
    let mut operator = Operator {
        host: &host,
        random: Random::new(1),
        manifests: BTreeMap::new(),
        model: Model::default(),
        seen: BTreeMap::new(),
        edits: 0,
    };
    for _ in 0..operation_count() {
        operator.make_a_move();
        operator.run_a_command();
    }

    for event in ["refused", "changed", "created", "gone"] {
        assert!(operator.seen.contains_key(event), "{:?}", operator.seen);
    }
    let listed = listed_vms(&host);
    let running = listed
        .iter()
        .filter(|vm| vm["observed"]["status"] == "running");
    assert_eq!(running.count(), operator.model.running_count());
}

/// A disk's inode, and the seconds and nanoseconds of its last change.
type DiskStamp = (u64, i64, i64);

struct Operator<'a> {
    host: &'a Host,
    random: Random,
    /// What each manifest on the host says, by its path.
    manifests: BTreeMap<PathBuf, Manifest>,
    model: Model,
    /// How often each kind of outcome has come up.
    seen: BTreeMap<&'static str, usize>,
    edits: usize,
}

impl Operator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len())]
    }

    /// A path in one of the folders, which is made if need be.
    fn pick_path(&mut self, names: &[&str]) -> PathBuf {
        let folder = self.host.path(self.pick(&FOLDERS));
        fs::create_dir_all(&folder).unwrap();
        folder.join(self.pick(names))
    }

    fn make_a_move(&mut self) {
        match self.random.below(16) {
            0..=3 => self.edit_manifest(),
            4..=6 => self.copy_move_or_delete(&FILES),
            7 | 8 => self.copy_move_or_delete(&DISKS[..2]),
            9 => self.move_folder(),
            _ => {}
        }
    }

    fn edit_manifest(&mut self) {
        let file = self.pick_path(&FILES);
        let mut manifest = self.manifests.get(&file).copied().unwrap_or(Manifest {
            id: None,
            name: NAMES[0],
            disk: DISKS[0],
        });
        match self.random.below(4) {
            0 => manifest.id = self.pick(&IDS),
            1 => manifest.name = self.pick(&NAMES),
            2 => manifest.disk = self.pick(&DISKS),
            _ => {}
        }
        self.edits += 1;
        let Manifest { id, name, disk } = manifest;
        let text = format!(
            "api_version: 1
id: {}
desired:
  metadata: {{name: {name}}}
  compute: {{vcpus: 1, memory_bytes: 64MiB}}
  boot: {{kernel: ../tiny.elf}}
  storage: [{{id: root, uri: {disk}, size: 1MiB}}]
  cloud_init: {{user_data: '#!/{}'}}
",
            id.unwrap_or("null"),
            self.edits
        );
        fs::write(&file, text).unwrap();
        self.manifests.insert(file, manifest);
    }

    fn copy_move_or_delete(&mut self, names: &[&str]) {
        let from = self.pick_path(names);
        let to = self.pick_path(names);
        if from == to || !from.exists() {
            return;
        }
        let (copies, deletes) =
            self.pick(&[(true, false), (true, false), (true, true), (false, true)]);
        if copies {
            fs::copy(&from, &to).unwrap();
            if let Some(&manifest) = self.manifests.get(&from) {
                self.manifests.insert(to, manifest);
            }
        }
        if deletes {
            fs::remove_file(&from).unwrap();
            self.manifests.remove(&from);
        }
    }

    /// Moves one folder to the place of another, which is deleted.
    fn move_folder(&mut self) {
        let from = self.pick_path(&[""]);
        let to = self.pick_path(&[""]);
        if from == to {
            return;
        }
        fs::remove_dir_all(&to).unwrap();
        fs::rename(&from, &to).unwrap();
        for name in FILES {
            self.manifests.remove(&to.join(name));
            if let Some(manifest) = self.manifests.remove(&from.join(name)) {
                self.manifests.insert(to.join(name), manifest);
            }
        }
    }

    fn run_a_command(&mut self) {
        if self.manifests.is_empty() {
            return;
        }
        let index = self.random.below(self.manifests.len());
        let (file, &manifest) = self.manifests.iter().nth(index).unwrap();
        let file = file.clone();
        let command = self.pick(&[
            Command::Run,
            Command::Run,
            Command::Apply,
            Command::Stop,
            Command::Stop,
            Command::Remove,
        ]);
        let adopts = self.random.below(10) == 0;

        let vms_before = self.vms();
        let disks_before = self.disks();
        let mut cmd = self.host.cli(command.words()).arg(&file);
        if adopts {
            cmd = cmd.arg("--adopt");
        }
        let output = cmd.run();
        let context = format!(
            "{command:?} {file:?} {manifest:?}: {}\n{:#?}",
            output.text(),
            self.model
        );
        let has_succeeded = match output.code {
            Some(0 | 3) => true,
            Some(1) => false,
            code => panic!("the exit code is {code:?}: {context}"),
        };

        let is_refused = !has_succeeded && output.stderr.lines().any(is_refusal_of_the_file);
        let verdict = if adopts {
            Verdict::Allowed
        } else {
            self.model.judge(&file, manifest)
        };
        assert_eq!(is_refused, verdict == Verdict::Refused, "{context}");
        if is_refused {
            self.count("refused");
        }

        let vms_after = self.vms();
        for vm in vms_before.keys().chain(vms_after.keys()) {
            if vms_before.get(vm) != vms_after.get(vm) {
                assert!(
                    has_succeeded && *vm == manifest.vm(),
                    "{vm} has changed: {context}"
                );
                self.count("changed");
            }
        }
        self.check_disks(&disks_before, manifest, &output.stderr, &context);
        if has_succeeded {
            self.model.note(command, &file, manifest, adopts);
        }
    }

    fn check_disks(
        &mut self,
        before: &BTreeMap<PathBuf, DiskStamp>,
        manifest: Manifest,
        said: &str,
        context: &str,
    ) {
        let after = self.disks();
        for (disk, identity) in before {
            assert_eq!(
                after.get(disk),
                Some(identity),
                "{disk:?} has changed: {context}"
            );
        }
        for disk in after.keys().filter(|disk| !before.contains_key(*disk)) {
            assert!(
                said.contains(&format!("created {}", disk.display())),
                "{context}"
            );
            self.count("created");
            let has_had_it = self.model.has_had(manifest, disk);
            assert_eq!(said.contains("is gone"), has_had_it, "{context}");
            if has_had_it {
                self.count("gone");
            }
        }
    }

    fn count(&mut self, event: &'static str) {
        *self.seen.entry(event).or_default() += 1;
    }

    /// Every disk in the operator's folders, by its path.
    fn disks(&self) -> BTreeMap<PathBuf, DiskStamp> {
        let mut disks = BTreeMap::new();
        for file in FOLDERS
            .iter()
            .flat_map(|folder| files_below(&self.host.path(folder)))
        {
            if has_extension(&file, "raw") {
                let disk = file.metadata().unwrap();
                disks.insert(file, (disk.ino(), disk.mtime(), disk.mtime_nsec()));
            }
        }
        disks
    }

    /// Each VM's record and the target of its seed's link, which only a running VM has. The keys
    /// are those of `Manifest::vm`.
    fn vms(&self) -> BTreeMap<String, (Value, Option<PathBuf>)> {
        let mut vms = BTreeMap::new();
        for file in files_below(&self.host.path("state/registry/vms")) {
            if file.ends_with("record.json") {
                let record: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
                let text = |field: &str| record[field].as_str().unwrap().to_owned();
                let has_own_id = IDS.contains(&Some(&text("id")));
                let vm = text(if has_own_id { "id" } else { "name" });
                let link = Path::new(&text("folder")).join("cidata").read_link().ok();
                vms.insert(vm, (record, link));
            }
        }
        vms
    }
}

fn is_refusal_of_the_file(line: &str) -> bool {
    line.starts_with("error: ")
        && (line.contains("this is the VM") || line.contains("this file described"))
}
