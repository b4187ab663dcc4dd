//! Reads a manifest, and the payloads that it names, from this host's files.

use std::path::Path;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::Origin;
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};

use crate::env::Environment;
use crate::files::read_bounded;

/// The limit on a manifest, which leaves room for a payload of the largest size written inline.
const MAX_MANIFEST: usize = 40 << 20;

/// Paths that name a descriptor of this process, and so cannot be read again later.
const STREAMS: [&str; 4] = ["-", "/dev/stdin", "/dev/fd", "/proc/self/fd"];

/// Reads the manifest at `path`, or standard input for `-`.
pub fn load(path: &Path, checks: Checks, env: &Environment) -> Result<Spec> {
    let origin = origin_of(path, env)?;
    let source = if path == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        path
    };
    let bytes = read_bounded(source, MAX_MANIFEST)
        .cannot(format_args!("read the manifest {}", origin.name))
        .map_err(|error| error.fix("name a YAML or JSON manifest; `ch-odorobo init` writes one"))?;
    let reader = PayloadReader {
        read_file: &read_bounded,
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
    let is_stream = STREAMS.iter().any(|stream| path.starts_with(stream));
    let file = if is_stream {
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
