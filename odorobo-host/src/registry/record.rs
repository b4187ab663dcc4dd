//! What the registry knows about one VM.

use std::path::{Path, PathBuf};

use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::Result;
use odorobo_model::plan::{Sockets, VmFolder};
use odorobo_model::seed::Summary;
use odorobo_model::spec::{EffectiveManifest, Spec};
use odorobo_model::values::{Cid, VmId};

/// What the registry knows about one VM. It holds no payload, only digests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The VM's id.
    pub id: VmId,
    /// The name that commands know it by.
    pub name: String,
    /// The CID that is assigned to it.
    pub cid: Option<Cid>,
    /// Its last start. Only a start changes this.
    pub launched: Launched,
    /// The manifest that was last started or applied.
    pub applied: Applied,
}

/// What a VM was last started with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launched {
    /// The manifest as it took effect.
    pub manifest: EffectiveManifest,
    /// The stock flags on the command line, as words. They stay unparsed, so that no later rule
    /// about flags can make a record unreadable.
    pub flags: Vec<String>,
    /// The VM's runtime folder.
    pub folder: VmFolder,
    /// Where its VMM listens.
    pub sockets: Sockets,
    /// The seed that it was given.
    pub seed: Option<Summary>,
    /// Whether the start was a restore or an incoming migration, whose guest booted elsewhere.
    pub resumed: bool,
}

impl Launched {
    /// The stock flags on the command line.
    pub fn command_line(&self) -> Result<VmConfig> {
        // Their paths were made absolute before they were stored.
        VmConfig::from_arguments(&self.flags, Path::new("/"))
    }

    /// All stock flags: the manifest's `vmm_args`, with the command line over them. The relative
    /// paths of `vmm_args` are not resolved, since the manifest's folder is not stored.
    pub fn stock_flags(&self) -> Result<VmConfig> {
        let mut flags = VmConfig::from_arguments(&self.manifest.desired.vmm_args, Path::new("/"))?;
        flags.add_stock_flags(&self.command_line()?);
        Ok(flags)
    }
}

/// What a start or an `apply` last took from the VM's manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// Where the manifest is, unless it came on a pipe.
    pub manifest_path: Option<PathBuf>,
    /// Its seed at the time.
    pub seed: Option<Summary>,
    /// The vsock port of the guest's agent.
    pub agent_port: Option<u32>,
}

impl Applied {
    /// What starting or applying this spec records.
    pub fn of(spec: &Spec) -> Self {
        Self {
            manifest_path: spec.origin.path.clone(),
            seed: spec.seed.as_ref().map(|seed| seed.summary.clone()),
            agent_port: spec.agent().map(|agent| agent.port),
        }
    }
}
