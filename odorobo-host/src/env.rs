//! The process's environment, read once by a program's `main` or by the hook, and passed down.
//!
//! No other module of a library reads a variable or asks for the current folder.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use odorobo_model::spec::SYSTEM_STATE_FOLDER;
use odorobo_model::values::VmId;

use crate::files;

/// The variable that counts hand-overs, to catch a wrapper script that leads back to a front end.
pub const FRONT_END_DEPTH: &str = "ODOROBO_FRONT_END_DEPTH";

/// All that we take from the process's environment. An empty variable counts as absent.
#[derive(Clone, Debug)]
pub struct Environment {
    /// `ODOROBO_STATE_DIR`.
    pub state_dir: Option<PathBuf>,
    /// `ODOROBO_RUNTIME_DIR`.
    pub runtime_dir: Option<PathBuf>,
    /// `ODOROBO_LOG_DIR`.
    log_dir: Option<PathBuf>,
    /// `ODOROBO_VSOCK_CID_REGISTRY`, the Odorobo agent's file of CIDs.
    pub agent_cids: Option<PathBuf>,
    /// `ODOROBO_VMM`.
    pub vmm: Option<PathBuf>,
    /// The value of [`FRONT_END_DEPTH`], or 0.
    pub front_end_depth: u32,
    /// `CREDENTIALS_DIRECTORY`, where systemd puts a unit's credentials.
    pub credentials: Option<PathBuf>,
    /// `HOME`.
    pub home: Option<PathBuf>,
    /// `USER`.
    pub user: Option<String>,
    /// Whether standard input and output are both a terminal.
    pub at_terminal: bool,
    /// Whether standard error is a terminal, where a helper program may draw a progress bar.
    pub shows_progress: bool,
    temp_dir: Option<PathBuf>,
    xdg_state_home: Option<PathBuf>,
    xdg_runtime_dir: Option<PathBuf>,
    search_path: OsString,
    /// A deleted current folder is an error only where a relative path needs it.
    current_folder: Result<PathBuf, Arc<io::Error>>,
}

/// Where a host keeps its state.
#[derive(Clone, Debug)]
pub struct Dirs {
    /// The folder for what outlasts a reboot of the host.
    pub state: PathBuf,
    /// The folder for sockets and seeds.
    pub runtime: PathBuf,
    /// The file in which the Odorobo agent keeps its CIDs.
    pub agent_cids: PathBuf,
}

impl Dirs {
    /// The folders of a server, where VMs run as root.
    pub fn system() -> Self {
        Self::new(SYSTEM_STATE_FOLDER.into(), "/run/odorobo".into())
    }

    /// These two folders, with the agent's file in its usual place.
    pub fn new(state: PathBuf, runtime: PathBuf) -> Self {
        Self {
            agent_cids: state.join("vsock-cids.json"),
            state,
            runtime,
        }
    }

    /// A VM's own folder in the runtime folder.
    pub fn vm_folder(&self, id: VmId) -> VmFolder {
        VmFolder::new(&self.runtime, id)
    }
}

impl Environment {
    /// Reads this process's environment.
    #[expect(
        clippy::disallowed_methods,
        reason = "this is the one place that reads it"
    )]
    pub fn read() -> Self {
        let text = |name: &str| std::env::var(name).ok();
        let path = |name: &str| {
            let value = std::env::var_os(name)?;
            if value.is_empty() {
                None
            } else {
                Some(PathBuf::from(value))
            }
        };
        Self {
            state_dir: path("ODOROBO_STATE_DIR"),
            runtime_dir: path("ODOROBO_RUNTIME_DIR"),
            log_dir: path("ODOROBO_LOG_DIR"),
            agent_cids: path("ODOROBO_VSOCK_CID_REGISTRY"),
            vmm: path("ODOROBO_VMM"),
            front_end_depth: text(FRONT_END_DEPTH)
                .and_then(|depth| depth.parse().ok())
                .unwrap_or(0),
            credentials: path("CREDENTIALS_DIRECTORY"),
            home: path("HOME"),
            user: text("USER"),
            at_terminal: io::stdin().is_terminal() && io::stdout().is_terminal(),
            shows_progress: io::stderr().is_terminal(),
            temp_dir: path("TMPDIR"),
            xdg_state_home: path("XDG_STATE_HOME"),
            xdg_runtime_dir: path("XDG_RUNTIME_DIR"),
            search_path: std::env::var_os("PATH").unwrap_or_default(),
            current_folder: std::env::current_dir().map_err(Arc::new),
        }
    }

    /// The environment for a program that links our library, and names its folders itself. Of this
    /// environment only the search path, the current folder and the Odorobo agent's file carry over.
    pub fn for_library(self, state: PathBuf, runtime: PathBuf) -> Self {
        Self {
            state_dir: Some(state),
            runtime_dir: Some(runtime),
            log_dir: None,
            credentials: None,
            at_terminal: false,
            shows_progress: false,
            ..self
        }
    }

    /// The folder that the process was started in.
    pub fn current_folder(&self) -> Result<&Path> {
        self.current_folder
            .as_deref()
            .map_err(Arc::clone)
            .cannot("find the current folder")
    }

    /// Makes a path absolute, without following links.
    pub fn absolute(&self, path: &Path) -> Result<PathBuf> {
        if path.is_absolute() {
            return Ok(path.components().collect());
        }
        let folder = self
            .current_folder
            .as_deref()
            .map_err(Arc::clone)
            .cannot_at("resolve", path)?;
        Ok(folder.join(path).components().collect())
    }

    /// Every program of this name on `PATH`, in order.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        // An empty entry stands for the current folder. The leading `.` keeps the result from
        // being a bare name, which would be looked up again when it is run.
        std::env::split_paths(&self.search_path)
            .map(move |folder| Path::new(".").join(folder).join(name))
            .filter(|path| files::is_executable(path))
    }

    /// The state and runtime folders of this user.
    pub fn dirs(&self) -> Result<Dirs> {
        let state = self.checked_folder(&self.state_folder()?)?;
        let runtime = self.checked_folder(&self.runtime_folder())?;
        let mut dirs = Dirs::new(state, runtime);
        if let Some(file) = &self.agent_cids {
            dirs.agent_cids = file.clone();
        }
        Ok(dirs)
    }

    /// The state folder for resolving a manifest's paths. If this user has none, the system's
    /// folder is returned. A command that really needs the folder fails in [`dirs`](Self::dirs)
    /// instead.
    pub(crate) fn state_for_manifests(&self) -> PathBuf {
        let state = self
            .state_folder()
            .and_then(|state| self.checked_folder(&state));
        state.unwrap_or_else(|_| Dirs::system().state)
    }

    /// The folder in which the user wants this VM's logs, if they have chosen one.
    pub(crate) fn log_folder(&self, id: VmId) -> Result<Option<PathBuf>> {
        match &self.log_dir {
            Some(folder) => Ok(Some(self.checked_folder(folder)?.join(id.to_string()))),
            None => Ok(None),
        }
    }

    /// The folder for large temporary files. `/tmp` is often in memory, so it is not the default.
    pub(crate) fn temp_folder(&self) -> Result<PathBuf> {
        self.checked_folder(self.temp_dir.as_deref().unwrap_or(Path::new("/var/tmp")))
    }

    fn state_folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.state_dir {
            return Ok(folder.clone());
        }
        if rustix::process::geteuid().is_root() {
            return Ok(Dirs::system().state);
        }
        if let Some(folder) = &self.xdg_state_home {
            return Ok(folder.join("odorobo"));
        }
        if let Some(home) = &self.home {
            return Ok(home.join(".local/state/odorobo"));
        }
        Err(Error::host("there is no home folder to keep state in").fix("set ODOROBO_STATE_DIR"))
    }

    fn runtime_folder(&self) -> PathBuf {
        if let Some(folder) = &self.runtime_dir {
            return folder.clone();
        }
        let user = rustix::process::geteuid();
        if user.is_root() {
            return Dirs::system().runtime;
        }
        if let Some(folder) = &self.xdg_runtime_dir {
            return folder.join("odorobo");
        }
        let login_folder = PathBuf::from(format!("/run/user/{}", user.as_raw()));
        if login_folder.is_dir() {
            return login_folder.join("odorobo");
        }
        files::shared_memory_folder(user.as_raw(), &format!("odorobo-{}", user.as_raw()))
    }

    fn checked_folder(&self, path: &Path) -> Result<PathBuf> {
        let path = self.absolute(path)?;
        if path.to_str().is_none() {
            let message = format!("{} is not UTF-8, which the VMM needs", path.display());
            return Err(Error::host(message).fix("use another folder"));
        }
        Ok(path)
    }
}
