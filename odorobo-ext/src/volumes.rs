//! Compares the volumes that a caller has supplied with the disks of a manifest, and with the host.

use std::path::Path;

use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use odorobo_model::manifest::Volumes;
use odorobo_model::spec::Spec;
use odorobo_model::values::StorageUri;
use odorobo_model::yaml::item_path;

/// A warning for each volume that is none of the VM's disks.
pub(crate) fn warn_of_unused(volumes: &Volumes, spec: &Spec) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (id, path) in volumes {
        if index_of_disk(path, spec).is_none() {
            let warning = Diagnostic::warning(format!("the volume {id} is not used"))
                .fix("give its id as the `volume_id` of a disk");
            warnings.push(warning.at(spec.origin.place_at(None)));
        }
    }
    warnings
}

/// Fails if one of the VM's volumes is absent. The usual check of a disk would advise fields that
/// such a disk cannot have.
pub(crate) fn check_present(volumes: &Volumes, spec: &Spec) -> Result<()> {
    for (id, path) in volumes {
        if let Some(index) = index_of_disk(path, spec)
            && let Err(error) = path
                .metadata()
                .cannot_at(&format!("find the volume {id} at"), path)
        {
            let place = spec.origin.place(&item_path("desired.storage", index));
            return Err(error
                .fix("map the volume first, or supply another path")
                .at(place));
        }
    }
    Ok(())
}

fn index_of_disk(path: &Path, spec: &Spec) -> Option<usize> {
    let uri = StorageUri::File(path.to_owned());
    spec.desired.storage.iter().position(|disk| disk.uri == uri)
}
