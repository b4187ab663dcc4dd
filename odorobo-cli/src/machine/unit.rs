//! Finds the instance of `odorobo-vm@.service` that runs a manifest, and controls it with
//! `systemctl`.
//!
//! `odorobo-vm@NAME` runs `NAME.yaml` in the units' folder. If there is no such file, each `:` in
//! `NAME` stands for a `/`, and `.yml` and `.json` are tried too. `packaging/files/unit` has the same
//! rule.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use odorobo_host::files;
use odorobo_host::manifest_folder::EXTENSIONS;
use odorobo_model::diagnostic::{Context, Error, Place, Result};
use odorobo_model::text::shell_quote;

use super::handle::Machine;

const FOLDER: &str = "/etc/odorobo/vms";
const PREFIX: &str = "odorobo-vm@";
const SUFFIX: &str = ".service";
/// `packaging/files/unit` reads the flags for one start from a file here.
const FLAGS_FOLDER: &str = "/run/odorobo/unit-flags";
const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";

/// systemd's limit on a unit's whole name.
const MAX_NAME_BYTES: usize = 255;

/// One instance of `odorobo-vm@.service`.
#[derive(Clone, PartialEq, Eq)]
pub struct Unit {
    instance: String,
}

impl Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}{SUFFIX}", self.instance)
    }
}

impl Unit {
    /// Parses a full unit name. Returns `None` if it is not an instance of `odorobo-vm@.service`.
    pub fn named(name: &str) -> Option<Self> {
        let instance = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
        Some(Self {
            instance: instance.to_owned(),
        })
    }

    /// The instance that would run this manifest. Returns `None` if there is none, or if the host
    /// does not run systemd.
    pub fn for_manifest(path: &Path) -> Option<Self> {
        UnitFolder::open()?
            .unit_for(path, &files::real_path(path))
            .ok()?
    }

    /// The instance for a path relative to the units' folder. Returns `None` if systemd would
    /// reject its name.
    fn for_relative(path: &Path) -> Option<Self> {
        let instance = path.with_extension("").to_str()?.replace('/', ":");
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.".contains(c);
        let unit = Self { instance };
        let is_valid =
            unit.instance.chars().all(is_allowed) && unit.to_string().len() <= MAX_NAME_BYTES;
        is_valid.then_some(unit)
    }

    /// The manifest that this instance would run, if that file exists.
    pub fn manifest(&self) -> Option<PathBuf> {
        let mut names = vec![format!("{}.yaml", self.instance)];
        let path = self.instance.replace(':', "/");
        names.extend(EXTENSIONS.map(|extension| format!("{path}.{extension}")));
        let paths = names
            .into_iter()
            .map(|name| PathBuf::from(format!("{FOLDER}/{name}")));
        paths.into_iter().find(|path| path.exists())
    }

    /// The folder where systemd keeps the instance's credentials while it runs.
    pub fn credentials(&self) -> PathBuf {
        Path::new("/run/credentials").join(self.to_string())
    }

    /// Whether the instance starts when the host boots.
    pub fn is_enabled(&self) -> bool {
        Path::new(ENABLED_UNITS).join(self.to_string()).is_symlink()
    }

    pub fn set_enabled(&self, is_enabled: bool) -> Result<()> {
        let verb = if is_enabled { "enable" } else { "disable" };
        self.systemctl(verb, &["--no-reload"])
    }

    /// Starts the instance. Like `restart` and `stop`, this returns once systemd has finished the
    /// job.
    pub fn start(&self) -> Result<()> {
        self.systemctl("start", &[])
    }

    pub fn restart(&self) -> Result<()> {
        self.systemctl("restart", &[])
    }

    pub fn stop(&self) -> Result<()> {
        self.systemctl("stop", &[])
    }

    /// Starts the instance with extra flags for `run`, and returns once the VMM's program runs. The
    /// flags are passed in a file that the unit reads only while it is locked, so a later start
    /// cannot pick them up.
    pub fn start_with(&self, flags: &[String]) -> Result<()> {
        files::private_folder(Path::new(FLAGS_FOLDER))?;
        let path = Path::new(FLAGS_FOLDER).join(&self.instance);
        let words: Vec<_> = flags.iter().map(|flag| shell_quote(flag)).collect();
        let write = || {
            let mut file = files::private_file().truncate(true).open(&path)?;
            file.write_all(words.join(" ").as_bytes())?;
            file.lock().map(|()| file)
        };
        let _locked = write().cannot_at("write", &path)?;
        let started = self.start();
        files::remove(&path)?;
        started
    }

    fn systemctl(&self, verb: &str, flags: &[&str]) -> Result<()> {
        let output = Command::new("systemctl")
            .arg(verb)
            .args(flags)
            .args(["--", &self.to_string()])
            .output()
            .cannot("run systemctl")?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said: Vec<_> = said.split_whitespace().collect();
        Err(
            Error::host(format!("cannot {verb} {self}: {}", said.join(" ")))
                .fix(format!("see `journalctl -u {self}`")),
        )
    }
}

impl Machine {
    /// The instance of `odorobo-vm@.service` that runs the VMM, if one does.
    pub fn unit(&self) -> Option<Unit> {
        let groups = self.vmm_lock()?.control_groups()?;
        groups.split(['/', '\n']).find_map(Unit::named)
    }
}

/// The folder whose manifests the units run.
pub struct UnitFolder {
    real_path: PathBuf,
    /// Maps the real path of each linked manifest to the name of its symbolic link at the top of
    /// the folder.
    links: HashMap<PathBuf, PathBuf>,
}

impl UnitFolder {
    /// Returns `None` unless systemd runs this host, and this user can read the folder.
    pub fn open() -> Option<Self> {
        if !Path::new("/run/systemd/system").is_dir() {
            return None;
        }
        let mut links = HashMap::new();
        for entry in fs::read_dir(FOLDER).ok()?.flatten() {
            let path = entry.path();
            if path
                .extension()
                .is_some_and(|extension| extension == "yaml")
                && path.is_symlink()
            {
                links.insert(files::real_path(&path), entry.file_name().into());
            }
        }
        Some(Self {
            real_path: files::real_path(Path::new(FOLDER)),
            links,
        })
    }

    /// The unit for a manifest that is in the folder, or is linked from there. `found` is the
    /// absolute path by which the manifest was found, and `real` is that path with its links
    /// resolved.
    pub fn unit_for(&self, found: &Path, real: &Path) -> Result<Option<Unit>> {
        let Some(relative) = self
            .relative_path(real)
            .or_else(|| self.relative_path(found))
        else {
            return Ok(None);
        };
        let refusal = |cause: String, fix| Error::invalid(cause).fix(fix).at(Place::of_file(found));
        let Some(unit) = Unit::for_relative(relative) else {
            let cause = "no systemd unit can be named after this file".to_owned();
            return Err(refusal(
                cause,
                "give it and its folders short names of letters, digits and -_.",
            ));
        };
        if unit
            .manifest()
            .is_none_or(|path| !files::is_same_path(&path, real))
        {
            let cause = format!("{unit} would not run this file");
            return Err(refusal(
                cause,
                "give it a name of its own, with no `:`, that ends in .yaml",
            ));
        }
        Ok(Some(unit))
    }

    /// The unit that ran a manifest which is no longer at this path.
    pub fn earlier_unit_for(&self, real: &Path) -> Option<Unit> {
        Unit::for_relative(self.relative_path(real)?)
    }

    /// The path relative to the folder, if the file is in the folder or is linked from there.
    fn relative_path<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        if let Some(link) = self.links.get(path) {
            return Some(link);
        }
        let relative = path.strip_prefix(&self.real_path);
        relative.or_else(|_| path.strip_prefix(FOLDER)).ok()
    }
}
