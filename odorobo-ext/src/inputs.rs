//! What a caller supplies beside a manifest's bytes, and the reading of the manifest with it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use odorobo_host::files;
use odorobo_model::diagnostic::{Diagnostic, Error, Result};
use odorobo_model::manifest::{Manifest, Origin, Payload, Secret, SeedFile, Source, Volumes};
use odorobo_model::yaml::item_path;

/// What a manifest needs beyond its own bytes. `Debug` shows no payload.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Inputs {
    pub(crate) name: Option<String>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) volumes: Volumes,
    pub(crate) flags: Vec<String>,
    payloads: BTreeMap<String, Secret>,
}

impl Inputs {
    /// The inputs for a manifest that needs nothing more.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what messages call the manifest. The default is `manifest`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the folder at which relative paths start. The default is the host's state folder.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Supplies the payload that the manifest names as `{credential: NAME}` or as `{file: NAME}`.
    /// No file of that name is then read, and the bytes are written to no disk.
    pub fn payload(mut self, name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        self.payloads.insert(name.into(), bytes.into().into());
        self
    }

    /// Supplies the absolute path of the disk that has this `volume_id`.
    pub fn volume(mut self, id: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.volumes.insert(id.into(), path.into());
        self
    }

    /// Adds flags, one word an item, as they would follow `cloud-hypervisor --odorobo-manifest FILE`:
    /// the VMM's own, `--odorobo-incoming` and `--odorobo-adopt`.
    pub fn flags(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(words.into_iter().map(Into::into));
        self
    }
}

/// Reads the files that a manifest names, from the supplied payloads or else from the host.
pub(crate) struct SuppliedFiles<'a> {
    payloads: &'a BTreeMap<String, Secret>,
    origin: Origin,
    used: Mutex<BTreeSet<&'a str>>,
}

impl<'a> SuppliedFiles<'a> {
    /// Every file's path is absolute by the time it is read. With this folder, a credential's path is
    /// its bare name, so no credential is taken for a file.
    pub(crate) const CREDENTIALS: &'static str = "";

    pub(crate) fn new(inputs: &'a Inputs, origin: Origin) -> Self {
        Self {
            payloads: &inputs.payloads,
            origin,
            used: Mutex::default(),
        }
    }

    pub(crate) fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        for (name, bytes) in self.payloads {
            if path != Path::new(name) && path != self.origin.resolve("", Path::new(name)) {
                continue;
            }
            let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
            used.insert(name);
            if bytes.len() > limit {
                return Err(files::too_large(limit));
            }
            return Ok(bytes.to_vec());
        }
        // A manifest must not make the caller wait on a pipe, or lose its standard input.
        if !files::is_regular(path)? {
            return Err(io::Error::other("not a regular file"));
        }
        files::read_bounded(path, limit)
    }

    /// Fails if the manifest names a credential that has not been supplied.
    pub(crate) fn check_credentials(&self, manifest: &Manifest, origin: &Origin) -> Result<()> {
        let mut errors = Vec::new();
        for (field, source) in payload_sources(manifest) {
            if let Source::Credential(name) = source
                && !self.payloads.contains_key(name)
            {
                // The name is not repeated, in case a payload was written there by mistake.
                let error = Diagnostic::error("no payload of this name has been supplied")
                    .fix("supply one with `Inputs::payload`");
                errors.push(error.at(origin.place(&field)));
            }
        }
        Error::check(errors)?;
        Ok(())
    }

    /// A warning for each supplied payload that nothing has read.
    pub(crate) fn warn_of_unused(&self) -> Vec<Diagnostic> {
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let mut warnings = Vec::new();
        for name in self.payloads.keys() {
            if !used.contains(name.as_str()) {
                let warning = Diagnostic::warning(format!("the payload {name} is not used")).fix(
                    format!("name it in `cloud_init`, as {{credential: {name}}}"),
                );
                warnings.push(warning.at(self.origin.place_at(None)));
            }
        }
        warnings
    }
}

/// The source of each of the manifest's payloads, with the path of its field.
fn payload_sources(manifest: &Manifest) -> Vec<(String, &Source)> {
    let mut sources = Vec::new();
    let Some(cloud_init) = &manifest.desired.cloud_init else {
        return sources;
    };
    for file in SeedFile::ALL {
        match cloud_init.payload(file) {
            Some(Payload::One(source)) => sources.push((file.field_path(), source)),
            Some(Payload::Parts(parts)) => {
                for (index, source) in parts.iter().enumerate() {
                    sources.push((item_path(&file.field_path(), index), source));
                }
            }
            None => {}
        }
    }
    sources
}
