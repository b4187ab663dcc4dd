//! What the registry stores about one VM. `docs/registry.md` describes the format.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::{Sockets, VmFolder};
use odorobo_model::seed::Summary;
use odorobo_model::values::{Cid, VmId};
use serde::{Deserialize, Serialize};

use crate::files;

/// The format of the registry and of each record in it.
pub const FORMAT: u32 = 1;

/// It holds no payload, only digests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: VmId,
    pub name: String,
    pub cid: Option<Cid>,
    pub folder: VmFolder,
    pub sockets: Sockets,
    pub agent_port: Option<u32>,
    /// The effective manifest of the last start.
    pub manifest: serde_json::Value,
    /// The stock flags on that start's command line.
    pub flags: Vec<String>,
    /// The seed that it was given.
    pub launched: Option<Summary>,
    /// Whether it was a restore or an incoming migration, whose guest booted elsewhere.
    pub resumed: bool,
    /// The manifest that was last started or applied, unless it came on a pipe.
    pub manifest_path: Option<PathBuf>,
    /// That manifest's seed at the time.
    pub desired: Option<Summary>,
}

pub enum Stored {
    Absent,
    Whole(Box<Record>),
    Damaged(Error),
}

impl Stored {
    /// Fails for a record that cannot be read at all or is of a newer format: neither may be overwritten.
    pub fn read(path: &Path, id: VmId) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(bytes) = files::if_present(std::fs::read(path)).cannot_at("read", path)? else {
            return Ok(Self::Absent);
        };
        let cause = match serde_json::from_slice::<Record>(&bytes) {
            Ok(record) if record.version == FORMAT && record.id == id => {
                return Ok(Self::Whole(record.into()));
            }
            Ok(_) => "it is not this VM's".to_owned(),
            Err(error) => error.to_string(),
        };
        match serde_json::from_slice(&bytes) {
            Ok(Versioned { version }) if version > FORMAT => Err(newer(path, &version.to_string())),
            _ => Ok(Self::Damaged(
                Error::host(format!("the record {} is damaged: {cause}", path.display())).fix(
                    format!(
                        "start the VM, which rewrites it and keeps its CID; or `ch-odorobo rm {id}`"
                    ),
                ),
            )),
        }
    }

    pub fn whole(&self) -> Option<&Record> {
        match self {
            Self::Whole(record) => Some(record),
            _ => None,
        }
    }

    pub fn into_result(self) -> Result<Option<Record>> {
        match self {
            Self::Absent => Ok(None),
            Self::Whole(record) => Ok(Some(*record)),
            Self::Damaged(error) => Err(error),
        }
    }
}

pub fn newer(path: &Path, version: &str) -> Error {
    Error::host(format!(
        "{} has format {version}, and this release reads format {FORMAT}",
        path.display()
    ))
    .fix("upgrade odorobo-ext; nothing was changed")
}
