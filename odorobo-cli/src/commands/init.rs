//! `init`: writes a starter manifest.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;

use crate::ops::init::{self, Starter};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest to write, which must not exist. The default is standard output
    file: Option<PathBuf>,
    /// A downloaded cloud image, qcow2 or raw. It is never written
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The VM's name. The default is the manifest's, less its extension
    #[arg(long)]
    name: Option<String>,
    /// An SSH public key. The default is the first in ~/.ssh
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let file = self.file.as_deref().filter(|file| *file != Path::new("-"));
        let file_stem = file
            .and_then(Path::file_stem)
            .map(|stem| stem.to_string_lossy());
        let starter = Starter {
            name: self
                .name
                .as_deref()
                .or(file_stem.as_deref())
                .unwrap_or("vm"),
            image: self.image.as_deref(),
            key_file: self.key.as_deref(),
        };
        let text = output::with_warnings(|warnings| init::manifest(&starter, env, warnings))?;
        if let Some(file) = file {
            init::save(&text, file)?;
            output::line(format!(
                "wrote {}; start it with `ch-odorobo run --detach`",
                file.display()
            ))?;
        } else {
            output::bytes(text.as_bytes())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
