//! Decodes the tree into serde types, reporting every fault rather than the first.
//!
//! An unknown field is logged and passed over. Any other fault makes serde give up, so the faulty
//! node is marked as skipped and decoding starts again, until it succeeds or nothing is left.

mod deserializer;
mod error;
mod log;
#[cfg(test)]
mod tests;
mod unknown_fields;

use std::marker::PhantomData;

use deserializer::NodeDeserializer;
use log::FaultLog;
use serde::de::DeserializeOwned;
pub use unknown_fields::UnsupportedFields;

use super::node::{Node, field_path};
use crate::diagnostic::Error;

/// Decodes `root` as a `T`. `files` are what error messages call the files that it is made of.
pub fn decode<T: DeserializeOwned>(
    root: &Node,
    files: &[&str],
    unsupported: UnsupportedFields,
) -> Result<T, Error> {
    let log = FaultLog::new(files);
    loop {
        let deserializer = NodeDeserializer::for_root(root, &log, unsupported);
        let error = match deserializer.decode(PhantomData::<T>) {
            Ok(value) if log.is_empty() => return Ok(value),
            Ok(_) => break,
            Err(error) => *error.0,
        };
        let (path, at) = error.place.unwrap_or((String::new(), root.spot()));

        // A field that was skipped looks missing to serde, but its fault is already logged.
        let is_already_logged = match error.missing_field {
            Some(field) => log.is_skipped(&field_path(&path, field)),
            None => false,
        };
        if !is_already_logged {
            log.add(&path, at, error.cause, error.fix);
        }

        let is_root = path.is_empty();
        if is_root || log.is_full() || log.is_skipped(&path) {
            break;
        }
        log.skip(path);
    }
    Err(log.into_error())
}
