//! An assembled seed, and the summary of it that holds no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::meta_data;
use crate::manifest::{Desired, Filesystem, Secret, SeedFile};
use crate::values::{Digest, VmId};

/// The files that cloud-init is given.
#[derive(Clone, Debug)]
pub struct Seed {
    /// The bytes of each file. User-data and meta-data are always there.
    pub files: BTreeMap<SeedFile, Secret>,
    /// What may be stored or shown about them.
    pub summary: Summary,
}

/// All that may be stored or shown about a seed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The digest of the files and of the filesystem's name. It is not that of the disk image,
    /// which a later release may lay out differently.
    pub digest: Digest,
    /// The filesystem of the disk image.
    pub filesystem: Filesystem,
    /// The instance-id in meta-data. It is absent when the user's own meta-data has none.
    pub instance_id: Option<String>,
    /// The size and digest of each file. For vendor-data they leave out the version of our own part.
    pub files: BTreeMap<SeedFile, FileSummary>,
    /// A short checksum for each cloud-config key, and for the scripts, that take effect only at a
    /// first boot. It is absent if the seed was not checked, or if the first release stored it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_boot: Option<BTreeMap<String, u16>>,
    /// The host name in generated meta-data. Earlier releases did not store it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    /// Whether the seed makes cloud-init apply network-config at every boot. It does so when
    /// network-config is generated from `ip`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub renews_network: bool,
}

impl Summary {
    /// Whether the two seeds are known to be the same, apart from `ssh_authorized_keys`. Those keys,
    /// the host name and the instance-id are all that generated meta-data holds.
    pub(crate) fn differs_only_in_keys(&self, other: &Self) -> bool {
        let is_same =
            |file| file == SeedFile::MetaData || self.files.get(&file) == other.files.get(&file);
        self.host_name.is_some()
            && self.host_name == other.host_name
            && self.instance_id == other.instance_id
            && self.filesystem == other.filesystem
            && SeedFile::ALL.into_iter().all(is_same)
    }

    /// Fills in the host name of a summary that an earlier release stored without one. That works
    /// only if the seed's meta-data was generated from this manifest.
    pub fn recover_host_name<P>(&mut self, id: VmId, desired: &Desired<P>) {
        if self.host_name.is_none()
            && let Some(instance_id) = &self.instance_id
            && let Some(stored) = self.files.get(&SeedFile::MetaData)
        {
            let host_name = meta_data::host_name(id, &desired.metadata.name);
            let text = meta_data::generate(instance_id, &host_name, desired.authorized_keys());
            if Digest::of(text.as_bytes()) == stored.digest {
                self.host_name = Some(host_name);
            }
        }
    }
}

/// All that may be stored or shown about one file of a seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSummary {
    /// Its size in bytes.
    pub size: usize,
    /// The digest of its bytes.
    pub digest: Digest,
}

impl Seed {
    pub(super) fn new(
        files: BTreeMap<SeedFile, Secret>,
        filesystem: Filesystem,
        instance_id: Option<String>,
    ) -> Self {
        let mut file_summaries = BTreeMap::new();
        let mut digest_input = vec![filesystem.name().to_owned()];
        for (&file, bytes) in &files {
            let size = bytes.len();
            let digest = Digest::of(bytes);
            file_summaries.insert(file, FileSummary { size, digest });
            digest_input.push(file.name().to_owned());
            digest_input.push(digest.hex());
        }
        let summary = Summary {
            digest: Digest::of_parts(digest_input),
            filesystem,
            instance_id,
            files: file_summaries,
            first_boot: None,
            host_name: None,
            renews_network: false,
        };
        Self { files, summary }
    }
}
