//! Finds other programs.

use std::path::{Path, PathBuf};

use rustix::fs::Access;

pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

/// Every program of this name on `PATH`, in order.
pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    // An empty entry is the current folder, and a bare name would be looked up anew.
    folders
        .into_iter()
        .map(move |folder| Path::new(".").join(folder).join(name))
        .filter(|path| is_executable(path))
}
