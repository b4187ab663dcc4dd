//! Fetches the bytes of one payload, through a function that the caller supplies.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::manifest::{Origin, Secret, Source};
use crate::text::remove_utf8_mark;

const FIX_MISSING_FILE: &str = "relative paths start at the manifest's folder";
const FIX_MISSING_CREDENTIAL: &str = "pass it with systemd's LoadCredential=, \
    or set CREDENTIALS_DIRECTORY to a folder that holds it";

/// Reads a file, or fails with `FileTooLarge` if it has more bytes than the limit given.
pub type ReadFile<'a> = dyn Fn(&Path, usize) -> io::Result<Vec<u8>> + Sync + 'a;

/// How the payloads that a manifest names are reached. The caller does the reading, so that this
/// crate opens no file.
pub struct PayloadReader<'a> {
    /// Reads one file.
    pub read_file: &'a ReadFile<'a>,
    /// The folder that holds systemd's credentials.
    pub credentials: Option<&'a Path>,
}

impl PayloadReader<'static> {
    /// A reader that finds no file, for a manifest whose payloads are all inline.
    pub const NO_FILES: Self = Self {
        read_file: &|_, _| Err(ErrorKind::NotFound.into()),
        credentials: None,
    };
}

/// Why a payload could not be read.
pub(super) enum ReadError {
    /// The file or credential does not exist.
    Missing(Diagnostic),
    /// It has more bytes than the limit.
    TooLarge,
    /// It cannot be used for another reason.
    Unusable(Diagnostic),
}

impl PayloadReader<'_> {
    /// Returns at most `limit` bytes, and the path that they were read from unless they are inline.
    pub(super) fn read(
        &self,
        source: &Source,
        origin: &Origin,
        limit: usize,
    ) -> Result<(Secret, Option<PathBuf>), ReadError> {
        let (bytes, path) = match source {
            Source::Text(text) if text.len() > limit => return Err(ReadError::TooLarge),
            Source::Text(text) => (text.clone(), None),
            Source::File(path) => {
                let mut path = path.clone();
                origin.resolve(&mut path);
                let bytes = self.read_path(&path, limit, FIX_MISSING_FILE)?;
                (bytes, Some(path))
            }
            Source::Credential(name) => {
                let path = self.credential_path(name)?;
                let bytes = self.read_path(&path, limit, FIX_MISSING_CREDENTIAL)?;
                (bytes, Some(path))
            }
        };
        if bytes.trim_ascii().is_empty() {
            let error = Diagnostic::error("is blank").fix("fill it in, or remove the field");
            return Err(ReadError::Unusable(error));
        }
        Ok((bytes, path))
    }

    fn credential_path(&self, name: &str) -> Result<PathBuf, ReadError> {
        let is_bare_name = Path::new(name).file_name() == Some(name.as_ref());
        if !is_bare_name {
            let error = Diagnostic::error("a credential has a name, not a path");
            return Err(ReadError::Unusable(
                error.fix("use {file: PATH} for a path"),
            ));
        }
        let Some(folder) = self.credentials else {
            let error = Diagnostic::error(format!("there is no credential `{name}`"));
            return Err(ReadError::Missing(error.fix(FIX_MISSING_CREDENTIAL)));
        };
        Ok(folder.join(name))
    }

    fn read_path(
        &self,
        path: &Path,
        limit: usize,
        fix_if_missing: &str,
    ) -> Result<Secret, ReadError> {
        let mut bytes = (self.read_file)(path, limit).map_err(|cause| {
            let error = Diagnostic::error(format!("cannot read {}: {cause}", path.display()));
            match cause.kind() {
                ErrorKind::FileTooLarge => ReadError::TooLarge,
                ErrorKind::NotFound => ReadError::Missing(error.fix(fix_if_missing)),
                _ => ReadError::Unusable(error.fix("name a file that this user can read")),
            }
        })?;
        remove_utf8_mark(&mut bytes);
        Ok(bytes.into())
    }
}
