//! Reads what the commands print and leave behind. Each function fails if what it reads is absent.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::net::sockopt::socket_peercred;
use rustix::process::Pid;
use serde_json::Value;

use crate::rig::{Host, files_below, readers};

/// A field that must hold a digest. Without this check, two absent fields would compare as equal.
#[track_caller]
pub fn digest(field: &Value) -> &str {
    match field.as_str() {
        Some(text) if text.starts_with("sha256:") => text,
        _ => panic!("{field} is not a digest"),
    }
}

/// The entries of `list --json`.
#[track_caller]
pub fn listed_vms(host: &Host) -> Vec<Value> {
    serde_json::from_str(&host.cli("list --json").ok()).unwrap()
}

#[track_caller]
pub fn vm_id(host: &Host, vm: &str) -> String {
    let info = host.cli("info --json").arg(vm).json();
    info["id"].as_str().unwrap().to_owned()
}

/// The path of a VM's record, relative to the host's folder.
#[track_caller]
pub fn record_path(host: &Host, vm: &str) -> String {
    format!("state/registry/vms/{}/record.json", vm_id(host, vm))
}

/// The process that listens on a VM's API socket. The kernel names it, so this does not rely on
/// the pid that `info` reports.
#[track_caller]
pub fn vmm_pid(host: &Host, vm: &str) -> Pid {
    let stream = UnixStream::connect(host.socket(vm, "api")).unwrap();
    socket_peercred(&stream).unwrap().pid
}

/// The link through which a VM's VMM opens its seed at every boot.
#[track_caller]
pub fn seed_link(host: &Host, vm: &str) -> PathBuf {
    host.socket(vm, "api").with_file_name("cidata")
}

/// The user-data that a VM's next boot will read, once an `apply` has staged a seed.
#[track_caller]
pub fn staged_user_data(host: &Host, vm: &str) -> String {
    readers::user_data(&seed_link(host, vm))
}

/// The path of everything in the state folder, each with its text or the target of its link.
#[track_caller]
pub fn state_contents(host: &Host) -> Vec<(PathBuf, String)> {
    let mut contents = Vec::new();
    for path in files_below(&host.path("state")) {
        let content = if path.is_symlink() {
            path.read_link().unwrap().display().to_string()
        } else {
            fs::read_to_string(&path).unwrap()
        };
        contents.push((path, content));
    }
    assert!(!contents.is_empty(), "the state folder is empty");
    contents
}

/// A file's permission bits.
#[track_caller]
pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual == extension)
}

/// Asserts that the runtime folder holds only the lock that all VMs share.
#[track_caller]
pub fn assert_no_runtime_files(host: &Host) {
    let shared_lock = host.runtime().join("sockets.lock");
    assert_eq!(files_below(host.runtime()), [shared_lock]);
}

/// Asserts that neither the state folder nor the runtime folder holds a file of any VM.
#[track_caller]
pub fn assert_no_vm_files(host: &Host) {
    let format_link = host.path("state/registry/format");
    assert_eq!(files_below(&host.path("state")), [format_link]);
    assert_no_runtime_files(host);
}
