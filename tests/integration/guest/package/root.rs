//! A root folder of a test's own, into which this machine's apt or dnf installs packages.
//!
//! The packages' scripts run there under `chroot`, with copies of this machine's programs. The root
//! looks as if it ran systemd, but systemd's programs in it only write down how they are called.
//! `life_cycle` tests with the real systemd.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::build::STAND_IN_HELP;
use crate::rig::{Host, programs};

/// What the scripts of both formats run.
const COMMON_PROGRAMS: &str = "sh bash ln mkdir readlink rm rmdir";

const SYSTEMD_PROGRAMS: [&str; 3] = ["systemctl", "systemd-tmpfiles", "deb-systemd-invoke"];

const WRITE_DOWN_THE_CALL: &str = "#!/bin/sh\necho \"${0##*/} $*\" >>/calls\n";

/// The link that enables a VM's unit.
const ENABLING_LINK: &str = "etc/systemd/system/multi-user.target.wants/odorobo-vm@web.service";

const SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Fills one of the host's folders with what scripts need: the common programs, `more_programs`,
/// and their libraries and those of ours.
pub fn stage_base_system(host: &Host, folder: &str, more_programs: &str) {
    let mut paths = Vec::new();
    for name in format!("{COMMON_PROGRAMS} {more_programs}").split_whitespace() {
        let path = host.command("which").arg(name).ok();
        paths.push(PathBuf::from(path.trim_end()));
    }
    for path in &paths {
        host.command(&format!("install -D -t {folder}/bin"))
            .arg(path)
            .ok();
    }

    paths.push(programs().join("ch-odorobo"));
    paths.push(std::env::current_exe().unwrap());
    let mut ldd = host.command("ldd");
    ldd.command.args(&paths);
    // ldd fails if a program is static. Each program's own path is printed with a colon.
    for word in ldd.run().text().split_whitespace() {
        let copy = format!("{folder}{word}");
        if word.starts_with('/') && !word.ends_with(':') && !host.path(&copy).exists() {
            host.command("install -D").arg(word).arg(copy).ok();
        }
    }

    for name in SYSTEMD_PROGRAMS {
        host.command(&format!("install /dev/stdin {folder}/bin/{name}"))
            .input(WRITE_DOWN_THE_CALL)
            .ok();
    }
}

/// The host's folder `root`.
pub struct Root {
    pub host: Host,
}

impl Root {
    pub fn new() -> Self {
        let root = Self { host: Host::idle() };
        for folder in ["dev", "run/systemd/system", "usr/local/bin", "var/tmp"] {
            fs::create_dir_all(root.path(folder)).unwrap();
        }
        // A plain file serves, and works where temporary folders allow no devices.
        fs::write(root.path("dev/null"), "").unwrap();
        root
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.host.path("root").join(name)
    }

    /// Whether a file, a folder or a link is there.
    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// Runs a script in the root, and returns its output. Every command must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self
            .host
            .command("chroot root /bin/sh -ec")
            .arg(format!("PATH={SEARCH_PATH}\n{script}"))
            .ok();
        output.trim_end().to_owned()
    }

    /// The calls of systemd's programs since this was last asked, one a line.
    pub fn take_calls(&self) -> String {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        fs::write(self.path("calls"), "").unwrap();
        calls
    }

    /// Enables a unit, as `systemctl enable` would.
    pub fn enable_unit(&self) {
        let link = self.path(ENABLING_LINK);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink("/usr/lib/systemd/system/odorobo-vm@.service", link).unwrap();
    }

    pub fn is_unit_enabled(&self) -> bool {
        self.has(ENABLING_LINK)
    }

    /// Asserts that the unit is still there and enabled, and that no script has stopped it since
    /// the last `take_calls`.
    #[track_caller]
    pub fn assert_vms_are_undisturbed(&self) {
        let calls = self.take_calls();
        assert!(!calls.contains("stop"), "{calls}");
        assert!(self.is_unit_enabled());
        assert!(self.has("usr/lib/systemd/system/odorobo-vm@.service"));
        assert!(self.has("usr/libexec/odorobo/unit"));
        assert_has!(self.run("ch-odorobo --version"), "ch-odorobo");
    }

    #[track_caller]
    pub fn assert_front_end_comes_first(&self) {
        assert_has!(
            self.run("cloud-hypervisor --help"),
            STAND_IN_HELP,
            "--odorobo-manifest"
        );
    }

    #[track_caller]
    pub fn assert_vmm_comes_first(&self) {
        assert_eq!(self.run("cloud-hypervisor --help"), STAND_IN_HELP);
    }
}
