//! `seed`: writes the image that a start would keep in memory.

use std::fs::{self, File};
use std::io::{IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::report::Report as _;
use odorobo_host::seed_image::has_seed_label;
use odorobo_host::{files, manifest_file, seed_image};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::seed::Seed;
use odorobo_model::spec::Checks;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, or - for standard input
    file: PathBuf,
    /// The image to write, or - for standard output. Only an earlier seed is replaced
    #[arg(short, long, value_name = "IMAGE")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut vm = manifest_file::load(&self.file, Checks::All, &Environment::read())?;
        vm.warnings.iter().for_each(Diagnostic::report);
        let seed = vm.take_seed().ok_or_else(|| {
            Error::invalid("there is no seed")
                .fix("add `cloud_init`")
                .at(vm.origin.place("desired.cloud_init"))
        })?;

        if ["-", "/dev/stdout"]
            .iter()
            .any(|name| self.output == Path::new(name))
        {
            print(seed)
        } else {
            save(seed, &self.output)
        }
    }
}

fn print(seed: Seed) -> Result<()> {
    if std::io::stdout().is_terminal() {
        return Err(
            Error::usage("a disk image is not for a terminal").fix("redirect it, or name a file")
        );
    }
    let (mut file, mut image) = (files::in_memory("seed")?, Vec::new());
    seed_image::write(seed, &file)?;
    file.rewind()
        .and_then(|()| file.read_to_end(&mut image))
        .cannot("read the seed")?;
    output::bytes(&image)
}

fn save(seed: Seed, path: &Path) -> Result<()> {
    let is_expendable = |old: &fs::Metadata| {
        old.is_file() && (old.len() == 0 || File::open(path).is_ok_and(|old| has_seed_label(&old)))
    };
    if path.metadata().is_ok_and(|old| !is_expendable(&old)) {
        return Err(
            Error::invalid(format!("{} exists, and is not a seed", path.display()))
                .fix("name another file, or remove it"),
        );
    }
    let draft = path.with_file_name(format!(".odorobo-seed-{}", std::process::id()));
    let file = files::private_file()
        .create_new(true)
        .open(&draft)
        .cannot_at("write", path)?;
    let saved = seed_image::write(seed, &file)
        .and_then(|()| fs::rename(&draft, path).cannot_at("write", path));
    saved.inspect_err(|_| drop(fs::remove_file(&draft)))
}
