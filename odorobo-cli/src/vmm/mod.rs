//! A VM that the registry knows, and its VMM as seen through the API.

pub mod drift;
pub mod power;
pub mod report;
pub mod seeds;

use std::path::Path;

use odorobo_host::api::{Api, ApiError};
use odorobo_host::env::Environment;
use odorobo_host::manifest_file;
use odorobo_host::registry::{Record, Registry, Stored};
use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::spec::Checks;
use odorobo_model::text::closest;
use odorobo_model::values::VmId;
use serde_json::Value;

pub fn registry() -> Result<Registry> {
    Registry::open(&Environment::read().dirs()?)
}

fn no_such_vm(given: &str) -> Error {
    Error::invalid(format!("there is no VM {given} on this host"))
}

/// The VM that an id, a name or a manifest's path stands for. A name wins over a file that does not look like a manifest.
pub fn resolve(registry: &Registry, given: &str) -> Result<VmId> {
    if let Some(id) = given.parse().ok().filter(|id| registry.has(*id)) {
        return Ok(id);
    }
    let is_file = Path::new(given).metadata().is_ok_and(|file| !file.is_dir());
    let by_manifest = || match manifest_file::load(
        given.as_ref(),
        Checks::ManifestOnly,
        &Environment::read(),
    )?
    .id
    {
        id if registry.has(id) => Ok(id),
        _ => Err(no_such_vm(given).fix("start it with `ch-odorobo run`")),
    };
    if is_file
        && (given.contains('/')
            || [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| given.ends_with(end)))
    {
        return by_manifest();
    }
    let name_of = |id| Some((id, registry.read(id).ok()?.whole()?.name.clone()));
    let names: Vec<_> = registry.ids()?.into_iter().filter_map(name_of).collect();
    let named: Vec<_> = names
        .iter()
        .filter(|(_, name)| name == given)
        .map(|(id, _)| *id)
        .collect();
    match named[..] {
        [id] => Ok(id),
        [] if is_file => by_manifest(),
        [] => Err(no_such_vm(given).fix(
            match closest(given, names.iter().map(|(_, name)| &**name)) {
                Some(near) => format!("did you mean {near}?"),
                None => "give a name or an id from `ch-odorobo list`, or a manifest's path".into(),
            },
        )),
        _ => {
            let ids: Vec<_> = named.iter().map(VmId::to_string).collect();
            Err(Error::invalid(format!("several VMs are called {given}"))
                .fix(format!("give one id: {}", ids.join(", "))))
        }
    }
}

/// What a VM's VMM is doing.
pub enum Vmm {
    /// No process holds the lease.
    Absent,
    /// The lease is held, and the API is not up.
    Starting,
    /// The API is up, and has no VM, as before an incoming migration.
    Empty,
    Has {
        state: String,
        config: Value,
    },
}

impl Vmm {
    pub fn state(&self) -> Option<&str> {
        match self {
            Self::Has { state, .. } => Some(state),
            _ => None,
        }
    }

    pub fn config(&self) -> Option<&Value> {
        match self {
            Self::Has { config, .. } => Some(config),
            _ => None,
        }
    }

    /// Whether a guest has booted and not shut down. It may be paused.
    pub fn has_guest(&self) -> bool {
        self.state()
            .is_some_and(|state| !matches!(state, "Created" | "Shutdown"))
    }
}

pub struct Machine {
    pub registry: Registry,
    pub record: Record,
}

impl Machine {
    pub fn find(given: &str) -> Result<Self> {
        let registry = registry()?;
        let stored: Stored = registry.read(resolve(&registry, given)?)?;
        Ok(Self {
            record: stored.into_result()?.ok_or_else(|| no_such_vm(given))?,
            registry,
        })
    }

    pub fn find_running(given: &str) -> Result<Self> {
        let machine = Self::find(given)?;
        if !machine.is_running()? {
            return Err(Error::invalid(format!("{} is not running", machine.name()))
                .fix("start it with `ch-odorobo run`"));
        }
        Ok(machine)
    }

    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn is_running(&self) -> Result<bool> {
        self.registry.is_running(self.record.id)
    }

    pub fn api(&self, deadline: Deadline) -> Result<Api<'_>> {
        let socket = self.record.sockets.api.as_deref();
        let socket = socket.ok_or_else(|| {
            Error::invalid(format!("the API socket of {} has no path", self.name()))
        })?;
        Ok(Api { socket, deadline })
    }

    /// Fails when the VMM runs and its state cannot be read.
    pub fn vmm(&self, deadline: Deadline) -> Result<Vmm> {
        if !self.is_running()? {
            return Ok(Vmm::Absent);
        }
        let unreadable = |cause: &dyn std::fmt::Display| {
            let error =
                Error::invalid(format!("cannot read the state of {}: {cause}", self.name()));
            Err(error.fix("try again; `ch-odorobo stop --force` ends a VMM that is stuck"))
        };
        match self.api(deadline)?.info() {
            Ok(None) => Ok(Vmm::Empty),
            Ok(Some(mut info)) => match info["state"].as_str().map(str::to_owned) {
                Some(state) if info["config"].is_object() => Ok(Vmm::Has {
                    state,
                    config: info["config"].take(),
                }),
                _ => unreadable(&"the VMM's answer has no state or no configuration"),
            },
            Err(_) if !self.is_running()? => Ok(Vmm::Absent),
            Err(ApiError::Down) => Ok(Vmm::Starting),
            Err(error) => {
                // A VMM that is ending answers with errors, for a moment in which it still has the lease.
                let moment = deadline.within(3);
                while moment.pause(20) {
                    if !self.is_running()? {
                        return Ok(Vmm::Absent);
                    }
                }
                unreadable(&error)
            }
        }
    }
}
