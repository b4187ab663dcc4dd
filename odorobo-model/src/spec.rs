//! From a manifest's bytes to a [`Spec`]: parsed, validated, and with its seed assembled.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, Error, Result, Severity};
use crate::lint::{self, Checked, CloudInitTasks, Scope};
use crate::manifest::{self, Agent, Desired, DiskFormat, Manifest, Origin, SeedFile, nic_keys};
use crate::seed::{self, FileSummary, PayloadReader, PublicKeys, Seed, Summary};
use crate::values::{Digest, Mac, StorageUri, VmId};

/// Whether a manifest's payloads are read, and whether they are checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// Read the payloads, and check them.
    All,
    /// As `All`, but user-data and vendor-data are not checked again in a seed that the VM has
    /// started with. The spec then has no tasks.
    Changed,
    /// As `All`, but a missing file or credential is passed over. The seed is then incomplete.
    AllowMissing,
    /// Read the payloads, and do not check them.
    ReadOnly,
    /// Do not read the payloads. The spec then has no seed.
    ManifestOnly,
}

/// What a VM has already started with. No fault in such a seed keeps it from starting again.
#[derive(Default)]
pub struct SeedHistory {
    /// The seeds that this host has given it.
    pub seeds: Vec<Summary>,
    /// Whether its guest has booted elsewhere or earlier, and is now to go on here.
    pub is_resumed: bool,
}

/// How a manifest's payloads are come by.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// How far they are read and checked.
    pub checks: Checks,
    /// Reads their files.
    pub reader: &'a PayloadReader<'a>,
    /// Looks a VM's history up. It is called only where that matters.
    pub history: &'a dyn Fn(VmId) -> SeedHistory,
}

/// A manifest's `desired` as it takes effect.
///
/// Its paths are absolute, its defaults are filled in, and each payload is replaced by its size and
/// digest. It holds no secret, so it may be stored and shown.
pub type EffectiveDesired = Desired<FileSummary>;

/// A valid manifest, with all that follows from it alone.
#[derive(Debug)]
pub struct Spec {
    /// The manifest's id, or the one derived from its name.
    pub id: VmId,
    /// Whether the manifest has an `id`.
    pub has_own_id: bool,
    /// What the manifest asks for.
    pub desired: EffectiveDesired,
    /// The ids of the disks that say `format: raw`, and are not raw merely by default.
    pub declared_raw: BTreeSet<String>,
    /// The SSH keys that the seed gives to the guest. It is empty unless the payloads were checked.
    pub public_keys: PublicKeys,
    /// The seed, if the manifest has `cloud_init` and its payloads were read.
    pub seed: Option<Seed>,
    /// What user-data and vendor-data ask cloud-init to do. It is empty unless they were checked.
    pub tasks: BTreeMap<SeedFile, CloudInitTasks>,
    /// The fields whose payload was passed over, under [`Checks::AllowMissing`].
    pub missing: Vec<String>,
    /// Where the manifest came from, for messages.
    pub origin: Origin,
    /// What is allowed, but is probably not meant.
    pub warnings: Vec<Diagnostic>,
}

impl Spec {
    /// Reads the manifest of a VM that has no history. Its payload files are read through `reader`.
    pub fn from_bytes(
        bytes: Vec<u8>,
        mut origin: Origin,
        checks: Checks,
        reader: &PayloadReader<'_>,
    ) -> Result<Self> {
        let manifest = manifest::parse(bytes, &mut origin)?;
        let reading = Reading {
            checks,
            reader,
            history: &|_| SeedHistory::default(),
        };
        Self::from_manifest(manifest, origin, reading)
    }

    /// Validates a manifest that has been parsed, and assembles its seed.
    pub fn from_manifest(manifest: Manifest, origin: Origin, reading: Reading<'_>) -> Result<Self> {
        let Reading { checks, reader, .. } = reading;
        let mut desired = manifest.desired;
        let id = match manifest.id {
            Some(id) => id,
            None => VmId::derived("name", &desired.metadata.name),
        };
        let declared_raw = disks_declared_raw(&desired);
        change_paths(&mut desired, |path| origin.resolve(path));
        fill_in_defaults(&mut desired, id);
        let mut findings = manifest::check_rules(&desired, &origin);

        let mut seed = None;
        let mut tasks = BTreeMap::new();
        let mut public_keys = PublicKeys::default();
        let mut missing = Vec::new();
        if let Some(cloud_init) = &desired.cloud_init
            && checks != Checks::ManifestOnly
        {
            let allow_missing = checks == Checks::AllowMissing;
            let payloads =
                seed::read_parts(cloud_init, &origin, reader, allow_missing, &mut findings);
            let parts = &payloads.parts;
            let mut assembly_errors = Vec::new();
            let mut assembled = seed::assemble(
                id,
                &desired,
                cloud_init,
                parts,
                &origin,
                &mut assembly_errors,
            );
            if checks != Checks::ReadOnly {
                let check = |scope| lint::check(&payloads, &desired, cloud_init, &origin, scope);
                let checked = check_seed(id, &mut assembled.summary, reading, check);
                findings.extend(checked.findings);
                tasks = checked.tasks;
                public_keys = PublicKeys::of_lines(&cloud_init.ssh_authorized_keys);
                public_keys.add_from(parts);
            }
            findings.extend(assembly_errors);
            seed = Some(assembled);
            missing = payloads.missing;
        }
        let warnings = Error::check(findings)?;

        let desired = match &seed {
            Some(seed) => desired.replace_payloads(|file| seed.summary.files.get(&file).copied()),
            None => desired.replace_payloads(|_| None),
        };
        Ok(Self {
            id,
            has_own_id: manifest.id.is_some(),
            desired,
            declared_raw,
            public_keys,
            seed,
            tasks,
            missing,
            origin,
            warnings,
        })
    }

    /// The spec of a manifest that the registry has stored, as far as planning needs one.
    pub fn of_stored(id: VmId, desired: EffectiveDesired, origin: Origin) -> Self {
        Self {
            id,
            has_own_id: true,
            desired,
            declared_raw: BTreeSet::new(),
            public_keys: PublicKeys::default(),
            seed: None,
            tasks: BTreeMap::new(),
            missing: Vec::new(),
            origin,
            warnings: Vec::new(),
        }
    }

    /// The guest agent that the manifest declares.
    pub fn agent(&self) -> Option<Agent> {
        self.desired.agent()
    }

    /// The manifest as the registry stores it.
    pub fn effective(&self) -> EffectiveManifest {
        EffectiveManifest {
            api_version: 1,
            id: self.id,
            desired: self.desired.clone(),
        }
    }

    /// Takes the seed out, and drops the tasks, which share its payloads. The payloads can then
    /// move into the disk image without being copied.
    pub fn take_seed(&mut self) -> Option<Seed> {
        self.tasks.clear();
        self.seed.take()
    }
}

/// Runs `check` as far as the seed needs it, and fills in its checksums of first-boot work.
fn check_seed(
    id: VmId,
    seed: &mut Summary,
    reading: Reading<'_>,
    check: impl Fn(Scope) -> Checked,
) -> Checked {
    let history = LazyCell::new(|| (reading.history)(id));
    let digest = seed.digest;
    let earlier_use = || {
        history
            .seeds
            .iter()
            .find(|earlier| earlier.digest == digest)
    };

    if reading.checks == Checks::Changed {
        seed.first_boot = earlier_use().and_then(|earlier| earlier.first_boot.clone());
    }
    let mut checked = match seed.first_boot {
        Some(_) => check(Scope::WithoutUserData),
        None => check(Scope::All),
    };
    if seed.first_boot.is_none() {
        seed.first_boot = Some(lint::first_boot_checksums(&checked.tasks));
    }

    for finding in &mut checked.findings {
        if finding.is_error() && (history.is_resumed || earlier_use().is_some()) {
            finding.severity = Severity::Warning;
            finding
                .message
                .push_str("; this passes only because the VM has started with it");
        }
    }
    checked
}

/// A manifest as it takes effect, which is what the registry stores and `info` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectiveManifest {
    /// Always 1.
    pub api_version: u32,
    /// What the manifest asks for.
    #[serde(serialize_with = "serialize_desired")]
    pub desired: EffectiveDesired,
    /// The VM's id.
    pub id: VmId,
}

/// The JSON in which a `desired` is stored and shown: sorted by key, and without `null` fields.
pub fn desired_json(desired: &EffectiveDesired) -> Value {
    let mut json = json!(desired);
    drop_nulls(&mut json);
    json
}

fn serialize_desired<S: Serializer>(
    desired: &EffectiveDesired,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    desired_json(desired).serialize(serializer)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Calls `change` on every path of the host that the manifest has a field for, except a payload's.
pub fn change_paths<P>(desired: &mut Desired<P>, change: impl Fn(&mut PathBuf)) {
    let boot = &mut desired.boot;
    let boot_files = [&mut boot.firmware, &mut boot.kernel, &mut boot.initramfs];
    for path in boot_files.into_iter().flatten() {
        change(path);
    }
    if let Some(vsock) = &mut desired.vsock
        && let Some(socket) = &mut vsock.socket
    {
        change(socket);
    }
    for disk in &mut desired.storage {
        if let Some(base) = &mut disk.base {
            change(base);
        }
        if let StorageUri::File(path) = &mut disk.uri {
            change(path);
        }
    }
}

fn disks_declared_raw(desired: &Desired) -> BTreeSet<String> {
    let disks = desired.storage.iter();
    let raw = disks.filter(|disk| disk.format == Some(DiskFormat::Raw));
    raw.map(|disk| disk.id.to_string()).collect()
}

fn fill_in_defaults(desired: &mut Desired, id: VmId) {
    if desired.boot.start.is_none() {
        desired.boot.start = Some(true);
    }
    for disk in &mut desired.storage {
        disk.format = Some(disk.format());
    }
    let keys = nic_keys(&desired.networks);
    for (nic, key) in desired.networks.iter_mut().zip(keys) {
        if nic.mac_address.is_none() {
            let digest = Digest::of_parts(["mac", &id.to_string(), &key]);
            nic.mac_address = Some(Mac::derived(digest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_round_trips, vm_with};
    use crate::{values, yaml};

    #[test]
    fn an_effective_manifest_reads_back_what_it_writes() {
        for lines in [
            "",
            "storage: [{id: a, uri: 'a b%', base: b, size: 1.5G}, {id: b, uri: 'rbd://p/i'}]",
            "networks: [{id: a, user: true, forward: [{host: 1, guest: 2}]}]",
            "cloud_init: {user_data: '#!/a', instance_id: 007}\nvsock: {guest_cid: 3, agent: {}}",
        ] {
            assert_round_trips(&vm_with(lines).unwrap().effective());
        }
    }

    /// This is checked when it is compiled. A type that is named here covers its fields' types.
    #[test]
    fn the_public_types_are_send_and_sync() {
        fn assert_send_sync<T: Send + Sync>() {}

        assert_send_sync::<values::Arch>();
        assert_send_sync::<values::Invalid>();
        assert_send_sync::<yaml::Dialect>();
        assert_send_sync::<yaml::Document>();
        assert_send_sync::<yaml::ParseError>();
        assert_send_sync::<yaml::UnsupportedFields>();
        assert_send_sync::<manifest::Manifest>();
        assert_send_sync::<seed::Kind>();
        assert_send_sync::<seed::Payloads<'_>>();
        assert_send_sync::<PayloadReader<'_>>();
        assert_send_sync::<Checks>();
        assert_send_sync::<EffectiveManifest>();
        assert_send_sync::<Spec>();
    }
}
