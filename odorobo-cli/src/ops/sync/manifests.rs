//! Finds the manifests that `sync` is given, and reads each one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use odorobo_host::launch::gather_facts;
use odorobo_host::manifest_folder::{FolderFiles, WHAT_COUNTS};
use odorobo_host::registry::Record;
use odorobo_host::{files, identity};
use odorobo_model::clashes::ManifestClaims;
use odorobo_model::diagnostic::{Context as _, Diagnostic, Error, Result};
use odorobo_model::plan::{Plan, StartOptions};

use super::context::{Context, LoadedManifest, ManifestFile};

/// What the paths on the command line hold.
#[derive(Default)]
pub struct FoundFiles {
    /// Each manifest, once.
    pub manifests: Vec<PathBuf>,
    /// The other files of each folder.
    pub folders: Vec<FolderFiles>,
    /// The folders' paths, without links.
    pub roots: Vec<PathBuf>,
}

pub fn find(
    paths: &[PathBuf],
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<FoundFiles> {
    let mut found = FoundFiles::default();
    for path in paths {
        let is_folder = path
            .metadata()
            .cannot_at("read", path)
            .map_err(|error| error.fix("name a folder of manifests, or a manifest's file"))?
            .is_dir();
        if !is_folder {
            found.manifests.push(path.clone());
            continue;
        }
        let mut folder = FolderFiles::find(path, &context.cache)?;
        if folder.manifests.is_empty() {
            warnings.push(describe_empty(path, context.options.prune)?);
        }
        found.manifests.append(&mut folder.manifests);
        found.folders.push(folder);
        found.roots.push(files::real_path(path));
    }
    let mut seen = HashSet::new();
    found
        .manifests
        .retain(|path| seen.insert(context.cache.real_path(path)));
    Ok(found)
}

/// A warning for a folder without manifests, or an error under `--prune`. Such a folder is more
/// likely unmounted, or a failed checkout, than meant to remove every VM.
fn describe_empty(folder: &Path, is_pruning: bool) -> Result<Diagnostic> {
    let message = format!("{} has no manifests", folder.display());
    if is_pruning {
        return Err(Error::invalid(format!("{message}, so --prune is refused"))
            .fix("put them back; the last VM of a folder is removed with `stop` and `rm`"));
    }
    Ok(Diagnostic::warning(message).fix(WHAT_COUNTS))
}

/// A manifest that is valid by itself.
pub struct ValidManifest {
    pub file: ManifestFile,
    pub loaded: LoadedManifest,
    pub claims: ManifestClaims,
    /// The VM's record, if it has one that can be read.
    pub record: Option<Record>,
}

/// Reads and validates one manifest. An error is a fault in a file, and stops the whole `sync`.
pub fn read(
    path: PathBuf,
    context: &Context<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<ValidManifest> {
    let mut unit = None;
    if let Some(folder) = &context.unit_folder {
        unit = folder.unit_for(
            &context.env.absolute(&path)?,
            &context.cache.real_path(&path),
        )?;
    }
    let file = ManifestFile { path, unit };
    let loaded = context.load(&file)?;
    let spec = &loaded.spec;
    warnings.extend_from_slice(&spec.warnings);

    let facts = gather_facts(spec, &context.dirs);
    let plan = Plan::new(spec, &StartOptions::default(), &facts)
        .map_err(|error| error.at(spec.origin.place_at(None)))?;
    // A record that cannot be read fails that VM alone, when it is looked at.
    let stored = context.registry.read(spec.id).ok();
    let record = stored.and_then(|stored| stored.into_result().ok()?);
    if let Some(record) = &record {
        let mut second_file_warnings = Vec::new();
        identity::check_same_vm(spec, record, &mut second_file_warnings)?;
        // These warn that the VM has another file too. A dry run drops them, since it is often made
        // on a second checkout that is under review.
        if !context.options.dry_run {
            warnings.extend(second_file_warnings);
        }
    }
    Ok(ValidManifest {
        claims: ManifestClaims::of(spec, &plan, files::real_path),
        file,
        loaded,
        record,
    })
}
