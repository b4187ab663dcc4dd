//! `rm`: releases all that a stopped VM has on this host. Its disks stay, unless `--disks` is given.

use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::removal::Disks;
use odorobo_model::diagnostic::Result;

use super::shared::{AdoptFlag, snapshots_stay};
use crate::ops::remove::remove;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or a manifest's path
    vm: String,
    /// Also delete the disks that odorobo-ext created for this VM. Other disks are kept
    #[arg(long)]
    disks: bool,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let vm = self.adopt.naming(&self.vm);
        let disks = if self.disks {
            Disks::Delete
        } else {
            Disks::Keep
        };
        let removed = output::with_warnings(|warnings| remove(vm, disks, env, warnings))?;
        let name = removed.name;
        let mut lines = Vec::new();
        for path in &removed.deletion.deleted {
            lines.push(format!("deleted {}", path.display()));
        }
        for (path, reason) in &removed.deletion.kept {
            lines.push(format!("kept {}: {reason}", path.display()));
        }
        if removed.was_copy {
            lines.push(format!("removed the copy {name}, with its overlays"));
        } else if self.disks {
            lines.push(format!("removed {name}"));
        } else {
            lines.push(format!("removed {name}; its disks are untouched"));
        }
        if let Some(folder) = &removed.snapshots {
            lines.push(snapshots_stay(folder));
        }
        output::lines(lines)?;
        Ok(ExitCode::SUCCESS)
    }
}
