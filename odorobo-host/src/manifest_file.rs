//! Reads a manifest, and the fragments and payloads that it names, from this host's files.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::manifest::{self, FragmentReader, Manifest, Origin, ReadFile};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Reading, SeedHistory, Spec};
use odorobo_model::values::VmId;

use crate::env::Environment;
use crate::file_cache::{FileCache, MAX_FILE};
use crate::files;
use crate::registry::{Registry, Source, Sources};

/// Reads the manifest at `path`, or standard input for `-`.
pub fn load(path: &Path, checks: Checks, env: &Environment) -> Result<Spec> {
    let reader = uncached(&files::read_bounded);
    load_through(reader, path, checks, &|id| history_in(env, id), env)
}

/// Reads a manifest that the user has not named to this command. Pipes and devices are not read.
pub fn load_again(path: &Path, checks: Checks, env: &Environment) -> Result<Spec> {
    let reader = uncached(&files::read_regular);
    load_through(reader, path, checks, &|id| history_in(env, id), env)
}

/// Reads and checks a manifest that is to be applied. It has no sources if a part of it came from a
/// pipe or a credential, which the next command may not find.
pub fn load_with_sources(path: &Path, env: &Environment) -> Result<(Spec, Option<Sources>)> {
    load_to_record(path, Checks::All, None, &|id| history_in(env, id), env)
}

/// As [`load_with_sources`], for one of many manifests. Pipes and devices are not read.
pub fn load_cached(
    path: &Path,
    checks: Checks,
    cache: &FileCache,
    env: &Environment,
) -> Result<(Spec, Option<Sources>)> {
    load_to_record(path, checks, Some(cache), &|id| history_in(env, id), env)
}

/// As [`load_with_sources`], for a caller that looks the VM's history up itself.
pub(crate) fn load_to_record(
    path: &Path,
    checks: Checks,
    cache: Option<&FileCache>,
    history: &dyn Fn(VmId) -> SeedHistory,
    env: &Environment,
) -> Result<(Spec, Option<Sources>)> {
    let sources = Mutex::new(Vec::new());
    let stamp_and_read = |path: &Path, limit| {
        let is_credential = env.credentials.as_deref() == path.parent();
        let (bytes, source) = if is_credential {
            (files::read_bounded(path, limit), None)
        } else {
            read_with_source(path, limit, cache)
        };
        if let Ok(mut sources) = sources.lock() {
            sources.push(source);
        }
        bytes
    };
    let real_path = |path: &Path| match cache {
        Some(cache) => cache.real_path(path),
        None => files::real_path(path),
    };
    let reader = FragmentReader {
        read_file: &stamp_and_read,
        real_path: &real_path,
    };
    let spec = load_through(reader, path, checks, history, env)?;
    let sources: Option<Vec<Source>> = sources
        .into_inner()
        .unwrap_or_default()
        .into_iter()
        .collect();
    Ok((spec, sources.map(Sources)))
}

fn read_with_source(
    path: &Path,
    limit: usize,
    cache: Option<&FileCache>,
) -> (io::Result<Vec<u8>>, Option<Source>) {
    let Some(cache) = cache else {
        let source = Source::of(path);
        return (files::read_bounded(path, limit), source);
    };
    match cache.read(path, limit) {
        Ok((bytes, stamp)) => (Ok(bytes), Some(Source::new(path, stamp))),
        Err(error) => (Err(error), None),
    }
}

pub(crate) fn uncached<'a>(read_file: &'a ReadFile<'a>) -> FragmentReader<'a> {
    FragmentReader {
        read_file,
        real_path: &files::real_path,
    }
}

/// Without a record that can be read, a VM has no history.
fn history_in(env: &Environment, id: VmId) -> SeedHistory {
    let registry = env.dirs().and_then(|dirs| Registry::open(&dirs));
    if let Ok(registry) = registry
        && let Some(record) = registry.readable_record(id)
    {
        return record.seed_history();
    }
    SeedHistory::default()
}

fn load_through(
    files: FragmentReader<'_>,
    path: &Path,
    checks: Checks,
    history: &dyn Fn(VmId) -> SeedHistory,
    env: &Environment,
) -> Result<Spec> {
    let (manifest, origin) = parse(files, path, env)?;
    into_spec(manifest, origin, files.read_file, checks, history, env)
}

/// Parses a manifest that has no file yet, with its fragments.
pub fn parse_text(text: &str, origin: &mut Origin) -> Result<Manifest> {
    manifest::parse(text.into(), origin, uncached(&files::read_regular))
}

/// Reads a manifest that has no file yet, with its fragments and payloads.
pub fn load_text(
    text: &str,
    mut origin: Origin,
    checks: Checks,
    env: &Environment,
) -> Result<Spec> {
    let manifest = parse_text(text, &mut origin)?;
    let no_history = |_| SeedHistory::default();
    into_spec(
        manifest,
        origin,
        &files::read_regular,
        checks,
        &no_history,
        env,
    )
}

fn into_spec(
    manifest: Manifest,
    origin: Origin,
    read_file: &ReadFile<'_>,
    checks: Checks,
    history: &dyn Fn(VmId) -> SeedHistory,
    env: &Environment,
) -> Result<Spec> {
    let reader = PayloadReader {
        read_file,
        credentials: env.credentials.as_deref(),
    };
    let reading = Reading {
        checks,
        reader: &reader,
        state_folder: &env.state_for_manifests(),
        history,
    };
    Spec::from_manifest(manifest, origin, reading)
}

/// Reads the manifest and its fragments, and none of its payloads.
pub(crate) fn parse(
    files: FragmentReader<'_>,
    path: &Path,
    env: &Environment,
) -> Result<(Manifest, Origin)> {
    let mut origin = origin_of(path, env)?;
    let source = match &origin.path {
        Some(file) => file,
        None if path == Path::new("-") => Path::new("/dev/stdin"),
        None => path,
    };
    let bytes = (files.read_file)(source, MAX_FILE)
        .cannot(format_args!("read the manifest {}", origin.name))
        .map_err(|error| error.fix("name a YAML or JSON manifest; `ch-odorobo init` writes one"))?;
    let manifest = manifest::parse(bytes, &mut origin, files)?;
    Ok((manifest, origin))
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
