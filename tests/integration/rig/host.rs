//! A temporary host for one test: its folders, its environment variables, and the VMM on its PATH.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::command::Cmd;
use super::environment::{cache, installed_vmm, is_vmm_patched, programs};
use super::files::files_below;
use super::limits::Limits;
use super::tiny_guest;
use super::watchdog::Watchdog;

const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// The keys that a manifest must have, with the values that boot the tiny guest.
const MANIFEST_DEFAULTS: [(&str, &str); 2] = [
    ("compute:", "{vcpus: 1, memory_bytes: 64MiB}"),
    ("boot:", "{kernel: tiny.elf}"),
];

/// How many bytes from the end of each log a failed test prints.
const LOG_TAIL_SIZE: usize = 1500;

/// When dropped, it stops its VMs and removes its folders.
pub struct Host {
    /// The folder where commands run. It holds `state/`, `bin/` and the tiny guest `tiny.elf`.
    work: TempDir,
    runtime: TempDir,
    env: BTreeMap<String, OsString>,
    /// The watchdog of the test that made this host. It limits the host's commands in whichever
    /// thread they run.
    watchdog: Arc<Watchdog>,
    /// A program and its arguments that every command is run through, such as `nsenter`.
    pub prefix: Vec<String>,
    /// Where the test finds what this host's commands call `/`.
    pub root: PathBuf,
}

impl Host {
    /// A host whose VMM is the stand-in, which boots real guests under QEMU.
    pub fn qemu() -> Self {
        let mut host = Self::with_vmm(&std::env::current_exe().unwrap());
        host.set_env("ODOROBO_STAND_IN_LOG", host.path("console.log"));
        host.set_env("TMPDIR", host.path(""));
        host
    }

    /// A host whose VMM is the stand-in, told to boot nothing.
    pub fn idle() -> Self {
        let mut host = Self::qemu();
        host.set_env("ODOROBO_STAND_IN", "idle");
        host
    }

    /// A host with the installed VMM.
    pub fn stock() -> Self {
        let folder = installed_vmm().unwrap();
        let host = Self::with_vmm(&folder.join("cloud-hypervisor"));
        symlink(folder.join("ch-remote"), host.path("bin/ch-remote")).unwrap();
        host
    }

    fn with_vmm(vmm: &Path) -> Self {
        let mut host = Self {
            work: tempfile::tempdir().unwrap(),
            runtime: tempfile::tempdir_in("/dev/shm").unwrap(),
            env: BTreeMap::new(),
            watchdog: Watchdog::current(),
            prefix: Vec::new(),
            root: "/".into(),
        };
        fs::create_dir(host.path("bin")).unwrap();
        symlink(vmm, host.path("bin/cloud-hypervisor")).unwrap();
        host.write("tiny.elf", tiny_guest::elf());

        let mut folders = vec![programs(), host.path("bin"), cache().join("tools/bin")];
        folders.extend(std::env::split_paths(SYSTEM_PATH));
        host.set_env("PATH", std::env::join_paths(folders).unwrap());
        host.set_env("HOME", host.path(""));
        host.set_env("ODOROBO_STATE_DIR", host.path("state"));
        host.set_env("ODOROBO_RUNTIME_DIR", host.runtime().to_owned());
        // This tells qemu-user which CPU to emulate.
        if let Some(cpu) = std::env::var_os("QEMU_CPU") {
            host.set_env("QEMU_CPU", cpu);
        }
        host
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub(super) fn environment(&self) -> &BTreeMap<String, OsString> {
        &self.env
    }

    pub fn unset_env(&mut self, name: &str) {
        self.env.remove(name);
    }

    /// The path of a file in the folder where commands run.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.work.path().join(name)
    }

    pub fn work(&self) -> &Path {
        self.work.path()
    }

    pub fn runtime(&self) -> &Path {
        self.runtime.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// Replaces every `old` in a file, which must have at least one.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert_has!(text, old);
        self.write(name, text.replace(old, new));
    }

    /// Puts a shell script on PATH.
    pub fn script(&self, name: &str, body: &str) {
        // A file cannot be executed while it is open for writing. If this process opened it, a
        // child that another thread forks could hold it open for a moment longer, so `tee` writes
        // it.
        let path = self.path("bin").join(name);
        Cmd::new("tee")
            .arg(&path)
            .input(format!("#!/bin/sh\n{body}\n"))
            .ok();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Writes `NAME.yaml`, with `lines` in its `desired`. Unless they say otherwise, it boots the
    /// tiny guest.
    pub fn manifest(&self, name: &str, lines: &str) {
        let mut text = format!("api_version: 1\ndesired:\n  metadata: {{name: {name}}}\n");
        for (key, value) in MANIFEST_DEFAULTS {
            if !lines.lines().any(|line| line.starts_with(key)) {
                text.push_str(&format!("  {key} {value}\n"));
            }
        }
        for line in lines.lines() {
            text.push_str(&format!("  {line}\n"));
        }
        self.write(&format!("{name}.yaml"), text);
    }

    /// A command in this host's folder and environment. `words` is split at white space.
    pub fn command(&self, words: &str) -> Cmd {
        let mut all_words: Vec<&str> = self.prefix.iter().map(String::as_str).collect();
        all_words.extend(words.split_whitespace());
        let (program, arguments) = all_words.split_first().unwrap();

        let mut cmd = Cmd::new(program).watched_by(&self.watchdog);
        cmd.command
            .args(arguments)
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path(""));
        cmd
    }

    /// `ch-odorobo`, with these arguments.
    pub fn cli(&self, words: &str) -> Cmd {
        self.command("ch-odorobo").words(words)
    }

    /// `cloud-hypervisor`, as a user would call it: our front end, or the installed VMM if that
    /// carries our patch.
    pub fn front_end(&self, words: &str) -> Cmd {
        let has_installed_vmm = self.path("bin/ch-remote").exists();
        let program = if has_installed_vmm && is_vmm_patched() {
            "bin/cloud-hypervisor"
        } else {
            "cloud-hypervisor"
        };
        self.command(program).words(words)
    }

    fn print_logs(&self) {
        let mut files = files_below(self.runtime());
        files.extend(["console.log", "sshd.log"].map(|name| self.path(name)));
        for path in files {
            if path.extension().is_some_and(|extension| extension == "log")
                && let Ok(log) = fs::read(&path)
            {
                let tail = &log[log.len().saturating_sub(LOG_TAIL_SIZE)..];
                eprintln!("--- {}\n{}", path.display(), String::from_utf8_lossy(tail));
            }
        }
    }

    /// Stops the VMs that still run. A test may have broken the registry on purpose, so a command
    /// may fail here.
    fn stop_vms(&self) -> Result<(), String> {
        let listed = self.cli("list --json").try_run()?;
        let Ok(vms) = serde_json::from_slice::<Vec<Value>>(&listed.stdout) else {
            return Ok(());
        };
        for vm in vms {
            if vm["observed"]["status"] != "stopped"
                && let Some(id) = vm["id"].as_str()
            {
                self.cli("stop --force").arg(id).try_run()?;
            }
        }
        Ok(())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        if self.watchdog.has_hung() {
            // The test's watchdog would start no more commands.
            self.watchdog = Watchdog::new(Limits::after_a_hang());
        }
        if let Err(message) = self.stop_vms() {
            eprintln!("cannot stop the test's VMs: {message}");
        }
    }
}
