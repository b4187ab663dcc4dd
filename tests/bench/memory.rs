//! How much memory we use before the VMM takes over, and how much stays in use afterwards. Sizes
//! are in MiB.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::report::{self, Target};
use crate::setup::{Bench, MIB, run, write_manifest, write_payload};
use crate::vmm::{self, RunningVmm};

const KIB_PER_MIB: f64 = 1024.0;

/// `stat` counts blocks of 512 bytes.
const BLOCKS_PER_MIB: f64 = 2048.0;

/// The peak may be this much, plus `PEAK_PAYLOAD_COPIES` times the payload's size.
const PEAK_BASE: f64 = 8.0;
const PEAK_PAYLOAD_COPIES: f64 = 3.0;

const KEPT_TARGET: Target = Target::Zero { noise: 0.1 };

pub fn measure(bench: &Bench) {
    write_payload("large", 10 * MIB);
    write_manifest("large", "large");
    write_inline_manifest(&fs::read_to_string("large").unwrap());

    measure_peak(bench, "vm.yaml", "1 kB", 0.0);
    measure_peak(bench, "large.yaml", "10 MiB file", 10.0);
    measure_peak(bench, "inline.yaml", "10 MiB inline", 10.0);
    measure_kept(bench);
}

/// Writes `inline.yaml`, which holds its user-data itself.
fn write_inline_manifest(payload: &str) {
    let indented_payload = payload.replace('\n', "\n      ");
    let manifest = format!(
        "\
api_version: 1
desired:
  metadata: {{name: inline}}
  compute: {{vcpus: 1, memory_bytes: 64M}}
  boot: {{kernel: tiny.elf}}
  cloud_init:
    user_data: |
      {indented_payload}"
    );
    fs::write("inline.yaml", manifest).unwrap();
}

/// The peak resident size of one of our programs. `words` begins with the program's name.
pub fn peak_of(bench: &Bench, words: &str, state: &Path) -> f64 {
    // `%M` is the peak resident size, in KiB.
    let timed = format!(
        "/usr/bin/time -o peak -f %M {}/{words}",
        bench.programs.display()
    );
    run(bench.command_with_state(&timed, state));
    let peak_kib: f64 = fs::read_to_string("peak").unwrap().trim().parse().unwrap();
    peak_kib / KIB_PER_MIB
}

fn measure_peak(bench: &Bench, manifest: &str, payload_description: &str, payload_size: f64) {
    let start = format!("cloud-hypervisor --odorobo-manifest {manifest}");
    let peak = peak_of(bench, &start, Path::new("state"));
    let measure = format!("peak MiB before the hand-over: {payload_description}");
    let target = Target::AtMost(PEAK_BASE + PEAK_PAYLOAD_COPIES * payload_size);
    report::value(&measure, "", peak, Some(target));
}

fn measure_kept(bench: &Bench) {
    let Some(stock_vmm) = vmm::find_or_report_skip() else {
        return;
    };
    run(bench.command("ch-odorobo seed large.yaml -o image"));

    let vmm = RunningVmm::boot(vmm::through_front_end(bench, &stock_vmm, "large.yaml"));
    let through_front_end = anonymous_memory(vmm.process.id());
    let seed_size = seed_size(vmm.process.id());
    vmm.stop();
    let seed_size = seed_size.expect("the VMM holds no seed");

    let vmm = RunningVmm::boot(vmm::by_hand(bench, &stock_vmm));
    let by_hand = anonymous_memory(vmm.process.id());
    vmm.stop();

    report::value(
        "MiB kept beside a 10 MiB payload's seed",
        &format!("the seed: {seed_size:.2} MiB"),
        through_front_end - by_hand,
        Some(KEPT_TARGET),
    );
}

fn anonymous_memory(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, after_key) = status.split_once("RssAnon:").unwrap();
    let (kib, _) = after_key.split_once(" kB").unwrap();
    kib.trim().parse::<f64>().unwrap() / KIB_PER_MIB
}

/// The memory that the largest seed among a process's open files takes up, if it has any.
fn seed_size(pid: u32) -> Option<f64> {
    let mut block_counts = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).unwrap() {
        let descriptor = entry.unwrap().path();
        if let Ok(target) = descriptor.read_link()
            && target.to_string_lossy().contains("odorobo-seed")
        {
            block_counts.push(descriptor.metadata().unwrap().blocks());
        }
    }
    let blocks = block_counts.into_iter().max()?;
    Some(blocks as f64 / BLOCKS_PER_MIB)
}
