//! `logs`: shows a guest's console, its VMM's output, or its events.

use std::process::ExitCode;
use std::time::Duration;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::{Context, Result};
use odorobo_model::history::Event;
use odorobo_model::text::{printable, printable_json};
use serde_json::json;

use super::shared::{AdoptFlag, find};
use crate::ops::logs::{EventFollower, Follower, KeptRun, Run};
use crate::output::{self, cell};
use crate::plain_text::PlainText;

/// How often `--follow` polls the log.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Keep printing new output until the VM ends
    #[arg(short, long)]
    follow: bool,
    /// Show the previous run instead of the latest
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Show the VMM's output instead of the guest's console
    #[arg(long)]
    vmm: bool,
    /// Show the VMM's events and odorobo-ext's own steps
    #[arg(long, conflicts_with = "vmm")]
    events: bool,
    /// Keep colours and other control characters, which a terminal will act on
    #[arg(long, conflicts_with_all = ["events", "json"])]
    raw: bool,
    /// Print each line or event as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let machine = find(self.adopt.naming(&self.vm), env)?;
        let which = if self.previous {
            Run::Previous
        } else {
            Run::Current
        };
        let run = output::with_warnings(|warnings| KeptRun::find(&machine, which, warnings))?;
        if self.events {
            self.show_events(&run, output::with_warnings(|notes| run.events(notes)))?;
        } else if self.vmm {
            self.show_text(&run, output::with_warnings(|notes| run.vmm_output(notes))?)?;
        } else {
            self.show_text(&run, run.console()?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Calls `show` once, or for as long as the run is followed. `show` says whether to go on.
    fn repeat(&self, run: &KeptRun<'_>, mut show: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            // Ask before reading, so that the last read gets everything that an ended run has
            // written.
            let goes_on = self.follow && run.goes_on()?;
            if !show()? || !goes_on || !output::sleep_unless_closed(INTERVAL) {
                return Ok(());
            }
        }
    }

    fn show_text(&self, run: &KeptRun<'_>, mut log: Follower<'_>) -> Result<()> {
        if self.raw {
            self.repeat(run, || log.read(output::bytes_unless_closed))
        } else if self.json {
            self.show_json_lines(run, log)
        } else {
            self.show_plain_text(run, log)
        }
    }

    fn show_plain_text(&self, run: &KeptRun<'_>, mut log: Follower<'_>) -> Result<()> {
        let mut plain = PlainText::new();
        let mut is_within_line = false;
        let mut show = |bytes: &[u8]| {
            let text = plain.convert(bytes);
            if !text.is_empty() {
                is_within_line = !text.ends_with('\n');
            }
            output::bytes_unless_closed(text.as_bytes())
        };
        self.repeat(run, || log.read(&mut show))?;
        // A log that ends with a prompt has no final line feed.
        if is_within_line {
            output::line("")?;
        }
        Ok(())
    }

    /// A line is printed once it is complete, or once the log has ended.
    fn show_json_lines(&self, run: &KeptRun<'_>, mut log: Follower<'_>) -> Result<()> {
        let mut plain = PlainText::new();
        let mut unprinted = String::new();
        let mut show = |bytes: &[u8]| {
            unprinted.push_str(&plain.convert(bytes));
            let end = unprinted.rfind('\n').map_or(0, |index| index + 1);
            let whole_lines: String = unprinted.drain(..end).collect();
            output::bytes_unless_closed(as_json(&whole_lines).as_bytes())
        };
        self.repeat(run, || log.read(&mut show))?;
        output::bytes(as_json(&unprinted).as_bytes())
    }

    fn show_events(&self, run: &KeptRun<'_>, mut events: EventFollower<'_>) -> Result<()> {
        self.repeat(run, || {
            let mut text = String::new();
            for event in events.read()? {
                if self.json {
                    let json = serde_json::to_string(&event).cannot("write JSON")?;
                    text.push_str(&printable_json(&json));
                } else {
                    text.push_str(&printable(&describe(&event)));
                }
                text.push('\n');
            }
            output::bytes_unless_closed(text.as_bytes())
        })
    }
}

fn as_json(text: &str) -> String {
    let line_as_json = |line| format!("{}\n", json!({"line": line}));
    text.lines().map(line_as_json).collect()
}

/// Such as `2026-01-02T03:04:05.678Z  odorobo.cid-leased  cid=3`.
fn describe(event: &Event) -> String {
    let mut line = format!("{}  {event}", cell(event.at.map(|at| format!("{at:.3}"))));
    for (key, value) in event.properties.iter().flatten() {
        line.push_str(&format!("  {key}={value}"));
    }
    line
}
