//! Reads all the payloads that a manifest names, within the size limit.

use std::path::PathBuf;

use super::limit::{MAX_PAYLOAD, past_the_limit};
use super::reader::{PayloadReader, ReadError};
use crate::diagnostic::{Diagnostic, Place, Position};
use crate::manifest::{CloudInit, Origin, Payload, Secret, SeedFile, Source};
use crate::yaml::item_path;

/// One payload that the user wrote: a whole seed file, or one item of a list.
pub struct Part<'a> {
    /// The seed file that it goes into.
    pub file: SeedFile,
    /// Its bytes, which may be compressed.
    pub bytes: Secret,
    /// Whether the manifest gives it as an item of a list.
    pub in_list: bool,
    /// The path of its field in the manifest.
    field: String,
    /// The file that it was read from, unless it is inline.
    path: Option<PathBuf>,
    origin: &'a Origin,
}

impl Part<'_> {
    /// Where a position in the payload lies: in the payload's own file, or in the manifest.
    pub fn place(&self, position: Position) -> Place {
        match &self.path {
            Some(path) => Place {
                file: path.display().to_string(),
                position: Some(position),
                field: self.field.clone(),
            },
            None => self.origin.place_within(&self.field, position),
        }
    }
}

/// What [`read_parts`] found.
#[derive(Default)]
pub struct Payloads<'a> {
    /// The payloads that were read, in the order of [`SeedFile::ALL`].
    pub parts: Vec<Part<'a>>,
    /// The fields whose file or credential does not exist, where that was allowed.
    pub missing: Vec<String>,
}

/// Which payloads are skipped without an error if they do not exist.
#[derive(Clone, Copy)]
pub enum MayBeMissing {
    /// Every payload must exist.
    Nothing,
    /// Credentials may be missing, and files must exist.
    Credentials,
    /// Both credentials and files may be missing.
    Anything,
}

impl MayBeMissing {
    fn covers(self, source: &Source) -> bool {
        match self {
            Self::Nothing => false,
            Self::Credentials => matches!(source, Source::Credential(_)),
            Self::Anything => true,
        }
    }
}

/// Reads each payload of `cloud_init`. Those that cannot be read add an error to `findings`.
pub fn read_parts<'a>(
    cloud_init: &CloudInit,
    origin: &'a Origin,
    reader: &PayloadReader<'_>,
    may_be_missing: MayBeMissing,
    findings: &mut Vec<Diagnostic>,
) -> Payloads<'a> {
    let mut payloads = Payloads::default();
    for file in SeedFile::ALL {
        let (sources, in_list) = match cloud_init.payload(file) {
            Some(Payload::One(source)) => (std::slice::from_ref(source), false),
            Some(Payload::Parts(sources)) => (sources.as_slice(), true),
            None => continue,
        };
        let mut bytes_left = MAX_PAYLOAD;
        for (index, source) in sources.iter().enumerate() {
            let field = if in_list {
                item_path(&file.field_path(), index)
            } else {
                file.field_path()
            };
            let read = reader
                .read(source, &field, origin, bytes_left)
                .and_then(|(bytes, path)| Ok((check_blank(bytes, file, in_list)?, path)));
            match read {
                Ok((bytes, path)) => {
                    bytes_left -= bytes.len();
                    payloads.parts.push(Part {
                        file,
                        bytes,
                        in_list,
                        field,
                        path,
                        origin,
                    });
                }
                Err(ReadError::Missing(_)) if may_be_missing.covers(source) => {
                    payloads.missing.push(field)
                }
                Err(ReadError::Missing(error) | ReadError::Unusable(error)) => {
                    findings.push(error.at(origin.place(&field)));
                }
                Err(ReadError::TooLarge) => {
                    let error = past_the_limit(&format!("{} is larger than", file.name()));
                    findings.push(error.at(origin.place(&field)));
                    break;
                }
            }
        }
    }
    payloads
}

/// Refuses blank user-data and blank items of a list, which are probably secrets that were never
/// filled in. The other files may be blank, because cloud-init's own how-to creates them empty.
fn check_blank(bytes: Secret, file: SeedFile, in_list: bool) -> Result<Secret, ReadError> {
    if !bytes.trim_ascii().is_empty() {
        return Ok(bytes);
    }
    if file != SeedFile::UserData && !in_list {
        // cloud-init warns of vendor-data that holds only white space, but accepts an empty file.
        return Ok(Vec::new().into());
    }
    let error = Diagnostic::error("is blank").fix("fill it in, or remove the field");
    Err(ReadError::Unusable(error))
}
