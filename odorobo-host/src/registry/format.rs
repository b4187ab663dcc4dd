//! A record as the file `record.json`. `docs/registry.md` describes the format.

use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::{Sockets, VmFolder};
use odorobo_model::seed::Summary;
use odorobo_model::spec::EffectiveManifest;
use odorobo_model::values::{Cid, VmId};
use serde::{Deserialize, Serialize};

use super::record::{Applied, Findings, Launched, Record};
use crate::files;

/// The format of the registry, and of each record in it.
pub(super) const FORMAT: u32 = 1;

/// What was found where a VM's record belongs.
#[derive(Debug)]
pub enum Stored {
    /// There is no record.
    Absent,
    /// There is a record, and this is it.
    Valid(Box<Record>),
    /// There is a file that is not this VM's record. The next start replaces it.
    Damaged(Error),
}

impl Stored {
    /// The record, if it is valid.
    pub fn valid(&self) -> Option<&Record> {
        match self {
            Self::Valid(record) => Some(record),
            Self::Absent | Self::Damaged(_) => None,
        }
    }

    /// The record if there is one, and an error if it is damaged.
    pub fn into_result(self) -> Result<Option<Record>> {
        match self {
            Self::Absent => Ok(None),
            Self::Valid(record) => Ok(Some(*record)),
            Self::Damaged(error) => Err(error),
        }
    }
}

/// Reads the record of the VM `id`. It fails for a file that cannot be read at all or that has a
/// newer format, because neither may be overwritten.
pub(super) fn read(path: &Path, id: VmId) -> Result<Stored> {
    let Some(bytes) = files::if_present(std::fs::read(path)).cannot_at("read", path)? else {
        return Ok(Stored::Absent);
    };
    let cause = match serde_json::from_slice::<RecordFile>(&bytes) {
        Ok(file) if file.version == FORMAT && file.id == id => {
            return Ok(Stored::Valid(Box::new(file.into())));
        }
        Ok(_) => "it is not this VM's".to_owned(),
        Err(error) => error.to_string(),
    };
    if let Ok(AnyFormat { version }) = serde_json::from_slice(&bytes)
        && version > FORMAT
    {
        return Err(unknown_format(path, &version.to_string()));
    }
    let error =
        Error::stored(format!("the record {} is damaged: {cause}", path.display())).fix(format!(
            "start the VM, which rewrites it and keeps its CID; or `ch-odorobo rm {id}`. \
             If it runs, first `stop --adopt` it by its manifest"
        ));
    Ok(Stored::Damaged(error))
}

/// Replaces the record in one step.
pub(super) fn write(path: &Path, record: &Record) -> Result<()> {
    files::replace_json(path, &RecordFile::from(record.clone()))
}

pub(super) fn unknown_format(path: &Path, version: &str) -> Error {
    let message = format!(
        "{} has format {version}, and this release reads format {FORMAT}",
        path.display()
    );
    Error::stored(message).fix("upgrade odorobo-ext; nothing was changed")
}

/// The one field that every format of a record has.
#[derive(Deserialize)]
struct AnyFormat {
    version: u32,
}

/// Format 1. The names of its fields are released, and must not change.
#[derive(Serialize, Deserialize)]
struct RecordFile {
    version: u32,
    id: VmId,
    name: String,
    cid: Option<Cid>,
    folder: VmFolder,
    sockets: Sockets,
    agent_port: Option<u32>,
    manifest: EffectiveManifest,
    flags: Vec<String>,
    launched: Option<Summary>,
    resumed: bool,
    manifest_path: Option<PathBuf>,
    desired: Option<Summary>,
    // The first release ignores the following fields, and drops them when it rewrites a record.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_port_until_reboot: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied_manifest: Option<EffectiveManifest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<Findings>,
}

impl From<RecordFile> for Record {
    fn from(file: RecordFile) -> Self {
        Self {
            id: file.id,
            name: file.name,
            cid: file.cid,
            launched: Launched {
                manifest: file.manifest,
                flags: file.flags,
                folder: file.folder,
                sockets: file.sockets,
                seed: file.launched,
                resumed: file.resumed,
            },
            applied: Applied {
                manifest_path: file.manifest_path,
                seed: file.desired,
                agent_port: file.agent_port,
                agent_port_until_reboot: file.agent_port_until_reboot,
                desired: file.applied_manifest.map(|manifest| manifest.desired),
            },
            findings: file.findings.unwrap_or_default(),
        }
    }
}

impl From<Record> for RecordFile {
    fn from(record: Record) -> Self {
        // With every field named, a new one does not compile until it is stored too.
        let Record {
            id,
            name,
            cid,
            launched,
            applied,
            findings,
        } = record;
        let Launched {
            manifest,
            flags,
            folder,
            sockets,
            seed: launched_seed,
            resumed,
        } = launched;
        let Applied {
            manifest_path,
            seed: applied_seed,
            agent_port,
            agent_port_until_reboot,
            desired: applied_desired,
        } = applied;
        let applied_manifest = applied_desired.map(|desired| EffectiveManifest {
            desired,
            ..manifest
        });
        Self {
            version: FORMAT,
            id,
            name,
            cid,
            folder,
            sockets,
            agent_port,
            manifest,
            flags,
            launched: launched_seed,
            resumed,
            manifest_path,
            desired: applied_seed,
            agent_port_until_reboot,
            applied_manifest,
            findings: (findings != Findings::default()).then_some(findings),
        }
    }
}
