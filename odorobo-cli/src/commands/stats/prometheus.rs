//! Writes a sample in Prometheus's text format. It has no time stamps, which node_exporter's
//! textfile collector would refuse.
//!
//! The metrics' names and labels are a stable interface, and must not change.

use odorobo_model::text::printable;

use crate::ops::stats::{DiskUse, NicUse, VmUse};

/// A metric's name after `odorobo_vm_`, its help text, and how to get its value.
type Metric<Of, Value> = (&'static str, &'static str, fn(&Of) -> Value);

const OF_VM: [Metric<VmUse, Option<String>>; 6] = [
    ("running", "Whether the VM has a VMM.", |vm| {
        Some(u8::from(vm.running).to_string())
    }),
    ("start_time_seconds", "When it was started.", |vm| {
        Some(vm.started_at?.as_second().to_string())
    }),
    ("vcpus", "The guest's vCPUs.", |vm| {
        Some(vm.vcpus?.to_string())
    }),
    ("cpu_seconds_total", "The VMM's CPU time.", |vm| {
        Some(vm.cpu_seconds?.to_string())
    }),
    ("memory_bytes", "The guest's memory.", |vm| {
        Some(vm.memory_bytes?.to_string())
    }),
    ("resident_memory_bytes", "Host memory in use.", |vm| {
        Some(vm.resident_bytes?.to_string())
    }),
];

const OF_DISK: [Metric<DiskUse, u64>; 4] = [
    ("disk_read_bytes_total", "Bytes read.", |disk| {
        disk.read_bytes
    }),
    ("disk_written_bytes_total", "Bytes written.", |disk| {
        disk.write_bytes
    }),
    ("disk_reads_total", "Requests to read.", |disk| {
        disk.read_ops
    }),
    ("disk_writes_total", "Requests to write.", |disk| {
        disk.write_ops
    }),
];

const OF_NIC: [Metric<NicUse, u64>; 4] = [
    ("network_receive_bytes_total", "Bytes received.", |nic| {
        nic.rx_bytes
    }),
    ("network_transmit_bytes_total", "Bytes sent.", |nic| {
        nic.tx_bytes
    }),
    ("network_receive_packets_total", "Frames received.", |nic| {
        nic.rx_frames
    }),
    ("network_transmit_packets_total", "Frames sent.", |nic| {
        nic.tx_frames
    }),
];

pub fn lines(vms: &[VmUse]) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, help, value_of) in OF_VM {
        lines.extend(heading(name, help));
        for vm in vms {
            if let Some(value) = value_of(vm) {
                lines.push(sample(name, vm, None, &value));
            }
        }
    }
    for (name, help, value_of) in OF_DISK {
        lines.extend(heading(name, help));
        for vm in vms {
            for disk in &vm.disks {
                lines.push(sample(
                    name,
                    vm,
                    Some(&disk.id),
                    &value_of(disk).to_string(),
                ));
            }
        }
    }
    for (name, help, value_of) in OF_NIC {
        lines.extend(heading(name, help));
        for vm in vms {
            for nic in &vm.nics {
                lines.push(sample(name, vm, Some(&nic.id), &value_of(nic).to_string()));
            }
        }
    }
    lines
}

fn heading(name: &str, help: &str) -> [String; 2] {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    [
        format!("# HELP odorobo_vm_{name} {help}"),
        format!("# TYPE odorobo_vm_{name} {kind}"),
    ]
}

fn sample(name: &str, vm: &VmUse, device: Option<&str>, value: &str) -> String {
    let mut labels = format!("id=\"{}\",name={}", vm.id, quoted(&vm.name));
    if let Some(device) = device {
        labels.push_str(&format!(",device={}", quoted(device)));
    }
    format!("odorobo_vm_{name}{{{labels}}} {value}")
}

/// Quotes a label's value. The format has no escapes for most control characters, so those are
/// first turned into visible text.
fn quoted(value: &str) -> String {
    let escaped = printable(value).replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{escaped}\"")
}
