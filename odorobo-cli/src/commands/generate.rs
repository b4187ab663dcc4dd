//! `generate`: writes man pages and shell completions, for packages.

use std::path::PathBuf;
use std::process::ExitCode;

use clap_complete::Shell;
use odorobo_model::diagnostic::{Context, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Gets `man/` and `completions/`
    folder: PathBuf,
}

impl Args {
    /// `definition` gives the whole command line of `ch-odorobo`.
    pub fn run(self, definition: fn() -> clap::Command) -> Result<ExitCode> {
        let man = self.folder.join("man");
        let completions = self.folder.join("completions");
        for folder in [&man, &completions] {
            std::fs::create_dir_all(folder).cannot_at("create", folder)?;
        }
        let mut command = definition();
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut command, "ch-odorobo", &completions)
                .cannot_at("write in", &completions)?;
        }
        clap_mangen::generate_to(definition().disable_help_subcommand(true), &man)
            .cannot_at("write in", &man)?;
        Ok(ExitCode::SUCCESS)
    }
}
