//! The Debian guest in which the .debs are tested. There, the idle stand-in plays the
//! distribution's VMM.

use std::fs;

use serde_json::Value;

use super::build;
use crate::rig::{Host, guests, repository};

/// The unit of the VM `web-1`, which runs within the guest.
pub const UNIT: &str = "odorobo-vm@web-1";

const WEB_1: &str = "\
boot: {kernel: /kit/tiny.elf}
storage: [{id: a, uri: beside.raw}, {id: b, uri: /var/lib/images/nobodys.raw}, {id: c, uri: /dev/loop0}]
networks: [{id: lan, bridge: br0}]
cloud_init: {user_data: {credential: odorobo.web-1.user-data}, instance_id: first}
vsock: {}";

/// What the guest's own manifest has after its root disk.
const GUEST_MANIFEST_END: &str = r##"  - {id: kit, uri: kit.tar}
cloud_init: {user_data: "#cloud-config\nssh_genkeytypes: [ed25519]"}
vsock: {agent: {setup: true}}"##;

/// Unpacks /kit, and adjusts the unit: it never restarts by itself, and it writes down how it
/// ended.
const SET_UP: &str = "\
tar -C / -xf /dev/vdb
mkdir -p /etc/systemd/system/odorobo-vm@.service.d
cat >/etc/systemd/system/odorobo-vm@.service.d/test.conf <<'END'
[Unit]
StartLimitIntervalSec=0
[Service]
Restart=no
Environment=ODOROBO_STAND_IN=idle
ExecStopPost=sh -c 'echo $$SERVICE_RESULT $$EXIT_CODE $$EXIT_STATUS >/run/odorobo/ending'
END";

/// The first `ini` block that contains `word` in a page of the manual.
pub fn drop_in_from_manual(page: &str, word: &str) -> String {
    let manual = fs::read_to_string(repository().join(page)).unwrap();
    for block in manual.split("```") {
        if let Some(drop_in) = block.strip_prefix("ini\n")
            && drop_in.contains(word)
        {
            return drop_in.to_owned();
        }
    }
    panic!("{page} has no ini block with {word}");
}

pub struct Guest {
    host: Host,
}

impl Guest {
    /// Boots a guest whose /kit holds `web-1.yaml`, `tiny.elf`, and the packages named below.
    pub fn boot() -> Self {
        let host = Host::qemu();
        let ours = build::ours(&host, "deb");
        let packages = [
            ("odorobo-ext.deb", ours.front_end),
            ("ch-odorobo.deb", ours.cli),
            ("released.deb", build::released_deb(&host)),
            ("vmm.deb", build::stand_in_deb(&host, 53)),
        ];
        fs::create_dir(host.path("kit")).unwrap();
        for (name, path) in packages {
            fs::rename(path, host.path("kit").join(name)).unwrap();
        }
        host.manifest("web-1", WEB_1);
        host.command("cp web-1.yaml tiny.elf kit").ok();
        host.command("tar -cf kit.tar kit").ok();

        host.manifest("guest", &(guests::debian() + GUEST_MANIFEST_END));
        host.cli("run --detach guest.yaml").ok();
        host.await_cloud_init("guest");
        let guest = Self { host };
        guest.run(SET_UP);
        guest
    }

    /// Runs a script in which every command must succeed, and returns its output and errors.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let print_log_on_failure = format!("[ $? = 0 ] || journalctl -o cat -n 30 -u {UNIT}");
        let script = format!("exec 2>&1; trap '{print_log_on_failure}' EXIT\n{script}");
        self.host.exec("guest", &script)
    }

    /// Like `run`, and also returns what the unit logs meanwhile.
    #[track_caller]
    pub fn run_with_log(&self, script: &str) -> String {
        let print_new_log =
            format!("journalctl --sync; journalctl -o cat --cursor-file=/run/cursor -t {UNIT}");
        let skip_old_log = format!("{{ {print_new_log}; }} >/dev/null");
        self.run(&format!("{skip_old_log}\n{script}\n{print_new_log}"))
    }

    /// Whether a unit is active and whether it is enabled, such as `inactive disabled`.
    #[track_caller]
    pub fn state_of(&self, unit: &str) -> String {
        let script = format!("systemctl is-active {unit} || :; systemctl is-enabled {unit} || :");
        self.run(&script).replace('\n', " ")
    }

    /// The object `observed` from `info --json web-1`.
    #[track_caller]
    pub fn observed(&self) -> Value {
        let info: Value = serde_json::from_str(&self.run("ch-odorobo info --json web-1")).unwrap();
        info["observed"].clone()
    }

    /// The CID that the registry has for `web-1`.
    #[track_caller]
    pub fn cid(&self) -> u64 {
        self.observed()["vsock_guest_cid"].as_u64().unwrap()
    }

    /// The process id of the unit's VMM, which must be running.
    #[track_caller]
    pub fn vmm_pid(&self) -> u32 {
        let output = self.run(&format!("systemctl show -P MainPID {UNIT}"));
        let pid = output.parse().unwrap();
        assert_ne!(pid, 0, "the unit has no VMM");
        pid
    }

    /// The unit's result and how its last VMM ended, such as `success exited 0`. Each ending can be
    /// taken once.
    ///
    /// This tells a graceful stop from a forced one: the stand-in exits on its power button, and
    /// dies of SIGTERM.
    #[track_caller]
    pub fn take_ending(&self) -> String {
        self.run("cat /run/odorobo/ending; rm /run/odorobo/ending")
    }
}
