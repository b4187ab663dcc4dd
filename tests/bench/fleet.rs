//! `sync` over a folder with nothing to change: against `ch-remote`, and as the folder grows.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::report::{self, Target};
use crate::setup::{Bench, run};
use crate::timing::{medians, time};
use crate::vmm;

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

    // `%M` is the peak resident size, in KiB.
    let program = bench.programs.join("ch-odorobo");
    let words = format!(
        "/usr/bin/time -o peak -f %M {} sync large-fleet",
        program.display()
    );
    run(bench.command_with_state(&words, Path::new("state-large-fleet")));
    let peak_kib: f64 = fs::read_to_string("peak").unwrap().trim().parse().unwrap();
    report::value(
        "sync: peak MiB with 2,000 manifests",
        "",
        peak_kib / 1024.0,
        Some(Target::AtMost(128.0)),
    );
}

/// Without KVM, the idle stand-in plays the VMs. Both rivals then ask that.
pub fn measure_against_ch_remote(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    let has_kvm = fs::File::options().write(true).open("/dev/kvm").is_ok();
    let stand_in = std::env::current_exe()
        .unwrap()
        .with_file_name("qemu-stand-in");
    let sync = || {
        let mut command =
            bench.command_with_state("ch-odorobo sync running-fleet", Path::new("state-running"));
        command.env("ODOROBO_VMM", if has_kvm { &stock_vmm } else { &stand_in });
        command.env("ODOROBO_STAND_IN", "idle");
        command
    };
    write_folder("running-fleet", RUNNING_VMS);
    let _stopper = StopsAll(bench);
    run(sync());
    assert_is_unchanged(sync(), RUNNING_VMS);

    let mut sockets = Vec::new();
    for entry in fs::read_dir("state-running/registry/vms").unwrap() {
        sockets.push(
            bench
                .runtime
                .path()
                .join("vms")
                .join(entry.unwrap().file_name())
                .join("ch.sock"),
        );
    }
    let ch_remote = stock_vmm.with_file_name("ch-remote");
    let ask = |socket: &Path| {
        bench.command(&format!(
            "{} --api-socket {} info",
            ch_remote.display(),
            socket.display()
        ))
    };
    let mut loop_of_info = || sockets.iter().map(|socket| time(ask(socket))).sum();
    let [sync_time, loop_time] = medians(ROUNDS, [&mut || time(sync()), &mut loop_of_info]);
    let measure = if has_kvm {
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

/// Ends the running VMs when it is dropped, also after a failure.
struct StopsAll<'a>(&'a Bench);

impl Drop for StopsAll<'_> {
    fn drop(&mut self) {
        for number in 0..RUNNING_VMS {
            let stop = format!("ch-odorobo stop --force running-fleet/vm{number}.yaml");
            // A VM that never started cannot be stopped.
            let _ = self
                .0
                .command_with_state(&stop, Path::new("state-running"))
                .status();
        }
    }
}
