//! The launch path: parse, validate, plan, check the host, acquire.

mod acquire;
mod create;
mod facts;
mod preflight;
mod request;
mod snapshot;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use acquire::{Launch, clear_runtime};
pub use facts::{at_terminal, gather_facts};
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::{HostFacts, Mode, Plan, Request};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::Cid;
pub use request::{Dispatch, dispatch, parse_request};

use crate::env::Environment;
use crate::manifest_file;
use crate::registry::Registry;
use crate::report::Report as _;

/// A launch that is planned, and has changed nothing yet.
pub struct Planned {
    pub vm: Spec,
    pub plan: Plan,
    facts: HostFacts,
    registry: Registry,
    requested_cid: Option<Cid>,
}

impl Planned {
    /// Warnings go to standard error.
    pub fn new(request: &Request, terminal: bool) -> Result<Self> {
        let dirs = Environment::read().dirs()?;
        let vm = manifest_file::load(&request.manifest, Checks::All, &Environment::read())?;
        let facts = gather_facts(&vm, &dirs, terminal);
        let mut plan = Plan::new(&vm, request, &facts)?;
        let requested_cid = match plan.mode.clone() {
            Mode::Restore(folder) => snapshot::adopt(&folder, &vm, &facts, &mut plan)?,
            _ => plan.requested_cid(&vm),
        };
        vm.warnings
            .iter()
            .chain(&plan.warnings)
            .for_each(Diagnostic::report);
        Ok(Self {
            vm,
            plan,
            facts,
            registry: Registry::open(&dirs)?,
            requested_cid,
        })
    }

    /// The CID that a start would get now.
    pub fn predict_cid(&self) -> Result<Option<Cid>> {
        self.vm
            .desired
            .vsock
            .as_ref()
            .map(|_| self.registry.predict_cid(self.vm.id, self.requested_cid))
            .transpose()
    }
}

/// Does all that comes before the VMM. On failure, nothing is left of the attempt.
pub fn prepare(request: &Request, terminal: bool) -> Result<Launch> {
    let Planned {
        vm,
        plan,
        facts,
        registry,
        requested_cid,
    } = Planned::new(request, terminal)?;
    request::check_descriptors(&plan.flags)?;
    preflight::check(&vm, &plan, &facts)?;
    acquire::acquire(
        &registry,
        vm,
        &plan,
        &facts,
        requested_cid,
        request.flags.words(),
    )
}

/// The path of an API socket that the user passes as a descriptor.
fn inherited_api_socket(plan: &Plan) -> Option<PathBuf> {
    crate::sys::socket_path(plan.flags.option("--api-socket", "fd")?.parse().ok()?)
}
