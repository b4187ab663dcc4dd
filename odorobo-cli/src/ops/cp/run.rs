//! Sets a copy up: its two trees, and what Ctrl-C does.

use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::endpoints::Endpoints;
use super::local::Local;
use super::qemu_ga::QemuGa;
use super::responder::Responder;
use super::tree::Tree;
use super::walk::{Copied, Walk};
use crate::guest::client::AgentClient;
use crate::machine::Machine;
use crate::ops::interrupts;
use crate::ops::tally::Meter;

pub struct Job<'a> {
    pub endpoints: &'a Endpoints<'a>,
    pub is_recursive: bool,
    /// How long the guest may take over one step.
    pub timeout: Duration,
}

pub fn copy(
    machine: &Machine,
    job: &Job<'_>,
    meter: Meter<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Copied> {
    let mut guest = guest_tree(machine, job.timeout)?;
    let mut local = Local {
        registry: &machine.registry,
    };
    let is_interrupted = interrupts::catch_first()?;
    let endpoints = job.endpoints;
    let (source, target): (&mut dyn Tree, &mut dyn Tree) = if endpoints.is_to_guest {
        (&mut local, guest.as_mut())
    } else {
        (guest.as_mut(), &mut local)
    };
    let walk = Walk {
        source,
        target,
        is_interrupted: &is_interrupted,
        meter,
        warnings,
        copied: Copied::default(),
        bytes_found: 0,
    };
    walk.run(&endpoints.source, &endpoints.target, job.is_recursive)
}

fn guest_tree(machine: &Machine, timeout: Duration) -> Result<Box<dyn Tree>> {
    let agent = machine.agent()?;
    let vm_name = machine.name().to_owned();
    let mut client = AgentClient::new(&agent);
    if client.has_responder(Deadline::after(timeout))? {
        return Ok(Box::new(Responder {
            vm_name,
            client,
            timeout,
        }));
    }
    Ok(Box::new(QemuGa {
        vm_name,
        agent,
        timeout,
    }))
}
