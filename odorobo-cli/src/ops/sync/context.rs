//! What all steps of one `sync` share, and how they load and apply a manifest.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Mutex;

use odorobo_host::env::{Dirs, Environment};
use odorobo_host::file_cache::FileCache;
use odorobo_host::manifest_file;
use odorobo_host::registry::{Registry, Sources};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::spec::{Checks, Spec};

use super::options::Options;
use crate::machine::{Machine, Unit, UnitFolder};
use crate::ops::apply::{self, Live, Outcome};

pub struct Context<'a> {
    pub options: Options,
    pub env: &'a Environment,
    pub dirs: Dirs,
    pub registry: Registry,
    pub cache: FileCache,
    pub unit_folder: Option<UnitFolder>,
    /// Held from a start's first effect until its VMM's program runs. A child that another thread
    /// forked meanwhile would keep a new tap open for a moment, and the VMM would find that busy.
    pub launching: Mutex<()>,
}

/// A manifest's file, with the unit that is to run it.
pub struct ManifestFile {
    pub path: PathBuf,
    pub unit: Option<Unit>,
}

/// A manifest that has been read and checked.
pub struct LoadedManifest {
    pub spec: Spec,
    pub sources: Option<Sources>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Dry,
    Real,
}

impl Context<'_> {
    /// Loads the manifest. Its files are read from disk only the first time. A VM with a unit uses
    /// that unit's credentials, which exist only while the unit runs, and so may be missing.
    pub fn load(&self, file: &ManifestFile) -> Result<LoadedManifest> {
        let mut env = Cow::Borrowed(self.env);
        let mut checks = Checks::All;
        if let Some(unit) = &file.unit {
            env.to_mut().credentials = Some(unit.credentials());
            checks = Checks::AllowMissingCredentials;
        }
        let (spec, sources) = manifest_file::load_cached(&file.path, checks, &self.cache, &env)?;
        Ok(LoadedManifest { spec, sources })
    }

    /// Does what `apply --live` does, or for a VM that is to be stopped, what `apply` does.
    ///
    /// A seed that lacks a credential must be neither staged nor recorded, so in that case this is
    /// always a dry run.
    pub fn apply(
        &self,
        loaded: LoadedManifest,
        run: Run,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<(Outcome, Option<Machine>)> {
        let LoadedManifest { spec, sources } = loaded;
        let live = Live {
            unplug: self.options.unplug,
            timeout: self.options.live_timeout(),
        };
        let options = apply::Options {
            dry_run: run == Run::Dry || !spec.missing.is_empty(),
            live: spec.desired.state.is_running().then_some(live),
            is_part_of_sync: true,
            ..apply::Options::default()
        };
        apply::apply(spec, sources, options, self.env, &mut |_| {}, warnings)
    }
}
