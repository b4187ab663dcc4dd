//! Writes a commented manifest that boots a cloud image and lets this user in.

use std::path::{Path, PathBuf};

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::resources::disk_header::Header;
use odorobo_host::resources::image_store;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::{Origin, USER_ANNOTATION, is_public_key};
use odorobo_model::seed::PayloadReader;
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::text::{self, yaml_quote};
use odorobo_model::values::Url;

use super::file::new_id;

/// The public keys that are looked for in `~/.ssh`, in order.
const KEY_FILES: [&str; 5] = [
    "id_ed25519.pub",
    "id_ecdsa.pub",
    "id_rsa.pub",
    "id_ed25519_sk.pub",
    "id_ecdsa_sk.pub",
];
const MAX_KEY_FILE: usize = 1 << 20;

/// Names that images already use for a user or a group.
const RESERVED_USERS: [&str; 4] = ["root", "admin", "nobody", "operator"];

const MIN_DISK_GIB: u64 = 20;

/// What the new manifest is made from.
pub struct Starter<'a> {
    pub name: &'a str,
    pub image: Option<Image>,
    pub key_file: Option<&'a Path>,
}

/// The cloud image that the VM's disk is to lie on.
pub enum Image {
    File(PathBuf),
    Url(Url),
}

/// The text of the manifest, which has passed the checks of a start.
pub fn manifest(
    starter: &Starter<'_>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<String> {
    let keys = public_keys(starter.key_file, env, warnings)?;
    let (base, image_bytes) = match &starter.image {
        None => (yaml_quote("cloud-image.qcow2"), 0),
        Some(Image::File(path)) => {
            let size = Header::of_base(path)?.size;
            (yaml_quote(&canonical_text(path)?), size)
        }
        Some(Image::Url(url)) => pin(url, env, warnings)?,
    };
    let gibibytes = MIN_DISK_GIB.max(image_bytes.div_ceil(1 << 30));

    let text = format!(
        include_str!("starter.yaml"),
        id = new_id()?,
        name = yaml_quote(starter.name),
        annotation = USER_ANNOTATION,
        user = yaml_quote(guest_user(env)),
        disk = yaml_quote(&format!("{}-root.qcow2", starter.name.replace('/', "-"))),
        base = base,
        gibibytes = gibibytes,
        keys = yaml_list(&keys),
    );
    let origin = Origin::new("the new manifest".into(), None, "/".into());
    Spec::from_bytes(
        text.clone().into(),
        origin,
        Checks::All,
        &PayloadReader::NO_FILES,
    )?;
    Ok(text)
}

/// Fetches the image. Returns the `base` that pins it, and the size of the disk in it.
fn pin(url: &Url, env: &Environment, notes: &mut Vec<Diagnostic>) -> Result<(String, u64)> {
    let (digest, path) = image_store::fetch_unpinned(url, env)?;
    let what_it_is = || {
        Diagnostic::note(format!(
            "that file is the download of {url}, and can be deleted"
        ))
    };
    let size = Header::of_base(&path)
        .map_err(|error| error.followed_by([what_it_is()]))?
        .size;
    if size < 1 << 20 {
        let message =
            format!("{url} has only {size} bytes, and may be a web page rather than an image");
        notes.push(Diagnostic::warning(message).fix("give the URL of the image's own file"));
    }
    let digest = digest.hex();
    notes.push(Diagnostic::note(format!(
        "fetched {url}, and pinned its digest; compare that with the publisher's: {digest}"
    )));
    let base = format!(
        "{{url: {}, sha256: \"{digest}\"}}",
        yaml_quote(url.in_full())
    );
    Ok((base, size))
}

fn canonical_text(image: &Path) -> Result<String> {
    let path = image.canonicalize().cannot_at("resolve", image)?;
    match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => Err(Error::invalid("the image's path is not UTF-8").fix("rename it")),
    }
}

/// The list as it follows `ssh_authorized_keys:` in the template.
fn yaml_list(keys: &[String]) -> String {
    if keys.is_empty() {
        return " []".to_owned();
    }
    keys.iter()
        .map(|key| format!("\n      - {}", yaml_quote(key)))
        .collect()
}

fn public_keys(
    named: Option<&Path>,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<String>> {
    let Some(path) = named.map(Path::to_owned).or_else(|| usual_key_file(env)) else {
        let warning =
            Diagnostic::warning("~/.ssh has no public key, so nobody can log in to this VM")
                .fix("make one with `ssh-keygen -t ed25519`, and add it to `ssh_authorized_keys`");
        warnings.push(warning);
        return Ok(Vec::new());
    };
    let bytes = files::read_bounded(&path, MAX_KEY_FILE).cannot_at("read", &path)?;
    // A file that is not text has no keys, and is refused below.
    let keys: Vec<_> = text::decode(bytes)
        .unwrap_or_default()
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect();
    if keys.is_empty() || !keys.iter().all(|key| is_public_key(key)) {
        let message = format!("{} is not an OpenSSH public key", path.display());
        return Err(Error::invalid(message).fix("name the .pub file"));
    }
    Ok(keys)
}

fn usual_key_file(env: &Environment) -> Option<PathBuf> {
    let folder = env.home.as_ref()?.join(".ssh");
    KEY_FILES
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

/// This user's name, if a guest can have a user of that name.
fn guest_user(env: &Environment) -> &str {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    if let Some(name) = env.user.as_deref()
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(is_allowed)
        && !RESERVED_USERS.contains(&name)
    {
        return name;
    }
    "odorobo"
}
