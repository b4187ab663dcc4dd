//! The cloud-init seed: its files, what identifies it, and its disk image.

pub(crate) mod kind;
mod meta_data;
mod mime;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use kind::{Kind, classify};
pub use parts::{MAX_PAYLOAD, Part, PayloadReader, read as read_parts};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::manifest::{CloudInit, Desired, Filesystem, Origin, Secret, SeedFile};
use crate::values::{Digest, VmId};

/// A header alone draws a warning in the guest, which `cloud-init status` turns into a failure.
const EMPTY_USER_DATA: &str = "#cloud-config\n{}\n";

/// A boothook, because the user's `runcmd` or `bootcmd` would replace a list of ours.
const AGENT_BOOTHOOK: &str = include_str!("agent-boothook.sh");

#[derive(Debug)]
pub struct Seed {
    pub files: BTreeMap<SeedFile, Secret>,
    pub summary: Summary,
}

/// All that may be stored or shown about a seed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Over the files and the filesystem's type. Not over the image, which a newer writer may lay out otherwise.
    pub digest: Digest,
    pub filesystem: Filesystem,
    /// Absent when the user's own meta-data has none.
    pub instance_id: Option<String>,
    pub files: BTreeMap<SeedFile, FileSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSummary {
    pub size: usize,
    pub digest: Digest,
}

impl Seed {
    fn new(
        files: BTreeMap<SeedFile, Secret>,
        filesystem: Filesystem,
        instance_id: Option<String>,
    ) -> Self {
        let summarise = |bytes: &Secret| FileSummary {
            size: bytes.len(),
            digest: Digest::of(bytes),
        };
        let summaries: BTreeMap<_, _> = files
            .iter()
            .map(|(file, bytes)| (*file, summarise(bytes)))
            .collect();
        let named = summaries
            .iter()
            .flat_map(|(file, summary)| [file.name().to_owned(), summary.digest.hex()]);
        let digest = Digest::of_parts(std::iter::once(filesystem.name().to_owned()).chain(named));
        let summary = Summary {
            digest,
            filesystem,
            instance_id,
            files: summaries,
        };
        Self { files, summary }
    }
}

/// Joins the parts into the seed's files, and generates those that are absent. Faults are added to `found`.
pub fn assemble(
    id: VmId,
    desired: &Desired,
    cloud_init: &CloudInit,
    parts: &[Part<'_>],
    origin: &Origin,
    found: &mut Vec<Diagnostic>,
) -> Seed {
    let mut files = BTreeMap::new();
    for file in SeedFile::ALL {
        let mut bodies: Vec<_> = parts
            .iter()
            .filter(|part| part.file == file)
            .map(|part| part.bytes.clone())
            .collect();
        let is_list = parts.iter().any(|part| part.file == file && part.in_list);
        let agent = desired.vsock.as_ref().and_then(|vsock| vsock.agent);
        let agent = agent.filter(|agent| agent.setup && file == SeedFile::VendorData);
        let boothook = agent.map(|agent| AGENT_BOOTHOOK.replace("@PORT@", &agent.port.to_string()));
        if is_list || boothook.is_some() {
            match mime::join(&bodies, boothook.as_deref()) {
                Ok(joined) => bodies = vec![joined.into()],
                Err(fault) => found.push(fault.at(origin.place(&parts::field(file)))),
            }
        }
        files.extend(bodies.pop().map(|bytes| (file, bytes)));
    }

    let instance_id = match files.get(&SeedFile::MetaData) {
        Some(own) => meta_data::instance_id_in(own),
        None => {
            let instance_id = meta_data::instance_id(id, cloud_init, parts);
            let text = meta_data::generate(
                &instance_id,
                id,
                &desired.metadata.name,
                &cloud_init.ssh_authorized_keys,
            );
            files.insert(SeedFile::MetaData, text.into_bytes().into());
            Some(instance_id)
        }
    };
    files
        .entry(SeedFile::UserData)
        .or_insert_with(|| EMPTY_USER_DATA.as_bytes().to_vec().into());
    Seed::new(files, cloud_init.filesystem, instance_id)
}
