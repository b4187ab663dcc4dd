//! Reads the payloads that a manifest names, each within the size limit.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Place, Position};
use crate::manifest::{CloudInit, Origin, Payload, Secret, SeedFile, Source};
use crate::text::UTF8_MARK;

/// For one seed file, with all its parts; and for what a gzip payload expands to.
pub const MAX_PAYLOAD: usize = 32 << 20;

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

/// One payload that the user wrote.
pub struct Part<'a> {
    pub file: SeedFile,
    pub bytes: Secret,
    pub in_list: bool,
    field: String,
    /// Where it was read from, unless it is inline.
    path: Option<PathBuf>,
    origin: &'a Origin,
}

impl Part<'_> {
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

pub fn field(file: SeedFile) -> String {
    format!("desired.cloud_init.{}", file.field())
}

/// The parts, and the fields that were passed over as missing.
pub fn read<'a>(
    cloud_init: &CloudInit,
    origin: &'a Origin,
    reader: &PayloadReader<'_>,
    allow_missing: bool,
    found: &mut Vec<Diagnostic>,
) -> (Vec<Part<'a>>, Vec<String>) {
    let (mut parts, mut missing) = (Vec::new(), Vec::new());
    for file in SeedFile::ALL {
        let (sources, in_list) = match cloud_init.payload(file) {
            None => continue,
            Some(Payload::One(source)) => (std::slice::from_ref(source), false),
            Some(Payload::Parts(sources)) => (&sources[..], true),
        };
        let mut room = MAX_PAYLOAD;
        for (index, source) in sources.iter().enumerate() {
            let field = if in_list {
                format!("{}[{index}]", field(file))
            } else {
                field(file)
            };
            match read_source(source, origin, reader, room) {
                Ok((bytes, path)) => {
                    room -= bytes.len();
                    parts.push(Part {
                        file,
                        bytes,
                        in_list,
                        field,
                        path,
                        origin,
                    });
                }
                Err(Unread::Missing(_)) if allow_missing => missing.push(field),
                Err(Unread::Missing(fault) | Unread::Bad(fault)) => {
                    found.push(fault.at(origin.place(&field)))
                }
                Err(Unread::TooLarge) => {
                    let cause = format!(
                        "{} is larger than the limit of {} MiB",
                        file.name(),
                        MAX_PAYLOAD >> 20
                    );
                    let fault = Diagnostic::error(cause)
                        .fix("put large files on a disk, or fetch them in the guest");
                    found.push(fault.at(origin.place(&field)));
                    break;
                }
            }
        }
    }
    (parts, missing)
}

enum Unread {
    Missing(Diagnostic),
    Bad(Diagnostic),
    TooLarge,
}

fn read_source(
    source: &Source,
    origin: &Origin,
    reader: &PayloadReader<'_>,
    room: usize,
) -> Result<(Secret, Option<PathBuf>), Unread> {
    let (bytes, path) = match source {
        Source::Text(text) if text.len() > room => return Err(Unread::TooLarge),
        Source::Text(text) => (text.clone(), None),
        Source::File(path) => {
            let mut path = path.clone();
            origin.resolve(&mut path);
            (
                read_file(
                    reader,
                    &path,
                    room,
                    "relative paths start at the manifest's folder",
                )?,
                Some(path),
            )
        }
        Source::Credential(name) => {
            let fix = "pass it with systemd's LoadCredential=, or set CREDENTIALS_DIRECTORY to a folder that holds it";
            let path = credential_path(reader, name, fix)?;
            (read_file(reader, &path, room, fix)?, Some(path))
        }
    };
    if bytes.trim_ascii().is_empty() {
        return Err(Unread::Bad(
            Diagnostic::error("is blank").fix("fill it in, or remove the field"),
        ));
    }
    Ok((bytes, path))
}

fn credential_path(reader: &PayloadReader<'_>, name: &str, fix: &str) -> Result<PathBuf, Unread> {
    if Path::new(name).file_name().is_none_or(|file| file != name) {
        return Err(Unread::Bad(
            Diagnostic::error("a credential has a name, not a path")
                .fix("use {file: PATH} for a path"),
        ));
    }
    match reader.credentials {
        Some(folder) => Ok(folder.join(name)),
        None => Err(Unread::Missing(
            Diagnostic::error(format!("there is no credential `{name}`")).fix(fix),
        )),
    }
}

fn read_file(
    reader: &PayloadReader<'_>,
    path: &Path,
    room: usize,
    fix: &str,
) -> Result<Secret, Unread> {
    let mut bytes = (reader.read_file)(path, room).map_err(|error| {
        let fault = Diagnostic::error(format!("cannot read {}: {error}", path.display()));
        match error.kind() {
            ErrorKind::FileTooLarge => Unread::TooLarge,
            ErrorKind::NotFound => Unread::Missing(fault.fix(fix)),
            _ => Unread::Bad(fault.fix("name a file that this user can read")),
        }
    })?;
    if bytes.starts_with(UTF8_MARK) {
        bytes.drain(..UTF8_MARK.len());
    }
    Ok(bytes.into())
}
