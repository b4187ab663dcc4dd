//! The arguments of `list`, and which form they choose.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::deadline::Deadline;
use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use super::{narrow, wide};
use crate::commands::shared::LabelFlags;
use crate::ops::status::{self, Detail, Patience, VmReport};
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
        let full = Detail::Full(Patience::Little(Deadline::after(TIME_FOR_GUESTS)));
        if self.json {
            let items = self.survey(full, output::json_item, env)?;
            output::json_array(items.into_iter().collect::<Result<_>>()?)?;
        } else if self.wide || !output::is_terminal() {
            wide::print(self.survey(Detail::Brief, wide::Entry::of, env)?)?;
        } else {
            narrow::print(self.survey(full, narrow::row, env)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// What `summarise` makes of each VM that has the labels. Their warnings are printed.
    fn survey<T>(
        &self,
        detail: Detail,
        summarise: fn(&VmReport) -> T,
        env: &Environment,
    ) -> Result<Vec<T>> {
        let keep = |report: &VmReport| {
            if !report.has_labels(&self.labels.labels) {
                return None;
            }
            Some((report.warning(), summarise(report)))
        };
        let mut summaries = Vec::new();
        for (warning, summary) in status::all(detail, env, keep)? {
            output::diagnostics(warning.as_slice());
            summaries.push(summary);
        }
        Ok(summaries)
    }
}
