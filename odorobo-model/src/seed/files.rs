//! An assembled seed, and the summary of it that holds no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::manifest::{Filesystem, Secret, SeedFile};
use crate::values::Digest;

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
    /// A short checksum for each piece of first-boot work. A seed that was not checked has none,
    /// and nor has one that the first release stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_boot: Option<BTreeMap<String, u16>>,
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
        };
        Self { files, summary }
    }
}
