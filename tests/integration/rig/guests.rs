//! The real guests that `tests/guests/build` makes, and ways to talk to them.

use std::env::consts::ARCH;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;

use super::{Cmd, Host, Process, eventually, outer, repository};

pub const SHELL_PORT: u32 = 5000;

/// All but the first only save time under emulation.
pub const KERNEL_OPTIONS: &str = "panic=-1 quiet mitigations=off systemd.condition_needs_update=0";

pub fn cache() -> PathBuf {
    let from = |name| std::env::var_os(name).map(PathBuf::from);
    let usual = || {
        Some(
            from("XDG_CACHE_HOME")
                .or(from("HOME").map(|home| home.join(".cache")))?
                .join("odorobo-ext"),
        )
    };
    from("ODOROBO_TEST_CACHE").or_else(usual).unwrap()
}

/// Builds a guest unless it is cached, and returns its folder.
pub fn build(kind: &str) -> PathBuf {
    if outer::is_inside() {
        return cache().join(ARCH);
    }
    Cmd::new(repository().join("tests/guests/build"))
        .arg(ARCH)
        .arg(kind)
        .ok()
        .trim_end()
        .into()
}

fn boot(memory: &str, cmdline: &str) -> String {
    let folder = build("busybox").display().to_string();
    let console = match ARCH {
        "aarch64" => "ttyAMA0",
        "riscv64" => "hvc0",
        _ => "ttyS0",
    };
    format!(
        "compute: {{vcpus: 1, memory_bytes: {memory}}}\n\
         boot:\n  kernel: {folder}/kernel\n  initramfs: {folder}/initramfs\n  \
         cmdline: console={console} {KERNEL_OPTIONS} {cmdline}\n"
    )
}

/// The lines of a manifest that boot the busybox guest.
pub fn busybox() -> String {
    boot("256MiB", "")
}

/// The lines of a manifest that boot Debian, with its disk in `root.qcow2`. More of `storage` may follow.
pub fn debian() -> String {
    let image = build("debian").join("root.img").display().to_string();
    // An outer guest has a copy of its own.
    let disk = if outer::is_inside() {
        format!("uri: {image}")
    } else {
        format!("uri: root.qcow2, base: {image}")
    };
    format!(
        "{}storage:\n  - {{id: root, {disk}}}\n",
        boot("768MiB", "root=/dev/vda rw")
    )
}

impl Host {
    /// Runs a script in the busybox guest, waiting for it to boot. Its output may not hold `@`.
    pub fn shell(&self, vm: &str, script: &str) -> String {
        let mut answer = Vec::new();
        eventually("the guest answers", || {
            assert_has!(self.cli("info").arg(vm).ok(), "running");
            let mut connect = self.cli(&format!("connect {vm} {SHELL_PORT}")).command;
            connect
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null());
            // Its input stays open, because the stand-in's vsock does not pass a half-close on.
            let mut connect = Process(connect.spawn().unwrap());
            let _ = writeln!(
                connect.0.stdin.as_ref().unwrap(),
                "out=$( {script}\n); echo \"$out\"@; exit"
            );
            answer.clear();
            BufReader::new(connect.0.stdout.take().unwrap())
                .read_until(b'@', &mut answer)
                .unwrap();
            answer.pop() == Some(b'@')
        });
        String::from_utf8(answer).unwrap()
    }

    /// Runs a script in the Debian guest, through its agent.
    #[track_caller]
    pub fn exec(&self, vm: &str, script: &str) -> String {
        self.cli("exec")
            .arg(vm)
            .words("-- sh -ec")
            .arg(script)
            .ok()
            .trim_end()
            .to_owned()
    }

    /// Waits until the Debian guest's cloud-init has finished without a warning.
    #[track_caller]
    pub fn await_cloud_init(&self, vm: &str) {
        self.cli("wait --strict --timeout 40m").arg(vm).ok();
    }

    /// Makes this user an SSH key, and returns its public half.
    pub fn ssh_key(&self) -> String {
        self.command("mkdir -p .ssh").ok();
        self.command("ssh-keygen -q -t ed25519 -C test -f .ssh/id_ed25519 -N")
            .arg("")
            .ok();
        self.read(".ssh/id_ed25519.pub").trim_end().to_owned()
    }
}
