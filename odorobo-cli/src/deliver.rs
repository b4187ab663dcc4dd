//! The effects of an import: checks the manifest as a start would, and only then writes its private files.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use odorobo_host::files;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::{Origin, SeedFile};
use odorobo_model::spec::{Checks, Spec};
use odorobo_proxmox::{Guest, ImportReport, MAX_INPUT};

pub struct Delivered {
    pub manifest: String,
    pub private_files: Vec<PathBuf>,
}

/// `secrets_dir` is absolute. Each VM has a folder of its own in it.
pub fn deliver(
    guest: &mut Guest,
    secrets_dir: Option<&Path>,
    report: &mut ImportReport,
) -> Result<Delivered> {
    let folder = secrets_dir
        .unwrap_or(Path::new("/"))
        .join(guest.id.to_string());
    let mut found = check(guest)?;
    // The guest had these very bytes under Proxmox, so their faults are not the move's.
    for fault in found.iter_mut().filter(|finding| finding.is_error()) {
        let field = fault.place.as_ref().map_or("", |place| &place.field);
        let is_copy = |file: &SeedFile| guest.private_files().any(|(name, _)| name == file.name());
        let file = SeedFile::ALL
            .into_iter()
            .filter(is_copy)
            .find(|file| field.ends_with(&file.field()));
        if let Some((file, seed)) = file.zip(guest.seed.as_mut()) {
            seed.unchecked.retain(|other| *other != file);
            seed.unchecked.push(file);
            let warning = Diagnostic::warning(&fault.message);
            let fix =
                "the manifest passes it on `unchecked`, as Proxmox did; correct the private copy";
            *fault = Diagnostic {
                place: fault.place.take(),
                ..warning.fix(fix)
            };
        }
    }
    report.findings.extend(Error::check(found)?);

    let paths: Vec<_> = guest
        .private_files()
        .map(|(name, bytes)| (folder.join(name), bytes))
        .collect();
    if !paths.is_empty() {
        let own = files::private_folder(&folder);
        own.map_err(|error| error.fix("give --secrets-dir a folder that this user can write"))?;
    }
    paths
        .iter()
        .try_for_each(|(path, bytes)| refuse_to_replace(path, bytes))?;
    for (path, bytes) in &paths {
        files::replace_with(path, |mut file| {
            file.write_all(bytes).cannot_at("write", path)
        })?;
    }
    let manifest = guest.manifest(&|name| folder.join(name).display().to_string());
    Ok(Delivered {
        manifest,
        private_files: paths.into_iter().map(|(path, _)| path).collect(),
    })
}

/// What `check` would find, with the private files still in memory.
fn check(guest: &Guest) -> Result<Vec<Diagnostic>> {
    let mut copies: Vec<(&str, String, File)> = Vec::new();
    for (name, bytes) in guest.private_files() {
        let mut file = files::in_memory(name)?;
        file.write_all(bytes).cannot("hold a payload in memory")?;
        copies.push((name, format!("/proc/self/fd/{}", file.as_raw_fd()), file));
    }
    let path_of = |name: &str| {
        copies
            .iter()
            .find(|copy| copy.0 == name)
            .map(|copy| copy.1.clone())
            .unwrap_or_default()
    };
    let origin = Origin::new("the new manifest".into(), None, "/".into());
    let vm = Spec::from_bytes(
        guest.manifest(&path_of).into(),
        origin,
        Checks::All,
        &odorobo_model::seed::PayloadReader {
            read_file: &files::read_bounded,
            credentials: None,
        },
    );
    let mut found = vm.map_or_else(Error::into_diagnostics, |vm| vm.warnings);
    for place in found
        .iter_mut()
        .filter_map(|finding| finding.place.as_mut())
    {
        if let Some((name, ..)) = copies.iter().find(|copy| copy.1 == place.file) {
            place.file = format!("the {name} snippet");
        }
    }
    Ok(found)
}

/// A manifest that is in use may refer to the file, and its owner may have edited it.
fn refuse_to_replace(path: &Path, bytes: &[u8]) -> Result<()> {
    match files::if_present(files::read_bounded(path, MAX_INPUT)).cannot_at("read", path)? {
        Some(old) if old != bytes => Err(Error::invalid(format!(
            "{} exists, with other contents",
            path.display()
        ))
        .fix("remove it, or name another --secrets-dir")),
        _ => Ok(()),
    }
}
