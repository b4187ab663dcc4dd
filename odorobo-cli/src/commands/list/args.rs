//! The arguments of `list`, and which form they choose.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::{narrow, wide};
use crate::commands::shared::LabelFlags;
use crate::ops::status::{self, Detail, Patience};
use crate::output;

/// All guests together have this long to tell their addresses.
const TIME_FOR_GUESTS: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    labels: LabelFlags,
    /// Print the columns that a pipe gets: seeds, ids and sockets
    #[arg(long, conflicts_with = "json")]
    wide: bool,
    /// Print an array of what `info --json` prints
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let is_wide = !self.json && (self.wide || !output::is_terminal());
        let detail = if is_wide {
            Detail::Brief
        } else {
            Detail::Full(Patience::Little(Deadline::after(TIME_FOR_GUESTS)))
        };
        let mut reports = status::all(detail, env)?;
        reports.retain(|report| report.has_labels(&self.labels.labels));
        for report in &reports {
            output::diagnostics(report.warning().as_slice());
        }
        if self.json {
            output::json(&reports)?;
        } else if is_wide {
            wide::print(&reports)?;
        } else {
            narrow::print(&reports)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
