//! Reads the files that `ssh_authorized_keys` names.

use std::io::ErrorKind;
use std::path::Path;

use super::reading::{Checks, Reading};
use crate::diagnostic::{Diagnostic, Place, Position};
use crate::manifest::{KEYS_FIELD, KeyPlace, KeySource, Origin};
use crate::text::{self, MIB};
use crate::yaml::item_path;

/// The limit on all of a manifest's key files together.
const MAX_BYTES: usize = 4 * MIB;

#[derive(Default)]
pub(super) struct Keys {
    pub lines: Vec<String>,
    /// Where each line is written.
    pub places: Vec<KeyPlace>,
    /// The fields whose file was passed over.
    pub missing: Vec<String>,
}

/// The keys in the order of the list. A file that cannot be used adds an error to `findings`.
pub(super) fn read_keys(
    sources: &[KeySource],
    origin: &Origin,
    reading: Reading<'_>,
    findings: &mut Vec<Diagnostic>,
) -> Keys {
    let mut keys = Keys::default();
    let mut bytes_left = MAX_BYTES;
    for (index, source) in sources.iter().enumerate() {
        let field = item_path(KEYS_FIELD, index);
        let path = match source {
            KeySource::File { file } => origin.resolve(&field, file),
            KeySource::Text(line) => {
                keys.lines.push(line.clone());
                keys.places.push(KeyPlace {
                    place: origin.place(&field),
                    is_in_key_file: false,
                });
                continue;
            }
        };
        let added = match (reading.reader.read_file)(&path, bytes_left) {
            Ok(bytes) => {
                bytes_left = bytes_left.saturating_sub(bytes.len());
                keys.add_file(bytes, &path, &field)
            }
            Err(cause)
                if cause.kind() == ErrorKind::NotFound
                    && reading.checks == Checks::AllowMissing =>
            {
                keys.missing.push(field);
                continue;
            }
            Err(cause) => Err(unreadable(&path, &cause)),
        };
        // A command that only looks for the VM's id must not fail on a key file.
        if let Err(error) = added
            && reading.checks != Checks::ManifestOnly
        {
            findings.push(error.at(origin.place(&field)));
        }
    }
    keys
}

impl Keys {
    /// Whether each line is a key is left to the manifest's rules.
    fn add_file(&mut self, bytes: Vec<u8>, path: &Path, field: &str) -> Result<(), Diagnostic> {
        let name = path.display();
        let text = text::decode(bytes).map_err(|line| {
            Diagnostic::error(format!("line {line} of {name} is neither UTF-8 nor UTF-16"))
                .fix("save the file as UTF-8")
        })?;
        if text.contains("PRIVATE KEY") {
            return Err(
                Diagnostic::error(format!("{name} is a private key")).fix("name the .pub file")
            );
        }

        let count_before = self.lines.len();
        let text = text.replace("\r\n", "\n");
        for (index, line) in text.split(['\n', '\r']).map(str::trim).enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            self.lines.push(line.to_owned());
            let place = Place {
                file: name.to_string(),
                position: Some(Position {
                    line: index + 1,
                    column: 1,
                }),
                field: field.to_owned(),
            };
            self.places.push(KeyPlace {
                place,
                is_in_key_file: true,
            });
        }
        if self.lines.len() == count_before {
            // A file that was cut short would otherwise revoke every key.
            return Err(Diagnostic::error(format!("{name} has no key"))
                .fix("add one, or remove the file from the list"));
        }
        Ok(())
    }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Diagnostic {
    if cause.kind() == ErrorKind::FileTooLarge {
        let message = format!(
            "the key files are past the limit of {} MiB",
            MAX_BYTES / MIB
        );
        return Diagnostic::error(message).fix("name files of public keys alone");
    }
    if path.to_string_lossy().contains("PRIVATE KEY") {
        return Diagnostic::error("this is a private key, and names no file")
            .fix("name the .pub file");
    }
    Diagnostic::error(format!("cannot read {}: {cause}", path.display()))
        .fix("name a file that this user can read; a relative path starts at this file's folder")
}
