//! `generate`: man pages and shell completions, for packages.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use odorobo_model::diagnostic::{Context, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Gets `man/` and `completions/`
    folder: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let [man, completions] = ["man", "completions"].map(|name| self.folder.join(name));
        [&man, &completions]
            .into_iter()
            .try_for_each(|folder| std::fs::create_dir_all(folder).cannot_at("create", folder))?;
        let mut command = super::Cli::command();
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut command, "ch-odorobo", &completions)
                .cannot_at("write in", &completions)?;
        }
        clap_mangen::generate_to(super::Cli::command().disable_help_subcommand(true), &man)
            .cannot_at("write in", &man)
    }
}
