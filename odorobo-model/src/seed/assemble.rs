//! Makes the seed's files from the user's payloads, and generates those that are absent.

use std::collections::BTreeMap;

use super::files::Seed;
use super::kind::{Kind, classify};
use super::own_parts::{self, OwnPart};
use super::part_names::Names;
use super::parts::Part;
use super::{meta_data, mime, network_config};
use crate::diagnostic::Diagnostic;
use crate::manifest::{CloudInit, Desired, Merge, Origin, Secret, SeedFile};
use crate::values::VmId;

/// The user-data of a VM whose manifest has none. The header alone would cause a warning in the
/// guest, and `cloud-init status` would then fail.
const EMPTY_USER_DATA: &[u8] = b"#cloud-config\n{}\n";

/// Assembles a VM's seed. If that adds an error to `findings`, the seed is incomplete.
pub fn assemble(
    id: VmId,
    desired: &Desired,
    cloud_init: &CloudInit,
    parts: &[Part<'_>],
    origin: &Origin,
    findings: &mut Vec<Diagnostic>,
) -> Seed {
    let mut files = BTreeMap::new();
    let mut own_parts = Vec::from_iter(own_parts::for_agent(desired));
    let generated_network = network_config::generate(&desired.networks);
    let renews_network = generated_network.is_some() && !parts.iter().any(is_for_another_reader);
    if renews_network {
        own_parts.extend(own_parts::for_network());
    }
    if let Some(text) = generated_network {
        files.insert(SeedFile::NetworkConfig, text.into_bytes().into());
    }
    let joiner = Joiner {
        parts,
        own_parts: &own_parts,
        merge: cloud_init.merge,
    };
    // The files are first made in the form that the digests cover.
    for file in SeedFile::ALL {
        match joiner.contents_of(file, |own| &own.digested, Names::ByIndex) {
            Ok(Some(bytes)) => {
                files.insert(file, bytes);
            }
            Ok(None) => {}
            Err(error) => findings.push(error.at(origin.place(&file.field_path()))),
        }
    }

    let mut generated_host_name = None;
    let instance_id = match files.get(&SeedFile::MetaData) {
        Some(users_own) => meta_data::read_instance_id(users_own),
        None => {
            let instance_id = meta_data::choose_instance_id(id, cloud_init, parts);
            let host_name = meta_data::host_name(id, &desired.metadata.name);
            let keys = &cloud_init.ssh_authorized_keys;
            let text = meta_data::generate(&instance_id, &host_name, keys);
            files.insert(SeedFile::MetaData, text.into_bytes().into());
            generated_host_name = Some(host_name);
            Some(instance_id)
        }
    };
    files
        .entry(SeedFile::UserData)
        .or_insert_with(|| EMPTY_USER_DATA.to_vec().into());
    let mut seed = Seed::new(files, cloud_init.filesystem, instance_id);
    seed.summary.host_name = generated_host_name;
    seed.summary.renews_network = renews_network;

    for file in [SeedFile::UserData, SeedFile::VendorData] {
        joiner.replace_digested_form(file, &mut seed.files);
    }
    seed
}

/// Ignition and Talos have no use for parts that are meant for cloud-init.
fn is_for_another_reader(part: &Part<'_>) -> bool {
    part.file.takes_parts() && matches!(classify(&part.bytes), Some(Kind::Ignition | Kind::Talos))
}

/// Makes each seed file from the user's payloads and our own parts.
struct Joiner<'a> {
    parts: &'a [Part<'a>],
    own_parts: &'a [OwnPart],
    merge: Merge,
}

impl Joiner<'_> {
    /// Replaces the form of `file` that the digests cover with the form that the guest gets, which
    /// has our real scripts, and new names for parts whose names clash.
    fn replace_digested_form(&self, file: SeedFile, files: &mut BTreeMap<SeedFile, Secret>) {
        let own_count = self.own_parts_of(file).len();
        let names = Names::needed_for(&self.bodies_to_join(file), own_count);
        if own_count == 0 && names == Names::ByIndex {
            return;
        }
        // The old bytes are freed first, because they may be large. A file that is absent could
        // not be joined, and that error has been reported.
        if files.remove(&file).is_none() {
            return;
        }
        if let Ok(Some(bytes)) = self.contents_of(file, |own| &own.text, names) {
            files.insert(file, bytes);
        }
    }

    fn own_parts_of(&self, file: SeedFile) -> &[OwnPart] {
        match file {
            SeedFile::VendorData => self.own_parts,
            _ => &[],
        }
    }

    /// The payloads that we join into a MIME message for `file`. This is empty if the file is a
    /// single payload that goes into the seed unchanged.
    fn bodies_to_join(&self, file: SeedFile) -> Vec<Secret> {
        let has_own_parts = !self.own_parts_of(file).is_empty();
        let mut bodies = Vec::new();
        for part in self.parts {
            if part.file == file && (part.in_list || has_own_parts) && !part.bytes.is_empty() {
                bodies.push(part.bytes.clone());
            }
        }
        bodies
    }

    /// The bytes of one seed file, or `None` if the manifest gives nothing for it. `text_of`
    /// chooses between the real text and the digested text of each of our own parts.
    fn contents_of(
        &self,
        file: SeedFile,
        text_of: fn(&OwnPart) -> &str,
        names: Names,
    ) -> Result<Option<Secret>, Diagnostic> {
        let own_parts = self.own_parts_of(file).iter();
        let own_parts: Vec<_> = own_parts.map(|own| (own.name, text_of(own))).collect();
        let bodies = self.bodies_to_join(file);
        if bodies.is_empty() && own_parts.is_empty() {
            // There is at most one payload, and it goes into the seed as it is.
            let payload = self.parts.iter().find(|part| part.file == file);
            return Ok(payload.map(|part| part.bytes.clone()));
        }
        let message = mime::join(&bodies, &own_parts, names, self.merge)?;
        Ok(Some(message.into()))
    }
}
