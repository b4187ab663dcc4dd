//! `init`: writes a starter manifest.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use odorobo_host::env::Environment;
use odorobo_model::diagnostic::Result;
use odorobo_model::values::{HostAddress, Invalid, Url};

use crate::ops::init::{self, Extending, Image, Starter};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest to write, which must not exist. The default is standard output
    file: Option<PathBuf>,
    /// A qcow2 or raw cloud image, which is never modified. A URL is downloaded, and its digest is
    /// pinned in the manifest
    #[arg(long, value_name = "FILE|URL")]
    image: Option<PathBuf>,
    /// The VM's name. The default is the manifest's file name without its extension
    #[arg(long)]
    name: Option<String>,
    /// An SSH public key. The default is the first one found in ~/.ssh
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Write only an id and a name, and take the rest from this fragment. Can be repeated
    #[arg(long, value_name = "FRAGMENT", conflicts_with_all = ["image", "key"])]
    extends: Vec<PathBuf>,
    /// With --extends, an address for the first NIC, such as 192.0.2.11/24. Can be repeated
    #[arg(long, requires = "extends", value_parser = parse_address)]
    address: Vec<HostAddress>,
}

impl Args {
    pub fn run(self, env: &Environment) -> Result<ExitCode> {
        let file = self.file.as_deref().filter(|file| *file != Path::new("-"));
        let file_stem = file
            .and_then(Path::file_stem)
            .map(|stem| stem.to_string_lossy());
        let name = self
            .name
            .as_deref()
            .or(file_stem.as_deref())
            .unwrap_or("vm");
        if let Some(file) = file {
            // Check now, to fail before any download. Creating the file checks again.
            init::check_is_new(file)?;
        }
        let text = if self.extends.is_empty() {
            let starter = Starter {
                name,
                image: self.image.clone().map(image_of).transpose()?,
                key_file: self.key.as_deref(),
            };
            output::with_warnings(|warnings| init::manifest(&starter, env, warnings))?
        } else {
            let new = Extending {
                name,
                fragments: &self.extends,
                addresses: &self.address,
                file,
            };
            output::with_warnings(|warnings| init::extending_manifest(&new, env, warnings))?
        };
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

fn image_of(given: PathBuf) -> Result<Image> {
    match given.to_str() {
        Some(text) if Url::is_meant_by(text) => Ok(Image::Url(text.parse()?)),
        _ => Ok(Image::File(given)),
    }
}

fn parse_address(text: &str) -> Result<HostAddress, String> {
    text.parse()
        .map_err(|Invalid { cause, fix }| format!("{cause}; {fix}"))
}
