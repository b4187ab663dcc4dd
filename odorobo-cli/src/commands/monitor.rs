//! `monitor`: runs the monitor beside a VMM. Only a start runs this command.

use std::process::ExitCode;

use odorobo_model::diagnostic::{Error, Result};

use crate::monitor::{self, Orders};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The monitor's instructions, as JSON
    orders: String,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let orders: Orders = serde_json::from_str(&self.orders).map_err(|error| {
            Error::usage("only a start runs a monitor")
                .fix("use `ch-odorobo run --detach`, or `run --monitor`")
                .caused_by(error)
        })?;
        let code = monitor::watch(&orders, |lines| output::to_stderr(lines))?;
        Ok(u8::try_from(code.unwrap_or(0)).unwrap_or(u8::MAX).into())
    }
}
