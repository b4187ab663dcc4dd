//! The real guests that `tests/guests/build` makes, and ways to talk to them.

use std::env::consts::ARCH;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::capture::Capture;
use super::command::Cmd;
pub use super::environment::cache;
use super::environment::{is_in_outer_guest, repository};
use super::host::Host;
use super::wait::eventually;

/// The vsock port on which the busybox guest serves a shell.
pub const SHELL_PORT: u32 = 5000;

/// `panic=-1` reboots a kernel that panics. The other options only save time under emulation.
pub const KERNEL_OPTIONS: &str = "panic=-1 quiet mitigations=off systemd.condition_needs_update=0";

/// What the busybox guest prints after a script's output.
const END_MARK: char = '@';

/// Builds a guest unless it is cached, and returns its folder.
pub fn build(kind: &str) -> PathBuf {
    if is_in_outer_guest() {
        return cache().join(ARCH);
    }
    // A build downloads packages, and first waits for any other build to finish.
    let folder = Cmd::new(repository().join("tests/guests/build"))
        .arg(ARCH)
        .arg(kind)
        .without_time_limit()
        .ok();
    folder.trim_end().into()
}

/// The lines of a manifest that boot the busybox guest.
pub fn busybox() -> String {
    compute_and_boot(&build("busybox"), "256MiB", "")
}

/// The lines of a manifest that boot Debian, with its disk in `root.qcow2`. More of `storage` may
/// follow.
pub fn debian() -> String {
    with_disk(&build("debian"), &build("busybox"), "root=/dev/vda rw")
}

/// Like [`debian`], for a guest that resembles a stock cloud image and has its own kernel and
/// initramfs.
pub fn stock(kind: &str, cmdline: &str) -> String {
    let folder = build(kind).join(kind);
    with_disk(&folder, &folder, &format!("root=LABEL=root rw {cmdline}"))
}

fn with_disk(image_folder: &Path, kernel_folder: &Path, cmdline: &str) -> String {
    let image = image_folder.join("root.img").display().to_string();
    let disk = if is_in_outer_guest() {
        // An outer guest has its own copy of the image, which may be written to.
        format!("uri: {image}")
    } else {
        format!("uri: root.qcow2, base: {image}")
    };
    let boot = compute_and_boot(kernel_folder, "768MiB", cmdline);
    format!("{boot}storage:\n  - {{id: root, {disk}}}\n")
}

/// The name of the console's device within a guest.
pub(super) fn console() -> &'static str {
    match ARCH {
        "aarch64" => "ttyAMA0",
        "riscv64" => "hvc0",
        _ => "ttyS0",
    }
}

/// The keys `compute` and `boot` of a manifest, for the kernel and the initramfs in a folder.
fn compute_and_boot(folder: &Path, memory: &str, cmdline: &str) -> String {
    let folder = folder.display();
    let console = console();
    format!(
        "\
compute: {{vcpus: 1, memory_bytes: {memory}}}
boot:
  kernel: {folder}/kernel
  initramfs: {folder}/initramfs
  cmdline: console={console} {KERNEL_OPTIONS} {cmdline}
"
    )
}

impl Host {
    /// Runs a script in the busybox guest once that has booted, and returns the output, which must
    /// have no `@`.
    pub fn shell(&self, vm: &str, script: &str) -> String {
        let mut output = None;
        eventually("the guest answers", || {
            assert_has!(self.cli("info").arg(vm).ok(), "running");
            output = self.try_shell(vm, script);
            output.is_some()
        });
        output.unwrap()
    }

    /// Returns `None` if the connection fails or ends early, as it does while the guest boots.
    fn try_shell(&self, vm: &str, script: &str) -> Option<String> {
        let mut connect = self.cli(&format!("connect {vm} {SHELL_PORT}"));
        connect.command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut connection = connect.spawn_with_stdin(Stdio::piped());
        let answer = Capture::start(connection.0.stdout.take().unwrap());

        // The input stays open, because the stand-in's vsock does not pass a half-close on.
        let input = connection.0.stdin.as_mut().unwrap();
        writeln!(input, "out=$( {script}\n); echo \"$out\"{END_MARK}; exit").ok()?;
        eventually("the guest's script has ended", || {
            answer.has_ended() || answer.text().contains(END_MARK)
        });
        let answer = answer.text();
        let (output, _) = answer.split_once(END_MARK)?;
        Some(output.to_owned())
    }

    /// Runs a script in the Debian guest through its agent, and returns the output. Every command
    /// must succeed.
    #[track_caller]
    pub fn exec(&self, vm: &str, script: &str) -> String {
        let output = self.cli("exec").arg(vm).words("-- sh -ec").arg(script).ok();
        output.trim_end().to_owned()
    }

    /// Waits until the Debian guest's cloud-init has finished without a warning.
    #[track_caller]
    pub fn await_cloud_init(&self, vm: &str) {
        self.cli("wait --strict --timeout 40m").arg(vm).ok();
    }

    /// Makes the SSH key `.ssh/id_ed25519`, and returns its public half.
    pub fn ssh_key(&self) -> String {
        let no_passphrase = "";
        self.command("mkdir -p .ssh").ok();
        self.command("ssh-keygen -q -t ed25519 -C test -f .ssh/id_ed25519 -N")
            .arg(no_passphrase)
            .ok();
        self.read(".ssh/id_ed25519.pub").trim_end().to_owned()
    }
}
