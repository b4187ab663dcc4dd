//! A manifest that has passed its checks, and what can be made of it.

use std::path::Path;
use std::sync::Arc;

use odorobo_host::env::Environment;
use odorobo_host::file_cache::MAX_FILE;
use odorobo_host::identity::Adopt;
use odorobo_host::launch::{Flags, PlannedLaunch, seed_history};
use odorobo_host::registry::Registry;
use odorobo_host::{files, seed_image};
use odorobo_model::config::{ConfigJson, VmConfig};
use odorobo_model::diagnostic::{self as model, Context};
use odorobo_model::manifest::{FragmentReader, Origin, Volumes, parse_with_volumes};
use odorobo_model::plan::{Mode, StartOptions};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Reading, Spec};

use crate::diagnostic::Diagnostic;
use crate::error::Error;
use crate::inputs::{Inputs, SuppliedFiles};
use crate::launch::Launch;
use crate::volumes;

/// How the VMM is told of its VM. With `--restore` or `--odorobo-incoming` it makes no difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Creation {
    /// The VMM's arguments describe the VM, which boots at once.
    Arguments,
    /// The VMM starts empty. The caller sends [`Launch::vm_config`] with `vm.create`, and then
    /// `vm.boot` if [`Manifest::boots`].
    Api,
}

/// A valid manifest, with its fragments and payloads as they were when it was checked.
///
/// [`Host::check`](crate::Host::check) makes one. `Debug` shows no payload.
#[derive(Clone, Debug)]
pub struct Manifest {
    id: String,
    spec: Spec,
    options: StartOptions,
    adopt: Adopt,
    volumes: Volumes,
    warnings: Vec<Diagnostic>,
    env: Arc<Environment>,
}

impl Manifest {
    pub(crate) fn check(
        bytes: &[u8],
        inputs: &Inputs,
        env: &Arc<Environment>,
    ) -> model::Result<Self> {
        let origin = origin_of(inputs, env)?;
        if bytes.len() > MAX_FILE {
            let message = format!("the manifest is {}", files::too_large(MAX_FILE));
            let error = model::Error::invalid(message).fix("supply large payloads apart from it");
            return Err(error.at(origin.place_at(None)));
        }
        let flags = Flags::sort(inputs.flags.clone())?;
        if !flags.manifests.is_empty() {
            let error = model::Error::usage("--odorobo-manifest names a second manifest");
            return Err(error.fix("remove it from the flags"));
        }
        let options = flags.start_options(&origin.folder)?;
        let spec = load(bytes, inputs, origin, &options, env)?;

        let mut manifest = Self {
            id: spec.id.to_string(),
            spec,
            options,
            adopt: flags.adopt,
            volumes: inputs.volumes.clone(),
            warnings: Vec::new(),
            env: Arc::clone(env),
        };
        // Some faults, such as a flag that clashes with a field, show only in a plan.
        let PlannedLaunch { spec, plan, .. } = manifest.plan()?;
        manifest.warnings = Diagnostic::list(spec.warnings.into_iter().chain(plan.warnings));
        Ok(manifest)
    }

    /// The VM's id, which is a ULID. If the manifest has none, it is derived from the name.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The VM's name.
    pub fn name(&self) -> &str {
        &self.spec.desired.metadata.name
    }

    /// Whether the VM is to be booted once it is created. It is, unless `boot.start` is false.
    pub fn boots(&self) -> bool {
        self.spec.desired.boot.start != Some(false)
    }

    /// What is allowed in the manifest and its payloads, but is probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Builds the cloud-init disk, or returns `None` if the manifest has no `cloud_init`.
    ///
    /// The bytes hold the payloads, so treat them as a secret. A launch builds its own copy.
    ///
    /// # Errors
    ///
    /// When the host has no memory for it.
    pub fn seed_image(&self) -> Result<Option<Vec<u8>>, Error> {
        match &self.spec.seed {
            Some(seed) => Ok(Some(
                seed_image::to_bytes(seed.clone()).map_err(Error::new)?,
            )),
            None => Ok(None),
        }
    }

    /// The `VmConfig` JSON of the VM that a launch would make now. This changes nothing.
    ///
    /// The seed, the taps and the CID in it are not reserved. To start the VM, use
    /// [`Launch::vm_config`].
    ///
    /// # Errors
    ///
    /// When the JSON cannot express one of the VMM's flags, or the registry cannot be read.
    pub fn vm_config(&self) -> Result<String, Error> {
        let json = || {
            let planned = self.plan()?;
            self.whole_json(&planned.plan.config_with(planned.predict_cid()?))
        };
        json().map_err(Error::new)
    }

    /// Checks the host, and takes from it all that the VM needs. As with any start, this fetches
    /// images and creates disks where the manifest asks for that.
    ///
    /// # Errors
    ///
    /// When the VM is running already, or the host cannot provide for it. All that was taken has
    /// then been given back.
    pub fn prepare(&self, creation: Creation) -> Result<Launch, Error> {
        let mut warnings = Vec::new();
        let acquired = self
            .plan_for(creation)
            .and_then(|planned| Launch::acquire(planned, &self.env, &mut warnings));
        match acquired {
            Ok(mut launch) => {
                launch.warnings = Diagnostic::list(warnings);
                Ok(launch)
            }
            Err(error) => Err(Error::new(error.followed_by(warnings))),
        }
    }

    fn plan(&self) -> model::Result<PlannedLaunch> {
        let dirs = self.env.dirs()?;
        PlannedLaunch::of_supplied(self.spec.clone(), &self.options, self.adopt, &dirs)
    }

    fn plan_for(&self, creation: Creation) -> model::Result<PlannedLaunch> {
        volumes::check_present(&self.volumes, &self.spec)?;
        let mut planned = self.plan()?;
        if planned.plan.mode.resumes() {
            return Ok(planned);
        }
        match creation {
            Creation::Api => {
                self.whole_json(&planned.plan.config)?;
                planned.plan.mode = Mode::Create;
            }
            Creation::Arguments if !self.boots() => {
                let error = model::Error::invalid("no argument creates a VM without booting it")
                    .fix("prepare it with `Creation::Api`, or let the VM boot");
                return Err(error.at(self.spec.origin.place("desired.boot.start")));
            }
            Creation::Arguments => {}
        }
        Ok(planned)
    }

    /// Fails rather than leave a flag out.
    fn whole_json(&self, config: &VmConfig) -> model::Result<String> {
        let ConfigJson { json, left_out } = config.to_json();
        if left_out.is_empty() {
            return Ok(json.to_string());
        }
        let message = format!("`VmConfig` JSON cannot hold {}", left_out.join(", "));
        let error = model::Error::usage(message).fix(
            "check their names and values; if the VMM takes them as they are, \
             start it with `Creation::Arguments`",
        );
        if self.options.stock_flags.to_json().left_out.is_empty() {
            return Err(error.at(self.spec.origin.place("desired.vmm_args")));
        }
        Err(error)
    }
}

fn origin_of(inputs: &Inputs, env: &Environment) -> model::Result<Origin> {
    let name = inputs.name.clone().unwrap_or_else(|| "manifest".into());
    let folder = match &inputs.folder {
        Some(folder) => {
            let folder = env.absolute(folder)?;
            folder
                .canonicalize()
                .cannot_at("find the folder", &folder)?
        }
        None => files::real_path(&env.dirs()?.state),
    };
    if folder.to_str().is_none() {
        let message = format!("{} is not UTF-8, which the VMM needs", folder.display());
        return Err(model::Error::usage(message).fix("use another folder"));
    }
    Ok(Origin::new(name, None, folder))
}

fn load(
    bytes: &[u8],
    inputs: &Inputs,
    mut origin: Origin,
    options: &StartOptions,
    env: &Environment,
) -> model::Result<Spec> {
    let supplied = SuppliedFiles::new(inputs, origin.clone());
    let read_file = |path: &Path, limit| supplied.read(path, limit);
    let fragments = FragmentReader {
        read_file: &read_file,
        real_path: &files::real_path,
    };
    let manifest = parse_with_volumes(bytes.to_vec(), &mut origin, fragments, &inputs.volumes)?;
    supplied.check_credentials(&manifest, &origin)?;

    let dirs = env.dirs()?;
    let registry = Registry::open(&dirs)?;
    let reading = Reading {
        checks: Checks::All,
        reader: &PayloadReader {
            read_file: &read_file,
            credentials: Some(Path::new(SuppliedFiles::CREDENTIALS)),
        },
        state_folder: &dirs.state,
        history: &|id| seed_history(registry.readable_record(id).as_ref(), options),
    };
    let mut spec = Spec::from_manifest(manifest, origin, reading)?;
    spec.warnings.extend(supplied.warn_of_unused());
    spec.warnings
        .extend(volumes::warn_of_unused(&inputs.volumes, &spec));
    Ok(spec)
}
