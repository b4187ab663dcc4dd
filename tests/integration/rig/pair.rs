//! Two hosts on one network, each with namespaces of its own and a real sshd.
//!
//! As on two machines, the same path means another file on each: a host's folder is `/run/host`,
//! and its runtime folder `/run/odorobo`. Only `shared/` in that folder is the same on both. Each
//! host has the bridge `br0`, and knows the other by the name `source` or `target`.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use super::command::Cmd;
use super::environment::cache;
use super::host::Host;
use super::namespaces::{enter_network, new_namespace};
use super::process::Process;
use super::wait::eventually;

/// The test's own address on the network.
pub const TEST_ADDRESS: &str = "192.0.2.254";
const SOURCE_ADDRESS: &str = "192.0.2.1";
const TARGET_ADDRESS: &str = "192.0.2.2";

/// These two replace `/etc/passwd` and `/etc/shadow`, so that sshd and ssh do not depend on the
/// machine's users.
const PASSWD: &str = "root:*:0:0::/run/host:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n";
const SHADOW: &str = "root:*:::::::\n";

pub struct Pair {
    pub source: Host,
    pub target: Host,
    /// The processes that keep the hosts' namespaces alive. This field comes after the hosts,
    /// because they need these processes while they are dropped.
    _keepers: Vec<Process>,
    _servers: Vec<Sshd>,
    shared: TempDir,
}

/// A host's sshd, which ends together with its sessions. A session whose client has vanished would
/// otherwise keep the tests' output open until TCP gives up, which takes a quarter of an hour.
struct Sshd(Process);

impl Drop for Sshd {
    fn drop(&mut self) {
        self.0.kill_with_descendants();
    }
}

impl Pair {
    /// Two hosts whose VMM is the stand-in as v54, with no guests.
    pub fn idle() -> Self {
        Self::of_releases(54, 54)
    }

    pub fn of_releases(source: u32, target: u32) -> Self {
        let host = |release: u32| {
            let mut host = Host::idle();
            host.set_env("ODOROBO_STAND_IN_RELEASE", release.to_string());
            host
        };
        Self::of(host(source), host(target))
    }

    /// Connects two hosts. This also moves the test's thread into a network namespace of its own.
    pub fn of(mut source: Host, mut target: Host) -> Self {
        enter_network(&format!(
            "link add name lan up type bridge\naddress add {TEST_ADDRESS}/24 dev lan"
        ));
        let shared = tempfile::tempdir().unwrap();
        Cmd::new("ssh-keygen")
            .words("-q -t ed25519 -f")
            .arg(shared.path().join("key"))
            .arg("-N")
            .arg("")
            .ok();
        let mut keepers = Vec::new();
        let mut servers = Vec::new();
        for (host, name, address) in [
            (&mut source, "source", SOURCE_ADDRESS),
            (&mut target, "target", TARGET_ADDRESS),
        ] {
            symlink(shared.path(), host.path("shared")).unwrap();
            host.set_env("ODOROBO_STAND_IN_WITNESS", shared.path().join("witness"));
            keepers.push(isolate(host, name, address));
            configure_ssh(host);
            servers.push(start_sshd(host, address));
        }
        Self {
            source,
            target,
            _keepers: keepers,
            _servers: servers,
            shared,
        }
    }

    /// Writes `vm.yaml` on both hosts, as [`Host::manifest`] does.
    pub fn manifest(&self, lines: &str) {
        self.source.manifest("vm", lines);
        self.target.manifest("vm", lines);
    }

    /// Blocks or unblocks the source's route to the target. While it is blocked, each attempt to
    /// connect fails at once.
    pub fn set_target_reachable(&self, is_reachable: bool) {
        let verb = if is_reachable { "delete" } else { "add" };
        self.source
            .command(&format!("ip route {verb} unreachable {TARGET_ADDRESS}"))
            .ok();
    }

    /// Plugs the target into the network, or unplugs it. While it is unplugged, packets are lost
    /// and the source gets no error.
    pub fn set_target_cable(&self, is_plugged: bool) {
        let place = if is_plugged { "master lan" } else { "nomaster" };
        Cmd::new("ip").words("link set target").words(place).ok();
    }

    /// Fails if stand-ins on these hosts have ever run two guests at once.
    #[track_caller]
    pub fn assert_never_two_copies(&self) {
        let seen = fs::read_to_string(self.shared.path().join("witness")).unwrap();
        assert_eq!(seen, "");
    }
}

/// Gives the host its own mounts, network and host name, and connects it to the test's network.
/// Returns the process that keeps these namespaces alive.
fn isolate(host: &mut Host, name: &str, address: &str) -> Process {
    host.write("passwd", PASSWD);
    host.write("shadow", SHADOW);
    let setup = format!(
        "mount -t tmpfs none /run
        mkdir /run/host /run/odorobo /run/sshd
        mount --bind {work} /run/host
        mount --bind {runtime} /run/odorobo
        mount --bind /run/host/passwd /etc/passwd
        mount --bind /run/host/shadow /etc/shadow
        mount -t sysfs none /sys
        echo {name} >/proc/sys/kernel/hostname",
        work = host.work().display(),
        runtime = host.runtime().display()
    );
    let keeper = new_namespace("--mount --net --uts", &setup);
    let pid = keeper.0.id();
    host.prefix = format!("nsenter --mount --net --uts --target={pid} --wdns=/run/host")
        .split(' ')
        .map(String::from)
        .collect();
    host.root = format!("/proc/{pid}/root").into();
    host.set_env("HOME", "/run/host");
    host.set_env("ODOROBO_STATE_DIR", "/run/host/state");
    host.set_env("ODOROBO_RUNTIME_DIR", "/run/odorobo");

    let cable = format!("link add name {name} up master lan type veth peer name eth0 netns {pid}");
    Cmd::new("ip").words(&cable).ok();
    // A bridge that has no MAC address of its own changes it when a tap joins.
    let number = address.rsplit('.').next().unwrap();
    let network = format!(
        "link set lo up
        link add name br0 up address 02:00:00:00:00:0{number} type bridge
        link set eth0 up master br0
        address add {address}/24 dev br0\n"
    );
    host.command("ip -batch -").input(network).ok();
    keeper
}

/// Lets root log in to the other host. One key serves both as each host's key and as root's.
fn configure_ssh(host: &Host) {
    let key = host.read("shared/key.pub");
    host.write(".ssh/authorized_keys", &key);
    host.write(".ssh/known_hosts", format!("* {key}"));
    // The default key exchange takes many seconds under emulation.
    host.write(
        ".ssh/config",
        format!(
            "BatchMode yes\nIdentityFile /run/host/shared/key\nKexAlgorithms curve25519-sha256\n\
             Host source\nHostName {SOURCE_ADDRESS}\nHost target\nHostName {TARGET_ADDRESS}\n"
        ),
    );
    let this_program = std::env::current_exe().unwrap();
    symlink(this_program, host.path("bin/ssh")).unwrap();
}

fn start_sshd(host: &Host, address: &str) -> Sshd {
    let unpacked = cache().join("tools/sshd");
    let root = if unpacked.is_dir() {
        &unpacked
    } else {
        Path::new("/")
    };
    let mut config = String::from("HostKey /run/host/shared/key\nStrictModes no\nSetEnv");
    for (name, value) in host.environment() {
        config.push_str(&format!(" {name}={}", value.display()));
    }
    // From version 9.8 on, sshd is split into several programs, whose paths it must be given. It
    // also turns away clients that often hang up on it, as these tests do.
    for (option, name) in [("SshdSessionPath", "session"), ("SshdAuthPath", "auth")] {
        let program = root.join(format!("usr/lib/openssh/sshd-{name}"));
        if program.exists() {
            config.push_str(&format!("\n{option} {}", program.display()));
            config.push_str("\nPerSourcePenalties no");
        }
    }
    host.write("sshd_config", config + "\n");

    let libraries = fs::read_dir(root.join("usr/lib")).unwrap().flatten();
    let libraries = libraries
        .map(|entry| entry.path())
        .filter(|path| path.to_string_lossy().ends_with("-linux-gnu"));
    let mut sshd = host
        .command(&root.join("usr/sbin/sshd").to_string_lossy())
        .words("-D -f /run/host/sshd_config -E /run/host/sshd.log")
        .env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap())
        .spawn();
    eventually("sshd listens", || {
        assert!(!sshd.has_ended(), "sshd has ended; see scripts/setup");
        TcpStream::connect((address, 22)).is_ok()
    });
    Sshd(sshd)
}
