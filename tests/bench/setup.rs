//! The folders, files and commands that all parts of the benchmark use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::tiny_guest;

pub const MIB: usize = 1 << 20;

const OUR_PROGRAMS: [&str; 2] = ["cloud-hypervisor", "ch-odorobo"];

/// The size of the payload of `vm.yaml`.
const USUAL_PAYLOAD_SIZE: usize = 1000;

/// About how many bytes each entry of a payload has.
const ENTRY_SIZE: usize = 64;

pub struct Bench {
    /// The folder with the programs to measure.
    pub programs: PathBuf,
    pub runtime: TempDir,
    _work: TempDir,
}

impl Bench {
    /// Changes into a temporary folder, which holds `vm.yaml`, `user-data`, `meta-data` and
    /// `tiny.elf`.
    pub fn set_up() -> Self {
        let programs = std::env::var_os("ODOROBO_TEST_PROGRAMS").expect("run scripts/bench");
        let programs = fs::canonicalize(programs).unwrap();
        let work = tempfile::tempdir().unwrap();
        std::env::set_current_dir(work.path()).unwrap();
        fs::write("tiny.elf", tiny_guest::elf()).unwrap();
        fs::write("meta-data", "instance-id: bench\nlocal-hostname: bench\n").unwrap();
        write_payload("user-data", USUAL_PAYLOAD_SIZE);
        write_manifest("vm", "user-data");
        Self {
            programs,
            runtime: tempfile::tempdir_in("/dev/shm").unwrap(),
            _work: work,
        }
    }

    /// A command with no input or output. `words` is split at white space.
    ///
    /// Our programs start `/bin/true` as their VMM, unless the caller names another.
    pub fn command(&self, words: &str) -> Command {
        let mut words = words.split_whitespace();
        let program = words.next().unwrap();
        let mut command = if OUR_PROGRAMS.contains(&program) {
            Command::new(self.programs.join(program))
        } else {
            Command::new(program)
        };
        command
            .args(words)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Copying a large environment would be timed too.
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin")
            .env("ODOROBO_STATE_DIR", "state")
            .env("ODOROBO_RUNTIME_DIR", self.runtime.path())
            .env("ODOROBO_VMM", "/bin/true");
        command
    }

    /// Like `command`, with another state folder.
    pub fn command_with_state(&self, words: &str, state: &Path) -> Command {
        let mut command = self.command(words);
        command.env("ODOROBO_STATE_DIR", state);
        command
    }
}

/// Runs a command that must succeed.
pub fn run(mut command: Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// Writes a cloud-config of about `size` bytes, in many small nodes.
pub fn write_payload(name: &str, size: usize) {
    let mut text = String::from("#cloud-config\nwrite_files:\n");
    for number in 0..size / ENTRY_SIZE {
        text.push_str(&format!(
            "- {{path: /etc/file-{number:08}, content: some text for this file}}\n"
        ));
    }
    fs::write(name, text).unwrap();
}

/// Writes `NAME.yaml`, which boots the tiny guest with a vsock device, and with a file as its
/// user-data.
pub fn write_manifest(name: &str, payload_file: &str) {
    let desired = format!(
        "metadata: {{name: {name}}}, \
         compute: {{vcpus: 1, memory_bytes: 64M}}, \
         boot: {{kernel: tiny.elf}}, \
         vsock: {{}}, \
         cloud_init: {{user_data: {{file: {payload_file}}}}}"
    );
    let manifest = format!("{{api_version: 1, desired: {{{desired}}}}}");
    fs::write(format!("{name}.yaml"), manifest).unwrap();
}
