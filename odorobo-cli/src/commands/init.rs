//! `init`: writes a commented manifest that boots a cloud image and lets this user in.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use odorobo_host::env::Environment;
use odorobo_host::files;
use odorobo_host::report::Report as _;
use odorobo_host::resources::disk::Header;
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::{Origin, USER_ANNOTATION, is_public_key};
use odorobo_model::spec::{Checks, Spec};
use odorobo_model::text::yaml_quote;
use odorobo_model::values::VmId;

use crate::output;

const KEY_FILES: [&str; 5] = [
    "id_ed25519.pub",
    "id_ecdsa.pub",
    "id_rsa.pub",
    "id_ed25519_sk.pub",
    "id_ecdsa_sk.pub",
];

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
    pub fn run(self) -> Result<()> {
        let file = self.file.as_deref().filter(|file| *file != Path::new("-"));
        let stem = file
            .and_then(Path::file_stem)
            .map(|stem| stem.to_string_lossy().into_owned());
        let name = self.name.clone().or(stem).unwrap_or("vm".into());
        let text = self.manifest(&name)?;
        Spec::from_bytes(
            text.clone().into(),
            Origin::new("the new manifest".into(), None, "/".into()),
            Checks::All,
            &odorobo_model::seed::PayloadReader::NO_FILES,
        )?;
        let Some(file) = file else {
            return output::bytes(text.as_bytes());
        };
        let created = fs::File::create_new(file)
            .cannot_at("create", file)
            .map_err(|error| error.fix("name a new file"))?;
        (&created)
            .write_all(text.as_bytes())
            .cannot_at("write", file)
            .inspect_err(|_| drop(fs::remove_file(file)))?;
        output::line(format!(
            "wrote {}; start it with `ch-odorobo run --detach`",
            file.display()
        ))
    }

    fn manifest(&self, name: &str) -> Result<String> {
        let (base, gibibytes) = match &self.image {
            Some(image) => {
                let size = Header::of_base(image)?.size.div_ceil(1 << 30).max(20);
                let path = image
                    .canonicalize()
                    .cannot_at("resolve", image)?
                    .into_os_string()
                    .into_string();
                (
                    path.map_err(|_| {
                        Error::invalid("the image's path is not UTF-8").fix("rename it")
                    })?,
                    size,
                )
            }
            None => ("cloud-image.qcow2".into(), 20),
        };
        let keys: Vec<_> = self
            .keys()?
            .iter()
            .map(|key| format!("\n      - {}", yaml_quote(key)))
            .collect();
        Ok(format!(
            include_str!("init.yaml"),
            id = new_id()?,
            name = yaml_quote(name),
            annotation = USER_ANNOTATION,
            user = yaml_quote(&user()),
            disk = yaml_quote(&format!("{}-root.qcow2", name.replace('/', "-"))),
            base = yaml_quote(&base),
            gibibytes = gibibytes,
            keys = if keys.is_empty() {
                " []".into()
            } else {
                keys.concat()
            },
        ))
    }

    fn keys(&self) -> Result<Vec<String>> {
        let usual = || {
            KEY_FILES
                .iter()
                .filter_map(|name| Some(Environment::read().home?.join(".ssh").join(name)))
                .find(|path| path.is_file())
        };
        let Some(path) = self.key.clone().or_else(usual) else {
            let warning =
                Diagnostic::warning("~/.ssh has no public key, so nobody can log in to this VM");
            warning
                .fix("make one with `ssh-keygen -t ed25519`, and add it to `ssh_authorized_keys`")
                .report();
            return Ok(Vec::new());
        };
        let text = odorobo_model::text::decode(
            files::read_bounded(&path, 1 << 20).cannot_at("read", &path)?,
        )
        .unwrap_or_default();
        let keys: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        if keys.is_empty() || !keys.iter().all(|key| is_public_key(key)) {
            return Err(
                Error::invalid(format!("{} is not an OpenSSH public key", path.display()))
                    .fix("name the .pub file"),
            );
        }
        Ok(keys.into_iter().map(str::to_owned).collect())
    }
}

/// This user's name, where a guest can have one of that name.
fn user() -> String {
    let is_usable = |name: &String| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
            && !["root", "admin", "nobody", "operator"].contains(&&**name)
    };
    std::env::var("USER")
        .ok()
        .filter(is_usable)
        .unwrap_or("odorobo".into())
}

fn new_id() -> Result<VmId> {
    let mut random = [0; 16];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
        .cannot("draw a random id")?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Ok(VmId::from_parts(
        u64::try_from(now.as_millis()).unwrap_or_default(),
        u128::from_ne_bytes(random),
    ))
}
