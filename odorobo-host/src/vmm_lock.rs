//! A lock that a VMM holds for as long as it lives, and the processes behind it.
//!
//! The lock belongs to an open file, so the kernel does not report which process holds it. The
//! VMM's process therefore also takes a process lock on the next byte, whose holder the kernel does
//! report.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::files;
use crate::sys::{self, ProcessLock};

/// Every VMM of ours has one of these among its arguments.
const VMM_FLAGS: [&str; 2] = ["--api-socket", "--odorobo-manifest"];

/// One byte of a file, on which a VMM may have a lock.
#[derive(Debug)]
pub struct VmmLock {
    pub(crate) path: PathBuf,
    pub(crate) offset: i64,
}

impl VmmLock {
    /// Whether the lock is held. Asking takes no lock, so it never makes a start fail.
    pub fn is_held(&self) -> Result<bool> {
        match files::if_present(File::open(&self.path)).cannot_at("test", &self.path)? {
            Some(file) => sys::is_byte_locked(&file, self.offset).cannot_at("test", &self.path),
            None => Ok(false),
        }
    }

    /// The second lock, for the process that will keep `file` open.
    pub(crate) fn process_lock(&self, file: &File) -> ProcessLock {
        ProcessLock {
            descriptor: file.as_raw_fd(),
            offset: self.offset + 1,
        }
    }

    /// A pidfd of the process that was started as the VMM. An earlier release's took no second
    /// lock, and is not found in this way.
    pub fn process(&self) -> Option<OwnedFd> {
        let file = File::open(&self.path).ok()?;
        let holder = || ProcessLock::holder(&file, self.offset + 1).ok().flatten();
        let pid = holder()?;
        open_process_if(pid, || holder() == Some(pid))
    }

    /// The id of the thread that runs the guest's first vCPU. The id changes at every boot. Returns
    /// `None` if there is no guest, or if the VMM's process cannot be seen from here.
    pub fn first_vcpu_thread(&self) -> Option<u32> {
        let threads = self.process_folder()?.join("task");
        let is_first_vcpu = |thread: &String| vcpu_of(&threads.join(thread)) == Some(0);
        let ids = files::names_in(&threads).ok()?;
        ids.into_iter().find(is_first_vcpu)?.parse().ok()
    }

    /// How many vCPUs the guest has. The thread of one that is removed ends when the guest has
    /// ejected it. Returns `None` in the same cases as [`first_vcpu_thread`](Self::first_vcpu_thread).
    pub fn vcpu_count(&self) -> Option<u32> {
        let threads = self.process_folder()?.join("task");
        let ids = files::names_in(&threads).ok()?;
        // A thread that a vCPU's thread starts has the same name at first.
        let vcpus: BTreeSet<u32> = ids
            .iter()
            .filter_map(|id| vcpu_of(&threads.join(id)))
            .collect();
        u32::try_from(vcpus.len()).ok().filter(|count| *count > 0)
    }

    /// The control groups of the VMM's process, as `/proc` lists them.
    pub fn control_groups(&self) -> Option<String> {
        fs::read_to_string(self.process_folder()?.join("cgroup")).ok()
    }

    /// The network namespace of the VMM's process, by its inode.
    pub fn network_namespace(&self) -> Option<u64> {
        Some(self.process_folder()?.join("ns/net").metadata().ok()?.ino())
    }

    /// The id of the process that was started as the VMM, if it can be seen from here.
    pub fn pid(&self) -> Option<Pid> {
        let file = File::open(&self.path).ok()?;
        ProcessLock::holder(&file, self.offset + 1).ok()?
    }

    fn process_folder(&self) -> Option<PathBuf> {
        Some(PathBuf::from(format!("/proc/{}", self.pid()?)))
    }

    /// A pidfd of each VMM that has inherited the lock. This also finds a VMM that an earlier
    /// release has started, or that runs behind a wrapper. It scans all of `/proc`, where a user
    /// cannot inspect a VMM that has capabilities.
    pub fn heirs(&self) -> Vec<OwnedFd> {
        let mut heirs = Vec::new();
        for name in files::names_in(Path::new("/proc")).unwrap_or_default() {
            let folder = Path::new("/proc").join(&name);
            let is_heir = || is_vmm(&folder) && self.is_inherited_by(&folder);
            if let Some(pid) = name.parse().ok().and_then(Pid::from_raw)
                && is_heir()
            {
                heirs.extend(open_process_if(pid, is_heir));
            }
        }
        heirs
    }

    /// `process` is the process's folder in `/proc`.
    fn is_inherited_by(&self, process: &Path) -> bool {
        let descriptors = files::names_in(&process.join("fd")).unwrap_or_default();
        descriptors.iter().any(|number| {
            self.is_behind(&process.join("fd").join(number))
                && fs::read_to_string(process.join("fdinfo").join(number))
                    .is_ok_and(|info| is_inherited_lock(&info, self.offset))
        })
    }

    fn is_behind(&self, descriptor: &Path) -> bool {
        // Compare the name first, because `stat` on an unrelated file could hang on a network
        // filesystem.
        let has_name =
            fs::read_link(descriptor).is_ok_and(|file| file.file_name() == self.path.file_name());
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        has_name && identity(descriptor).is_some_and(|open| Some(open) == identity(&self.path))
    }
}

/// The index of the vCPU that a thread runs. `thread` is its folder in `/proc`.
fn vcpu_of(thread: &Path) -> Option<u32> {
    let name = fs::read_to_string(thread.join("comm")).ok()?;
    name.trim_end().strip_prefix("vcpu")?.parse().ok()
}

/// Opens a pidfd, and then checks again that the process is the right one, because the pid could
/// have been reused in between.
fn open_process_if(pid: Pid, is_still_right: impl Fn() -> bool) -> Option<OwnedFd> {
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
    is_still_right().then_some(pidfd)
}

fn is_vmm(process: &Path) -> bool {
    let arguments = fs::read(process.join("cmdline")).unwrap_or_default();
    let is_vmm_flag = |word: &[u8]| {
        VMM_FLAGS
            .iter()
            .any(|flag| word.starts_with(flag.as_bytes()))
    };
    arguments.split(|&byte| byte == 0).any(is_vmm_flag)
}

/// Whether the text of an `fdinfo` shows a descriptor that was handed over, with a lock that starts
/// at `offset`. A command that is still starting the VM has the same lock, but close-on-exec.
fn is_inherited_lock(info: &str, offset: i64) -> bool {
    let values_of = |key: &'static str| info.lines().filter_map(move |line| line.strip_prefix(key));
    let is_inherited = values_of("flags:").any(|octal| {
        i32::from_str_radix(octal.trim(), 8).is_ok_and(|flags| flags & libc::O_CLOEXEC == 0)
    });
    // A lock's line ends with its first byte and its last.
    let start = offset.to_string();
    let has_lock =
        values_of("lock:").any(|lock| lock.split_whitespace().nth_back(1) == Some(&start));
    is_inherited && has_lock
}
