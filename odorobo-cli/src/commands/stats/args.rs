//! The arguments of `stats`, and the choice between its output formats.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Diagnostic, Result};

use super::{prometheus, table};
use crate::commands::shared::{AdoptFlag, LabelFlags};
use crate::ops::stats::{Selection, VmUse};
use crate::output;

/// The time between the two samples from which the table's rates are computed.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Names, ids or manifest paths. The default is every VM
    #[arg(value_name = "VM")]
    vms: Vec<String>,
    #[command(flatten)]
    labels: LabelFlags,
    /// Print the table once instead of refreshing it. This is the default in a pipe
    #[arg(long, conflicts_with_all = ["json", "prometheus"])]
    once: bool,
    /// Print the totals as JSON
    #[arg(long)]
    json: bool,
    /// Print the totals in Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let named: Vec<_> = self.vms.iter().map(|vm| self.adopt.naming(vm)).collect();
        let labels = &self.labels.labels;
        let vms = output::with_warnings(|warnings| Selection::new(&named, labels, env, warnings))?;
        let sample = || output::with_warnings(|warnings| vms.sample(warnings));
        if self.json {
            output::json(&sample()?)?;
        } else if self.prometheus {
            output::lines(prometheus::lines(&sample()?))?;
        } else if self.once || !output::is_terminal() {
            let earlier = vms.sample(&mut Vec::new())?;
            if earlier.iter().any(|used| used.running) {
                std::thread::sleep(INTERVAL);
            }
            output::lines(self.table(&earlier, &sample()?))?;
        } else {
            self.refresh(&vms)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Redraws the table until the command is interrupted, or the terminal is closed.
    fn refresh(&self, vms: &Selection<'_>) -> Result<()> {
        let mut earlier = Vec::new();
        loop {
            let mut warnings = Vec::new();
            let now = vms.sample(&mut warnings)?;
            let mut lines = self.table(&earlier, &now);
            lines.extend(warnings.iter().map(Diagnostic::placed_message));
            output::redraw(lines)?;
            earlier = now;
            if !output::sleep_unless_closed(INTERVAL) {
                return Ok(());
            }
        }
    }

    /// A VM that is not running has a row only if it was named.
    fn table(&self, earlier: &[VmUse], now: &[VmUse]) -> Vec<String> {
        let shown = now
            .iter()
            .filter(|used| used.running || !self.vms.is_empty());
        table::lines(earlier, shown)
    }
}
