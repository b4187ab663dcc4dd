//! The launch path: parse, validate, plan, check the host, acquire.

mod acquire;
mod create;
mod facts;
mod flags;
mod options;
mod plan;
mod preflight;
mod request;
mod snapshot;
#[cfg(test)]
mod tests;
mod vm_config;

use std::path::PathBuf;

pub use acquire::{Launch, clear_runtime};
pub use facts::{Arch, Facts, at_terminal};
pub use flags::Flags;
pub use options::Options;
pub use plan::{Mode, Plan};
pub use request::{Request, is_own_flag, query_in};
pub use vm_config::{VmConfig, items, oem_value};

use crate::error::{Diagnostic, Result};
use crate::host::dirs::Dirs;
use crate::manifest::{Checks, Cid, Vm};
use crate::registry::Registry;

/// A launch that is planned, and has changed nothing yet.
pub struct Planned {
    pub vm: Vm,
    pub plan: Plan,
    facts: Facts,
    registry: Registry,
    requested_cid: Option<Cid>,
}

impl Planned {
    /// Warnings go to standard error.
    pub fn new(request: &Request, terminal: bool) -> Result<Self> {
        let dirs = Dirs::from_env()?;
        let vm = Vm::load(&request.manifest, Checks::All)?;
        let facts = Facts::gather(&vm, &dirs, terminal);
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
