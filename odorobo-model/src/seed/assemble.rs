//! Makes the seed's files from the user's payloads, and generates those that are absent.

use std::collections::BTreeMap;

use super::files::Seed;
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
    let boothook = desired.agent().and_then(agent::boothook);
    let digested = boothook.as_ref().map(|boothook| boothook.digested.as_str());
    for file in SeedFile::ALL {
        match contents_of(file, parts, digested) {
            Ok(Some(bytes)) => {
                files.insert(file, bytes);
            }
            Ok(None) => {}
            Err(error) => findings.push(error.at(origin.place(&file.field_path()))),
        }
    }

    let instance_id = match files.get(&SeedFile::MetaData) {
        Some(users_own) => meta_data::read_instance_id(users_own),
        None => {
            let instance_id = meta_data::choose_instance_id(id, cloud_init, parts);
            let host_name = meta_data::host_name(id, &desired.metadata.name);
            let keys = &cloud_init.ssh_authorized_keys;
            let text = meta_data::generate(&instance_id, &host_name, keys);
            files.insert(SeedFile::MetaData, text.into_bytes().into());
            Some(instance_id)
        }
    };
    files
        .entry(SeedFile::UserData)
        .or_insert_with(|| EMPTY_USER_DATA.to_vec().into());
    let mut seed = Seed::new(files, cloud_init.filesystem, instance_id);

    // The digests have been taken, so the real script can now go in. An error was reported above.
    let file = SeedFile::VendorData;
    if let Some(boothook) = boothook
        && seed.files.remove(&file).is_some()
        && let Ok(Some(bytes)) = contents_of(file, parts, Some(&boothook.script))
    {
        seed.files.insert(file, bytes);
    }
    seed
}

/// The bytes of one seed file, or `None` if the manifest gives nothing for it.
fn contents_of(
    file: SeedFile,
    parts: &[Part<'_>],
    agent_boothook: Option<&str>,
) -> Result<Option<Secret>, Diagnostic> {
    let mut bodies = Vec::new();
    let mut is_list = false;
    for part in parts {
        if part.file == file {
            bodies.push(part.bytes.clone());
            is_list = part.in_list;
        }
    }
    let boothook = match file {
        SeedFile::VendorData => agent_boothook,
        _ => None,
    };
    if !is_list && boothook.is_none() {
        // There is at most one payload, and it goes into the seed as it is.
        return Ok(bodies.pop());
    }
    let message = mime::join(&bodies, boothook)?;
    Ok(Some(message.into()))
}
