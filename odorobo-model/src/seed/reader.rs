//! Fetches the bytes of one payload, through a function that the caller supplies.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::manifest::{Origin, ReadFile, Secret, Source};
use crate::text::remove_utf8_mark;

const FIX_MISSING_FILE: &str = "relative paths start at the manifest's folder";
const FIX_MISSING_IN_FRAGMENT: &str = "relative paths start at this fragment's folder";
const FIX_MISSING_CREDENTIAL: &str = "pass it with systemd's LoadCredential=, \
    or set CREDENTIALS_DIRECTORY to a folder that holds it";

/// The usual starts of a payload: a header, JSON, or the base64 of a header or of gzip.
const PAYLOAD_STARTS: [&str; 7] = ["#", "{\"", "I2Nsb3Vk", "IyEv", "IyMg", "Q29udGVu", "H4sI"];

/// The most bytes that Linux allows in one component of a path.
const MAX_FILE_NAME: usize = 255;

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

impl ReadError {
    /// Replaces an error that would quote `name`, if a payload was written there by mistake.
    fn without_payload(self, name: &str) -> Self {
        if matches!(self, Self::TooLarge) || !looks_like_payload(name) {
            return self;
        }
        let error = Diagnostic::error("this looks like a payload's text, and names no file")
            .fix("write the text after `|`, without `file:` or `credential:`");
        Self::Unusable(error)
    }
}

/// Whether text that stands in the place of a file's name is more likely a payload, and so a secret.
fn looks_like_payload(name: &str) -> bool {
    let has_payload_start = PAYLOAD_STARTS
        .iter()
        .any(|start| name.trim_start().starts_with(start));
    let has_overlong_name = name.split('/').any(|part| part.len() > MAX_FILE_NAME);
    has_payload_start || has_overlong_name || name.contains('\n') || name.contains(": ")
}

impl PayloadReader<'_> {
    /// Returns at most `limit` bytes, and the path that they were read from unless they are inline.
    pub(super) fn read(
        &self,
        source: &Source,
        field: &str,
        origin: &Origin,
        limit: usize,
    ) -> Result<(Secret, Option<PathBuf>), ReadError> {
        match source {
            Source::Text(text) if text.len() > limit => Err(ReadError::TooLarge),
            Source::Text(text) => Ok((text.clone(), None)),
            Source::File(written) => {
                let path = origin.resolve(field, written);
                let fix = match origin.fragment_with(field) {
                    Some(_) => FIX_MISSING_IN_FRAGMENT,
                    None => FIX_MISSING_FILE,
                };
                let bytes = self
                    .read_path(&path, limit, fix)
                    .map_err(|error| error.without_payload(&written.to_string_lossy()))?;
                Ok((bytes, Some(path)))
            }
            Source::Credential(name) => {
                let hide_payload = |error: ReadError| error.without_payload(name);
                let path = self.credential_path(name).map_err(hide_payload)?;
                let bytes = self
                    .read_path(&path, limit, FIX_MISSING_CREDENTIAL)
                    .map_err(hide_payload)?;
                Ok((bytes, Some(path)))
            }
        }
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
