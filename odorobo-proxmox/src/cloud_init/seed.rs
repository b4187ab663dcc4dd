//! The cloud-init seed of a translated guest.

use std::collections::BTreeMap;

use odorobo_model::manifest::SeedFile;

/// What the manifest's `cloud_init` will hold.
#[derive(Default)]
pub struct Seed {
    /// The instance-id that the guest last saw. If it is `None`, the report has a blocker.
    pub instance_id: Option<String>,
    /// The files that the manifest passes on without checking them. The caller fills this in.
    pub unchecked: Vec<SeedFile>,
    /// The parts of each file. If meta-data is not among them, it is generated at each start.
    pub(crate) payloads: BTreeMap<SeedFile, Vec<Part>>,
    /// The user to log in as, if the config names one and no snippet overrides it.
    pub(crate) user: Option<String>,
}

/// One part of a file in the seed.
pub enum Part {
    /// Text that goes into the manifest. It is generated here, and holds no secret.
    Inline(String),
    /// The password, or a snippet, which may hold anything. It goes into `--secrets-dir`.
    PrivateFile {
        /// The name of its file.
        name: &'static str,
        /// The contents of its file.
        bytes: Vec<u8>,
    },
}
