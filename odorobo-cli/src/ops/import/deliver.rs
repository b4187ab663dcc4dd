//! Checks an imported manifest as a start would, and only then writes its private files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result, Severity};
use odorobo_model::manifest::{Origin, SeedFile};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};
use odorobo_proxmox::{Guest, MAX_INPUT};

/// The result of an import.
pub struct Delivered {
    pub manifest: String,
    /// The files with passwords and snippets, which the manifest refers to.
    pub private_files: Vec<PathBuf>,
}

/// `secrets_dir` is absolute, and each VM has a folder of its own in it. It is `None` only if the
/// guest has no private files, since the importer stops earlier otherwise.
pub fn deliver(
    guest: &mut Guest,
    secrets_dir: Option<&Path>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Delivered> {
    let mut findings = check(guest);
    for finding in &mut findings {
        if finding.is_error() {
            excuse_if_in_snippet(finding, guest);
        }
    }
    warnings.extend(Error::check(findings)?);

    let folder = secrets_dir
        .unwrap_or(Path::new("/"))
        .join(guest.id.to_string());
    let private_files = write_private_files(guest, &folder)?;
    let manifest = guest.manifest(&|name| folder.join(name).display().to_string());
    Ok(Delivered {
        manifest,
        private_files,
    })
}

/// What `ch-odorobo check` would find in the manifest. The private files are still in memory, and
/// are given the paths `/NAME` for this.
fn check(guest: &Guest) -> Vec<Diagnostic> {
    let path_of = |name: &str| format!("/{name}");
    let private_files: Vec<_> = guest.private_files().collect();
    let read_file = |path: &Path, _limit| {
        let found = private_files
            .iter()
            .find(|(name, _)| Path::new(&path_of(name)) == path);
        let (_, bytes) = found.ok_or(io::ErrorKind::NotFound)?;
        Ok(bytes.to_vec())
    };
    let reader = PayloadReader {
        read_file: &read_file,
        credentials: None,
    };
    let origin = Origin::new("the new manifest".into(), None, "/".into());
    let mut findings = match Spec::from_bytes(
        guest.manifest(&path_of).into(),
        origin,
        Checks::All,
        &reader,
    ) {
        Ok(spec) => spec.warnings,
        Err(error) => error.into_diagnostics(),
    };
    for finding in &mut findings {
        if let Some(place) = &mut finding.place
            && let Some(name) = place.file.strip_prefix('/')
        {
            place.file = format!("the {name} snippet");
        }
    }
    findings
}

/// Turns an error in a copied snippet into a warning, and has the manifest pass that file
/// unchecked. The guest had these very bytes under Proxmox, so the fault does not come from the
/// move.
fn excuse_if_in_snippet(error: &mut Diagnostic, guest: &mut Guest) {
    let Some(place) = &error.place else {
        return;
    };
    let is_copied = |file: SeedFile| guest.private_files().any(|(name, _)| name == file.name());
    let faulty_file = SeedFile::ALL
        .into_iter()
        .find(|file| is_copied(*file) && place.field.ends_with(&file.field()));
    if let Some(file) = faulty_file
        && let Some(seed) = &mut guest.seed
    {
        seed.unchecked.retain(|other| *other != file);
        seed.unchecked.push(file);
        error.severity = Severity::Warning;
        error.fix = Some(
            "the manifest passes it on `unchecked`, as Proxmox did; correct the private copy"
                .into(),
        );
    }
}

/// Writes none of the files if any of them would replace other contents.
fn write_private_files(guest: &Guest, folder: &Path) -> Result<Vec<PathBuf>> {
    let private_files: Vec<_> = guest
        .private_files()
        .map(|(name, bytes)| (folder.join(name), bytes))
        .collect();
    if private_files.is_empty() {
        return Ok(Vec::new());
    }
    files::private_folder(folder)
        .map_err(|error| error.fix("give --secrets-dir a folder that this user can write"))?;
    for (path, bytes) in &private_files {
        check_absent_or_same(path, bytes)?;
    }
    for (path, bytes) in &private_files {
        files::replace_with(path, |mut file| {
            file.write_all(bytes).cannot_at("write", path)
        })?;
    }
    Ok(private_files.into_iter().map(|(path, _)| path).collect())
}

/// Fails if the file exists with other contents. A manifest that is in use may refer to it, and its
/// owner may have edited it.
fn check_absent_or_same(path: &Path, bytes: &[u8]) -> Result<()> {
    let existing =
        files::if_present(files::read_bounded(path, MAX_INPUT)).cannot_at("read", path)?;
    if existing.is_some_and(|existing| existing != bytes) {
        let message = format!("{} exists, with other contents", path.display());
        return Err(Error::conflict(message).fix("remove it, or name another --secrets-dir"));
    }
    Ok(())
}
