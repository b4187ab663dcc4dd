//! `stop`: shuts a VM down. It keeps its CID.

use std::time::Duration;

use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::Result;

use crate::output;
use crate::vmm::Machine;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// How long the guest may take. After that it is left running
    #[arg(long, default_value = "2m", value_parser = super::duration)]
    timeout: Duration,
    /// End the VMM at once, as by pulling the plug
    #[arg(long, conflicts_with = "timeout")]
    force: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let machine = Machine::find(&self.vm)?;
        let was_running = machine.is_running()?;
        match (was_running, self.force) {
            (false, _) => {}
            (true, false) => machine.stop(Deadline::after(self.timeout))?,
            (true, true) => machine.kill()?,
        }
        // Staged seeds are secrets that nothing needs any more, unless the VM has been started anew.
        if let Some(_entry) = machine.registry.lock_existing(machine.record.id)?
            && !machine.is_running()?
        {
            machine.slot().remove()?;
        }
        output::line(format!(
            "{} {}",
            machine.name(),
            if was_running {
                "has stopped"
            } else {
                "is not running"
            }
        ))
    }
}
