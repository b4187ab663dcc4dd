//! A registered VM's manifest as it is now.

use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_host::registry::{Record, Sources};
use odorobo_model::seed::Summary;
use odorobo_model::spec::{Checks, Spec};

/// A VM's manifest. If it cannot be read, or no longer describes this VM, the values come from the
/// VM's record.
pub struct CurrentManifest {
    /// Whether it can be read with all its payloads.
    pub is_readable: bool,
    pub seed: Option<Summary>,
    /// The manifest without its payloads, if its files have changed since they were last applied.
    pub edited: Option<Spec>,
}

impl CurrentManifest {
    pub fn of(record: &Record, env: &Environment) -> Self {
        let as_recorded = |is_readable| Self {
            is_readable,
            seed: record.applied.seed.clone(),
            edited: None,
        };
        let Some(path) = &record.applied.manifest_path else {
            return as_recorded(false);
        };
        if record
            .findings
            .sources
            .as_ref()
            .is_some_and(Sources::are_unchanged)
        {
            return as_recorded(true);
        }
        match manifest_file::load_again(path, Checks::ReadOnly, env) {
            Ok(mut spec) if spec.id == record.id => Self {
                is_readable: true,
                seed: spec.take_seed().map(|seed| seed.summary),
                edited: Some(spec),
            },
            Ok(_) => as_recorded(false),
            // A payload may be a credential that only the VM's unit has. The rest of the manifest
            // can be compared without it.
            Err(_) => Self {
                edited: manifest_file::load_again(path, Checks::ManifestOnly, env)
                    .ok()
                    .filter(|spec| spec.id == record.id),
                ..as_recorded(false)
            },
        }
    }
}
