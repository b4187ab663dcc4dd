//! The files that a VM's manifest was last read from.

use std::path::{Path, PathBuf};

use odorobo_model::values::Digest;
use serde::{Deserialize, Serialize};

use crate::files;

/// The files that a spec was read from, with their stamps. The stamps show whether the spec is
/// still current, without the files being read again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources(pub(crate) Vec<Source>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    path: PathBuf,
    stamp: Digest,
}

impl Source {
    pub fn new(path: &Path, stamp: Digest) -> Self {
        Self {
            path: path.to_owned(),
            stamp,
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        if !file.is_file() || files::names_descriptor(path) {
            return None;
        }
        Some(Self::new(path, files::stamp(&file)))
    }
}

impl Sources {
    /// Whether each file is as it was when it was read.
    pub fn are_unchanged(&self) -> bool {
        let mut sources = self.0.iter();
        sources.all(|source| Source::of(&source.path).as_ref() == Some(source))
    }
}
