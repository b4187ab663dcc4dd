//! `seed`: writes a manifest's seed as an image.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_host::seed_image;
use odorobo_model::diagnostic::{Error, Result};

use super::shared::AdoptFlag;
use crate::machine::manifest_of;
use crate::ops::seed;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, a registered VM's name, or - for standard input
    file: PathBuf,
    /// The image to write, or - for standard output. An existing file is replaced only if it is a seed
    #[arg(short, long, value_name = "IMAGE")]
    output: PathBuf,
    #[command(flatten)]
    adopt: AdoptFlag,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let file = manifest_of(self.file, env)?;
        let seed =
            output::with_warnings(|warnings| seed::load(&file, self.adopt.value(), env, warnings))?;
        let to_stdout = self.output == Path::new("-") || self.output == Path::new("/dev/stdout");
        if !to_stdout {
            seed::save(seed, &self.output)?;
            return Ok(ExitCode::SUCCESS);
        }
        if output::is_terminal() {
            return Err(Error::usage("a disk image is not for a terminal")
                .fix("redirect it, or name a file"));
        }
        output::bytes(&seed_image::to_bytes(seed)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
