//! What the monitors of 200 running VMs cost, and that each ends with its VMM.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::fleet::RunningFleet;
use crate::report::{self, Target};
use crate::setup::{Bench, run};
use crate::{obedient_guest, vmm};

const UNDER_ONE_MIB: Option<Target> = Some(Target::AtMost(1.0));
const NONE: Option<Target> = Some(Target::Zero { noise: 0.5 });

pub fn measure(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    let fleet = RunningFleet::start(bench, "watched-fleet", &stock_vmm);
    let monitors: Vec<_> = fleet.observed().iter().map(Monitor::of).collect();
    let count = format!("{} monitors", monitors.len());

    let most = monitors
        .iter()
        .map(Monitor::private_mib)
        .fold(0.0, f64::max);
    report::value("monitor: most private MiB", &count, most, UNDER_ONE_MIB);
    let shares = monitors
        .iter()
        .map(|monitor| monitor.figure("smaps_rollup", "Pss:"));
    report::value(
        "monitor: MiB of all together",
        &count,
        shares.sum::<f64>() / 1024.0,
        None,
    );

    let wakeups = || monitors.iter().map(Monitor::wakeups).sum::<f64>();
    let before = wakeups();
    sleep(Duration::from_secs(10));
    report::value(
        "monitor: wake-ups in 10 quiet s",
        &count,
        wakeups() - before,
        NONE,
    );

    if fleet.has_kvm {
        measure_under_flood(&fleet);
    }
    drop(fleet);
    let left = monitors.iter().filter(|monitor| monitor.lives()).count();
    report::value("monitor: left after their VMMs", &count, left as f64, NONE);
}

/// One guest prints without end and has its VMM warn, beside a client that reads nothing.
fn measure_under_flood(fleet: &RunningFleet<'_>) {
    fs::write("obedient.elf", obedient_guest::elf()).unwrap();
    run(fleet.command("ch-odorobo stop --force vm0"));
    run(fleet.command("ch-odorobo run --detach vm0 -- --kernel obedient.elf"));
    let observed = &fleet.observed()[0];
    let socket = PathBuf::from(observed["console_socket"].as_str().unwrap());
    let mut console = UnixStream::connect(&socket).unwrap();
    console.write_all(&[obedient_guest::FLOOD]).unwrap();
    sleep(Duration::from_secs(20));

    let private = Monitor::of(observed).private_mib();
    report::value(
        "monitor: private MiB in a flood",
        "",
        private,
        UNDER_ONE_MIB,
    );
    let files = fs::read_dir(socket.parent().unwrap()).unwrap();
    let bytes: u64 = files
        .flatten()
        .flat_map(|file| file.metadata())
        .map(|file| file.len())
        .sum();
    let mib = bytes as f64 / f64::from(1 << 20);
    report::value(
        "monitor: MiB of logs in that flood",
        "",
        mib,
        Some(Target::AtMost(8.0)),
    );
}

/// A monitor's folder in `/proc`.
struct Monitor(PathBuf);

impl Monitor {
    /// The monitor of a detached VM is its VMM's parent.
    fn of(observed: &Value) -> Self {
        let vmm = Self(format!("/proc/{}", observed["pid"]).into());
        let monitor = Self(format!("/proc/{}", vmm.figure("status", "PPid:")).into());
        assert!(monitor.lives());
        monitor
    }

    /// A process that has ended has no command line, even while it is a zombie.
    fn lives(&self) -> bool {
        fs::read(self.0.join("cmdline")).is_ok_and(|line| line.starts_with(b"ch-odorobo\0monitor"))
    }

    fn private_mib(&self) -> f64 {
        let kib = |key| self.figure("smaps_rollup", key);
        (kib("Private_Clean:") + kib("Private_Dirty:")) / 1024.0
    }

    fn wakeups(&self) -> f64 {
        self.figure("status", "voluntary_ctxt_switches:")
    }

    fn figure(&self, file: &str, key: &str) -> f64 {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    }
}
