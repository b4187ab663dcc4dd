//! `sync` over a folder with nothing to change: against `ch-remote`, and as the folder grows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::report::{self, Target};
use crate::setup::{Bench, run};
use crate::timing::{medians, time};
use crate::{memory, vmm};

const ROUNDS: usize = 9;
const RUNNING_VMS: usize = 200;

/// What each VM extends. Its disk is an overlay on one shared base.
const FRAGMENT: &str = "\
desired:
  compute: {vcpus: 1, memory_bytes: 64M}
  boot: {kernel: ../tiny.elf}
  storage: [{id: root, base: base.raw}]
  cloud_init: {user_data: {file: ../user-data}}
  vsock: {}
";

fn write_folder(name: &str, count: usize) {
    fs::create_dir(name).unwrap();
    fs::write(format!("{name}/base.raw"), vec![1; 1 << 20]).unwrap();
    fs::write(format!("{name}/shared.yaml"), FRAGMENT).unwrap();
    for number in 0..count {
        let manifest = format!(
            "{{api_version: 1, extends: shared.yaml, desired: {{metadata: {{name: vm{number}}}}}}}"
        );
        fs::write(format!("{name}/vm{number}.yaml"), manifest).unwrap();
    }
}

/// A folder whose VMs are all registered, have their disks, and are meant to be stopped.
fn stopped_folder(bench: &Bench, name: &str, count: usize) -> impl Fn() -> Command {
    write_folder(name, count);
    let state = format!("state-{name}");
    for number in 0..count {
        let start = format!("cloud-hypervisor --odorobo-manifest {name}/vm{number}.yaml");
        run(bench.command_with_state(&start, Path::new(&state)));
    }
    fs::write(
        format!("{name}/shared.yaml"),
        format!("{FRAGMENT}  state: stopped\n"),
    )
    .unwrap();
    let sync =
        move || bench.command_with_state(&format!("ch-odorobo sync {name}"), Path::new(&state));
    run(sync());
    assert_is_unchanged(sync(), count);
    sync
}

pub fn measure_growth(bench: &Bench) {
    let large = stopped_folder(bench, "large-fleet", 2000);
    let small = stopped_folder(bench, "small-fleet", 200);
    let [large_time, small_time] = medians(ROUNDS, [&mut || time(large()), &mut || time(small())]);
    report::ratio(
        "sync: 2,000 manifests / 200",
        large_time,
        small_time,
        Some(Target::AtMost(12.0)),
    );

    let state = Path::new("state-large-fleet");
    let peak = memory::peak_of(bench, "ch-odorobo sync large-fleet", state);
    report::value(
        "sync: peak MiB with 2,000 manifests",
        "",
        peak,
        Some(Target::AtMost(128.0)),
    );
}

/// A folder of [`RUNNING_VMS`] VMs. They are stopped and removed when it is dropped, also after a
/// failure.
pub struct RunningFleet<'a> {
    bench: &'a Bench,
    name: &'static str,
    vmm: PathBuf,
    /// Without KVM, the idle stand-in plays the VMs.
    pub has_kvm: bool,
}

impl<'a> RunningFleet<'a> {
    pub fn start(bench: &'a Bench, name: &'static str, stock_vmm: &Path) -> Self {
        let has_kvm = fs::File::options().write(true).open("/dev/kvm").is_ok();
        let stand_in = std::env::current_exe()
            .unwrap()
            .with_file_name("qemu-stand-in");
        let vmm = if has_kvm {
            stock_vmm.to_owned()
        } else {
            stand_in
        };
        let fleet = Self {
            bench,
            name,
            vmm,
            has_kvm,
        };
        write_folder(name, RUNNING_VMS);
        run(fleet.sync());
        assert_is_unchanged(fleet.sync(), RUNNING_VMS);
        fleet
    }

    pub fn command(&self, words: &str) -> Command {
        let state = format!("state-{}", self.name);
        let mut command = self.bench.command_with_state(words, Path::new(&state));
        command
            .env("ODOROBO_VMM", &self.vmm)
            .env("ODOROBO_STAND_IN", "idle");
        command
    }

    fn sync(&self) -> Command {
        self.command(&format!("ch-odorobo sync {}", self.name))
    }

    /// What `list --json` has observed of each VM.
    pub fn observed(&self) -> Vec<Value> {
        let output = self
            .command("ch-odorobo list --json")
            .stdout(Stdio::piped())
            .output();
        let reports: Vec<Value> = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        reports
            .iter()
            .map(|report| report["observed"].clone())
            .collect()
    }
}

impl Drop for RunningFleet<'_> {
    fn drop(&mut self) {
        for number in 0..RUNNING_VMS {
            for verb in ["stop --force", "rm"] {
                let words = format!("ch-odorobo {verb} {}/vm{number}.yaml", self.name);
                // A VM that never started cannot be stopped.
                let _ = self.command(&words).status();
            }
        }
    }
}

pub fn measure_against_ch_remote(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    let fleet = RunningFleet::start(bench, "running-fleet", &stock_vmm);
    let socket_of = |observed: &Value| PathBuf::from(observed["api_socket"].as_str().unwrap());
    let sockets: Vec<_> = fleet.observed().iter().map(socket_of).collect();
    let ch_remote = stock_vmm.with_file_name("ch-remote");
    let ask = |socket: &Path| {
        bench.command(&format!(
            "{} --api-socket {} info",
            ch_remote.display(),
            socket.display()
        ))
    };
    let mut loop_of_info = || sockets.iter().map(|socket| time(ask(socket))).sum();
    let [sync_time, loop_time] = medians(ROUNDS, [&mut || time(fleet.sync()), &mut loop_of_info]);
    let measure = if fleet.has_kvm {
        "sync: 200 VMs / ch-remote info"
    } else {
        "sync: 200 stand-ins / ch-remote info"
    };
    report::ratio(measure, sync_time, loop_time, Some(Target::AtMost(1.0)));
}

fn assert_is_unchanged(mut sync: Command, count: usize) {
    let output = sync.stdout(Stdio::piped()).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{count} VMs: {count} unchanged\n")
    );
}
