//! A host of a test's own: its folders, its environment, and the VMM on its PATH.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{Cmd, Process, eventually, guests, needs, programs, tiny_guest};

pub struct Host {
    /// Where commands run. It holds `state/`, `bin/` and the tiny guest `tiny.elf`.
    work: TempDir,
    runtime: TempDir,
    env: BTreeMap<String, OsString>,
    /// Words before every command, such as `nsenter`'s.
    pub prefix: Vec<String>,
}

impl Host {
    fn with_vmm(vmm: &Path) -> Self {
        let (work, runtime) = (
            tempfile::tempdir().unwrap(),
            tempfile::tempdir_in("/dev/shm").unwrap(),
        );
        let mut host = Self {
            work,
            runtime,
            env: BTreeMap::new(),
            prefix: Vec::new(),
        };
        fs::create_dir(host.path("bin")).unwrap();
        symlink(vmm, host.path("bin/cloud-hypervisor")).unwrap();
        host.write("tiny.elf", tiny_guest::elf());
        let path = [
            programs(),
            host.path("bin"),
            guests::cache().join("tools/bin"),
            "/usr/sbin:/usr/bin:/sbin:/bin".into(),
        ];
        host.set_env(
            "PATH",
            path.map(PathBuf::into_os_string).join(OsStr::new(":")),
        );
        host.set_env("HOME", host.path(""));
        host.set_env("ODOROBO_STATE_DIR", host.path("state"));
        host.set_env("ODOROBO_RUNTIME_DIR", host.runtime.path().to_owned());
        host.env
            .extend(std::env::var_os("QEMU_CPU").map(|cpu| ("QEMU_CPU".into(), cpu)));
        host
    }

    /// With the stand-in, which boots real guests under QEMU.
    pub fn qemu() -> Self {
        let mut host = Self::with_vmm(&std::env::current_exe().unwrap());
        host.set_env("ODOROBO_STAND_IN_LOG", host.path("console.log"));
        host.set_env("TMPDIR", host.path(""));
        host
    }

    /// With the stand-in, which boots nothing.
    pub fn idle() -> Self {
        let mut host = Self::qemu();
        host.set_env("ODOROBO_STAND_IN", "idle");
        host
    }

    /// With the installed VMM. If that carries the hook, `ODOROBO_TEST_PATCHED` leaves the front end out.
    pub fn stock() -> Self {
        let folder = needs::installed_vmm().unwrap();
        let host = Self::with_vmm(&folder.join("cloud-hypervisor"));
        symlink(folder.join("ch-remote"), host.path("bin/ch-remote")).unwrap();
        host
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.env.remove(name);
    }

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
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// Replaces text in a file, which must have it.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        assert_has!(self.read(name), old);
        self.write(name, self.read(name).replace(old, new));
    }

    /// Puts a shell script on PATH.
    pub fn script(&self, name: &str, body: &str) {
        // Written by another process, since a descriptor of ours could be in a child that has yet to exec.
        let path = self.path("bin").join(name);
        Cmd::new("tee")
            .arg(&path)
            .input(format!("#!/bin/sh\n{body}\n"))
            .ok();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Writes `NAME.yaml`, with `lines` in its `desired`. Unless they say otherwise, it boots the tiny guest.
    pub fn manifest(&self, name: &str, lines: &str) {
        let defaults = [
            ("compute:", "{vcpus: 1, memory_bytes: 64MiB}"),
            ("boot:", "{kernel: tiny.elf}"),
        ];
        let defaults = defaults
            .iter()
            .filter(|(key, _)| !lines.lines().any(|line| line.starts_with(key)));
        let lines = defaults
            .map(|(key, value)| format!("{key} {value}"))
            .chain(lines.lines().map(str::to_owned));
        let lines: String = lines.map(|line| format!("  {line}\n")).collect();
        self.write(
            &format!("{name}.yaml"),
            format!("api_version: 1\ndesired:\n  metadata: {{name: {name}}}\n{lines}"),
        );
    }

    /// A program, and arguments split at spaces, in this host's environment.
    pub fn command(&self, words: &str) -> Cmd {
        let mut words = self
            .prefix
            .iter()
            .map(String::as_str)
            .chain(words.split_whitespace());
        let mut cmd = Cmd::new(words.next().unwrap());
        cmd.command
            .args(words)
            .env_clear()
            .envs(&self.env)
            .current_dir(self.path(""));
        cmd
    }

    pub fn cli(&self, words: &str) -> Cmd {
        self.command("ch-odorobo").words(words)
    }

    /// `cloud-hypervisor`, as a user would call it.
    pub fn front_end(&self, words: &str) -> Cmd {
        let patched = std::env::var_os("ODOROBO_TEST_PATCHED").is_some()
            && self.path("bin/ch-remote").exists();
        self.command(if patched {
            "bin/cloud-hypervisor"
        } else {
            "cloud-hypervisor"
        })
        .words(words)
    }

    /// Starts `NAME.yaml` through the front end, and waits until its VMM has a VM that runs.
    #[track_caller]
    pub fn start(&self, name: &str, flags: &str) -> Process {
        let mut vmm = self
            .front_end(&format!("--odorobo-manifest {name}.yaml {flags}"))
            .spawn();
        eventually("the VM runs", || {
            assert!(!vmm.has_ended(), "the VMM of {name} has ended");
            let info = serde_json::from_slice::<Value>(
                &self
                    .cli("info --json")
                    .arg(format!("{name}.yaml"))
                    .run()
                    .stdout,
            );
            info.is_ok_and(|info| info["observed"]["status"] == "running")
        });
        vmm
    }

    /// Goes through a start of `NAME.yaml` whose VMM ends at once.
    pub fn register(&self, name: &str) -> Cmd {
        self.command("cloud-hypervisor --odorobo-manifest")
            .arg(format!("{name}.yaml"))
            .env("ODOROBO_VMM", "/bin/true")
    }

    #[track_caller]
    pub fn observed(&self, vm: &str) -> Value {
        self.cli("info --json").arg(vm).json()["observed"].take()
    }

    /// `api`, `vsock` or `console`.
    #[track_caller]
    pub fn socket(&self, vm: &str, which: &str) -> PathBuf {
        self.observed(vm)[format!("{which}_socket")]
            .as_str()
            .unwrap()
            .into()
    }

    /// Stock `ch-remote`, aimed at a VM.
    pub fn remote(&self, vm: &str, words: &str) -> Cmd {
        self.command("ch-remote --api-socket")
            .arg(self.socket(vm, "api"))
            .words(words)
    }

    /// Sends the VMM a request with no body, as any other client of its API could.
    #[track_caller]
    pub fn order(&self, vm: &str, endpoint: &str) {
        let (mut stream, mut status) = (
            UnixStream::connect(self.socket(vm, "api")).unwrap(),
            [0; 12],
        );
        stream
            .write_all(format!("PUT /api/v1/{endpoint} HTTP/1.1\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(
            str::from_utf8(&status).unwrap(),
            "HTTP/1.1 204",
            "{endpoint}"
        );
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = super::files_below(self.runtime())
                .into_iter()
                .chain([self.path("console.log")]);
            for log in logs.filter(|path| path.extension().is_some_and(|end| end == "log")) {
                let text = fs::read(&log).unwrap_or_default();
                eprintln!(
                    "--- {}\n{}",
                    log.display(),
                    String::from_utf8_lossy(&text[text.len().saturating_sub(1500)..])
                );
            }
        }
        let listed = self
            .cli("list --json")
            .command
            .output()
            .map(|output| output.stdout)
            .unwrap_or_default();
        for vm in serde_json::from_slice::<Vec<Value>>(&listed).unwrap_or_default() {
            if vm["observed"]["status"] != "stopped" {
                let _ = self
                    .cli("stop --force")
                    .arg(vm["id"].as_str().unwrap_or_default())
                    .command
                    .output();
            }
        }
    }
}
