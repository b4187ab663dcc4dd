//! Makes the seed's files from the user's payloads, and generates those that are absent.

use std::collections::BTreeMap;

use super::files::Seed;
use super::part_names::Names;
use super::parts::Part;
use super::{agent, meta_data, mime};
use crate::diagnostic::Diagnostic;
use crate::manifest::{CloudInit, Desired, Origin, Secret, SeedFile};
use crate::values::VmId;

/// The header alone would draw a warning in the guest, and `cloud-init status` would then fail.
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
    let boothook = agent::boothook(desired);
    let digested = boothook.as_ref().map(|boothook| boothook.digested.as_str());
    for file in SeedFile::ALL {
        match contents_of(file, parts, digested, Names::ByIndex) {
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

    // The digests have been taken, so the real script and names can now go in.
    let script = boothook.as_ref().map(|boothook| boothook.script.as_str());
    for file in [SeedFile::UserData, SeedFile::VendorData] {
        let has_boothook = file == SeedFile::VendorData && boothook.is_some();
        let names = Names::needed_for(&bodies_to_join(file, parts, has_boothook), has_boothook);
        // An error was reported above.
        if (has_boothook || names == Names::Unique)
            && seed.files.remove(&file).is_some()
            && let Ok(Some(bytes)) = contents_of(file, parts, script, names)
        {
            seed.files.insert(file, bytes);
        }
    }
    seed
}

/// The payloads of a file that is to be a MIME message of ours. Any other file has none.
fn bodies_to_join(file: SeedFile, parts: &[Part<'_>], has_boothook: bool) -> Vec<Secret> {
    let mut bodies = Vec::new();
    for part in parts {
        if part.file == file && (part.in_list || has_boothook) && !part.bytes.is_empty() {
            bodies.push(part.bytes.clone());
        }
    }
    bodies
}

/// The bytes of one seed file, or `None` if the manifest gives nothing for it.
fn contents_of(
    file: SeedFile,
    parts: &[Part<'_>],
    agent_boothook: Option<&str>,
    names: Names,
) -> Result<Option<Secret>, Diagnostic> {
    let boothook = match file {
        SeedFile::VendorData => agent_boothook,
        _ => None,
    };
    let bodies = bodies_to_join(file, parts, boothook.is_some());
    if bodies.is_empty() && boothook.is_none() {
        // There is at most one payload, and it goes into the seed as it is.
        let payload = parts.iter().find(|part| part.file == file);
        return Ok(payload.map(|part| part.bytes.clone()));
    }
    let message = mime::join(&bodies, boothook, names)?;
    Ok(Some(message.into()))
}
