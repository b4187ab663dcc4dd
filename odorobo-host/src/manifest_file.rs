//! Reads a manifest, and the payloads that it names, from this host's files.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::Origin;
use odorobo_model::seed::{PayloadReader, ReadFile};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::values::Digest;
use serde::{Deserialize, Serialize};

use crate::env::Environment;
use crate::files;

/// The limit on a manifest, which leaves room for a payload of the largest size written inline.
const MAX_MANIFEST: usize = 40 << 20;

/// The files that a spec was read from, by which to tell without reading them that it still holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources(Vec<Source>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Source {
    path: PathBuf,
    stamp: Digest,
}

impl Source {
    fn of(path: &Path) -> Option<Self> {
        if !files::is_regular(path).ok()? {
            return None;
        }
        Some(Self {
            path: path.to_owned(),
            stamp: files::stamp(&path.metadata().ok()?),
        })
    }
}

impl Sources {
    /// Whether each file is as it was when it was read.
    pub fn are_unchanged(&self) -> bool {
        let mut sources = self.0.iter();
        sources.all(|source| Source::of(&source.path).as_ref() == Some(source))
    }
}

/// Reads the manifest at `path`, or standard input for `-`.
pub fn load(path: &Path, checks: Checks, env: &Environment) -> Result<Spec> {
    load_through(&files::read_bounded, path, checks, env)
}

/// Reads a manifest that the user has not named to this command. Pipes and devices are not read.
pub fn load_again(path: &Path, checks: Checks, env: &Environment) -> Result<Spec> {
    load_through(&files::read_regular, path, checks, env)
}

/// Reads and checks a manifest that is to be started or applied. It has no sources if a part of it
/// came from a pipe or a credential, which the next command may not find.
pub fn load_with_sources(path: &Path, env: &Environment) -> Result<(Spec, Option<Sources>)> {
    let sources = Mutex::new(Vec::new());
    let stamp_and_read = |path: &Path, limit| {
        let is_credential = env.credentials.as_deref() == path.parent();
        if let Ok(mut sources) = sources.lock() {
            sources.push(if is_credential {
                None
            } else {
                Source::of(path)
            });
        }
        files::read_bounded(path, limit)
    };
    let spec = load_through(&stamp_and_read, path, Checks::All, env)?;
    let sources: Option<Vec<Source>> = sources
        .into_inner()
        .unwrap_or_default()
        .into_iter()
        .collect();
    Ok((spec, sources.map(Sources)))
}

fn load_through(
    read_file: &ReadFile<'_>,
    path: &Path,
    checks: Checks,
    env: &Environment,
) -> Result<Spec> {
    let origin = origin_of(path, env)?;
    let source = match &origin.path {
        Some(file) => file,
        None if path == Path::new("-") => Path::new("/dev/stdin"),
        None => path,
    };
    let bytes = read_file(source, MAX_MANIFEST)
        .cannot(format_args!("read the manifest {}", origin.name))
        .map_err(|error| error.fix("name a YAML or JSON manifest; `ch-odorobo init` writes one"))?;
    let reader = PayloadReader {
        read_file,
        credentials: env.credentials.as_deref(),
    };
    Spec::from_bytes(bytes, origin, checks, &reader)
}

/// A file's relative paths start in its own folder, past any links. A pipe's start in the current
/// folder.
fn origin_of(path: &Path, env: &Environment) -> Result<Origin> {
    let name = if path == Path::new("-") {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    };
    let file = if path == Path::new("-") || files::names_descriptor(path) {
        None
    } else {
        path.canonicalize().ok().filter(|file| file.is_file())
    };
    let folder = match file.as_deref().and_then(Path::parent) {
        Some(folder) => folder.to_owned(),
        None => env.current_folder()?.to_owned(),
    };
    if file.as_ref().unwrap_or(&folder).to_str().is_none() {
        let message = format!("the path of {name} is not UTF-8, which the VMM needs");
        return Err(Error::invalid(message).fix("rename it"));
    }
    Ok(Origin::new(name, file, folder))
}
