//! `plan`: shows what a start would run.

use odorobo_host::launch;
use odorobo_host::launch::Planned;
use odorobo_host::report::Report as _;
use odorobo_model::config::VmConfig;
use odorobo_model::diagnostic::{Diagnostic, Result};
use odorobo_model::plan::Mode;
use odorobo_model::text::shell_quote;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    start: super::Start,
    /// Print the VMM's VmConfig instead
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let planned = Planned::new(&self.start.request()?, launch::at_terminal())?;
        let cid = planned.predict_cid()?;
        if self.json {
            let VmConfig { json, left_out } = VmConfig::new(&planned.plan.flags_with(cid));
            if !left_out.is_empty() {
                Diagnostic::warning(format!(
                    "passed to the VMM, and not shown here: {}",
                    left_out.join(", ")
                ))
                .report();
            }
            return output::json(&json);
        }
        let note = "# The VM itself is then created through the API, from what --json shows.";
        let mut lines =
            Vec::from_iter((planned.plan.mode == Mode::Create).then(|| note.to_owned()));
        lines.push("cloud-hypervisor".to_owned());
        for word in planned.plan.arguments(cid) {
            if let Some(line) = lines.last_mut() {
                *line += &if word.starts_with('-') {
                    " \\".into()
                } else {
                    format!(" {}", shell_quote(&word))
                };
            }
            lines.extend(
                word.starts_with('-')
                    .then(|| format!("  {}", shell_quote(&word))),
            );
        }
        output::lines(lines)
    }
}
