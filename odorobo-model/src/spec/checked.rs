//! Validates a manifest that has been parsed, and assembles its seed.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::effective::{EffectiveDesired, EffectiveManifest};
use super::reading::{Checks, Reading, SYSTEM_STATE_FOLDER, SeedHistory};
use super::resolve::resolve;
use crate::diagnostic::{Diagnostic, Error, Result, Severity};
use crate::lint::{self, CloudInitTasks, Outcome, Scope};
use crate::manifest::{self, Agent, Download, FragmentReader, Manifest, Origin, SeedFile};
use crate::seed::{self, MayBeMissing, PayloadReader, PublicKeys, Seed, Summary};
use crate::values::VmId;

/// A valid manifest, with all that follows from it alone.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The manifest's id, or the one derived from its name.
    pub id: VmId,
    /// Whether the manifest has an `id`.
    pub has_own_id: bool,
    /// What the manifest asks for.
    pub desired: EffectiveDesired,
    /// The ids of the disks that say `format: raw`, and are not raw merely by default.
    pub declared_raw: BTreeSet<String>,
    /// The base images that are given by URL, by the ids of their disks.
    pub downloads: BTreeMap<String, Download>,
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
    /// Reads the manifest of a VM that has no history, for a host with the usual state folder. Its
    /// fragments and payload files are read through `reader`.
    pub fn from_bytes(
        bytes: Vec<u8>,
        mut origin: Origin,
        checks: Checks,
        reader: &PayloadReader<'_>,
    ) -> Result<Self> {
        let fragments = FragmentReader {
            read_file: reader.read_file,
            real_path: &Path::to_owned,
        };
        let manifest = manifest::parse(bytes, &mut origin, fragments)?;
        let reading = Reading {
            checks,
            reader,
            state_folder: Path::new(SYSTEM_STATE_FOLDER),
            history: &|_| SeedHistory::default(),
        };
        Self::from_manifest(manifest, origin, reading)
    }

    /// Validates a manifest that has been parsed, and assembles its seed.
    pub fn from_manifest(
        manifest: Manifest,
        mut origin: Origin,
        reading: Reading<'_>,
    ) -> Result<Self> {
        let Reading { checks, reader, .. } = reading;
        let id = match manifest.id {
            Some(id) => id,
            None => VmId::derived("name", &manifest.desired.metadata.name),
        };
        let mut findings = Vec::new();
        let resolved = resolve(manifest.desired, id, &mut origin, reading, &mut findings);
        let desired = resolved.desired;
        findings.extend(manifest::check_rules(&desired, &origin));

        let mut seed = None;
        let mut tasks = BTreeMap::new();
        let mut public_keys = PublicKeys::default();
        let mut missing = resolved.missing;
        if let Some(cloud_init) = &desired.cloud_init
            && checks != Checks::ManifestOnly
        {
            let may_be_missing = match checks {
                Checks::AllowMissing => MayBeMissing::Anything,
                Checks::AllowMissingCredentials => MayBeMissing::Credentials,
                _ => MayBeMissing::Nothing,
            };
            let payloads =
                seed::read_parts(cloud_init, &origin, reader, may_be_missing, &mut findings);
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
            missing.extend(payloads.missing);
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
            declared_raw: resolved.declared_raw,
            downloads: resolved.downloads,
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
            downloads: BTreeMap::new(),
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

/// Checks the seed's payloads with `check`, and fills in the seed's checksums of first-boot work.
/// Errors become warnings if the VM has already started with this seed, or is being resumed.
fn check_seed(
    id: VmId,
    seed: &mut Summary,
    reading: Reading<'_>,
    check: impl Fn(Scope) -> Outcome,
) -> Outcome {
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
