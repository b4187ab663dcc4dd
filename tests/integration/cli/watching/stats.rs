//! `stats` in its three forms. The real `promtool` judges Prometheus's.

use serde_json::json;

use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually};

pub fn tests() -> Vec<Test> {
    tests![[]
        json_and_prometheus_have_the_totals_of_the_vmm_and_of_the_host,
        the_table_refreshes_only_at_a_terminal,
        a_stuck_vmm_costs_only_its_own_figures,
    ]
}

/// Returns the text, which `promtool` has found no fault with.
pub fn checked_by_promtool(host: &Host) -> String {
    let text = host.cli("stats --prometheus").ok();
    let verdict = host.command("promtool check metrics").input(text.clone());
    assert_eq!(verdict.exits(0).text(), "");
    text
}

/// A host where `vm` runs with a disk and a NIC that have counters, and `off` is stopped.
fn two_vms() -> Host {
    let mut host = Host::idle();
    let counters = json!({
        "root": {
            "read_bytes": 4096, "write_bytes": 512, "read_ops": 2, "write_ops": 1,
            "read_latency_min": u64::MAX,
        },
        "la\"n\\": {"rx_bytes": 30, "tx_bytes": 40, "rx_frames": 3, "tx_frames": 4},
    });
    host.write("counters", counters.to_string());
    host.set_env("ODOROBO_STAND_IN_COUNTERS", host.path("counters"));
    host.manifest("vm", "");
    host.manifest("off", "");
    host.cli("run --detach vm.yaml").ok();
    host.register("off").ok();
    host
}

fn json_and_prometheus_have_the_totals_of_the_vmm_and_of_the_host() {
    let host = two_vms();
    let all = host.cli("stats --json").json();
    assert_eq!(all[0]["name"], "off");
    assert_eq!(all[0]["running"], false);
    let vm = &all[1];
    assert_eq!(vm["memory_bytes"], 64 << 20);
    assert_eq!(
        vm["disks"],
        json!([{"id": "root", "read_bytes": 4096, "write_bytes": 512, "read_ops": 2, "write_ops": 1}])
    );
    assert_eq!(vm["nics"][0]["tx_frames"], 4);
    let resident = host.vmm_of("vm").status("VmRSS").unwrap();
    let kib: u64 = resident.trim_end_matches(" kB").parse().unwrap();
    let resident_bytes = kib * 1024;
    // The two figures are read at different moments, so they need only agree roughly.
    let reported = vm["resident_bytes"].as_u64().unwrap();
    assert!(reported.abs_diff(resident_bytes) < resident_bytes / 2);

    let labels = format!("id={},name=\"vm\"", vm["id"]);
    assert_has!(
        checked_by_promtool(&host),
        "name=\"off\"} 0\n",
        format!("odorobo_vm_running{{{labels}}} 1\n"),
        format!("odorobo_vm_disk_written_bytes_total{{{labels},device=\"root\"}} 512\n"),
        format!("odorobo_vm_network_receive_bytes_total{{{labels},device=\"la\\\"n\\\\\"}} 30\n"),
    );
    let named_twice = host.cli("stats --json vm vm.yaml").json();
    assert_eq!(named_twice.as_array().unwrap().len(), 1);
    assert_eq!(host.cli("stats --json -l no=such").json(), json!([]));
    assert_has!(host.cli("stats vm2").fails(), "there is no VM vm2");
}

fn the_table_refreshes_only_at_a_terminal() {
    let host = two_vms();
    let table = host.cli("stats").ok();
    assert_eq!(table.lines().count(), 2, "{table}");
    assert_has!(
        table,
        "NAME  VCPUS  CPU",
        "%",
        "64.00 MiB  0 B     0 B      0 B   0 B\n"
    );
    assert_has!(host.cli("stats off").ok(), "off   -");

    let terminal = Terminal::run(host.cli("stats"));
    terminal.await_text("vm  ");
    host.cli("run --detach off.yaml").ok();
    terminal.await_text("off  ");
    eventually("the table is drawn anew", || {
        terminal.screen().matches("\x1b[H").count() > 1
    });
    let mut once = Terminal::run(host.cli("stats --once"));
    assert!(once.process.wait().success());
}

fn a_stuck_vmm_costs_only_its_own_figures() {
    let host = two_vms();
    host.cli("run --detach off.yaml").ok();
    let stuck = host.vmm_of("off");
    stuck.freeze();
    let output = host.cli("stats --json").exits(0);
    stuck.signal(rustix::process::Signal::CONT);
    assert_has!(output.stderr, "off: some figures are missing");
    let all: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(all[0]["cpu_seconds"].is_f64() && all[0]["vcpus"].is_null());
    assert_eq!(all[1]["disks"][0]["read_bytes"], 4096);
}
