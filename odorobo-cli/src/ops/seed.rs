//! Writes out the image that a start would keep in memory.

use std::fs::{self, File};
use std::path::Path;

use odorobo_host::env::Environment;
use odorobo_host::identity::{self, Adopt};
use odorobo_host::{files, manifest_file, seed_image};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::seed::Seed;
use odorobo_model::spec::Checks;

/// The seed of a manifest.
pub fn load(
    manifest: &Path,
    adopt: Adopt,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Seed> {
    let mut spec = manifest_file::load(manifest, Checks::All, env)?;
    warnings.append(&mut spec.warnings);
    identity::check_if_registered(&spec, adopt, env, warnings)?;
    spec.take_seed().ok_or_else(|| {
        Error::invalid("there is no seed")
            .fix("add `cloud_init`")
            .at(spec.origin.place("desired.cloud_init"))
    })
}

/// Writes the image to `path` in one step. Only an empty file or an earlier seed is replaced.
pub fn save(seed: Seed, path: &Path) -> Result<()> {
    if !may_be_replaced(path) {
        let message = format!("{} exists, and is not a seed", path.display());
        return Err(Error::conflict(message).fix("name another file, or remove it"));
    }
    let draft = path.with_file_name(format!(".odorobo-seed-{}", std::process::id()));
    let file = files::private_file()
        .create_new(true)
        .open(&draft)
        .cannot_at("write", path)?;
    let saved = seed_image::write(seed, &file)
        .and_then(|()| fs::rename(&draft, path).cannot_at("write", path));
    if saved.is_err() {
        let _ = fs::remove_file(&draft);
    }
    saved
}

fn may_be_replaced(path: &Path) -> bool {
    let Ok(existing) = path.metadata() else {
        return true;
    };
    if !existing.is_file() {
        return false;
    }
    existing.len() == 0 || File::open(path).is_ok_and(|file| seed_image::has_seed_label(&file))
}
