//! The table of `stats`, whose rates come from two samples.

use std::collections::HashMap;

use indicatif::BinaryBytes;

use crate::ops::stats::VmUse;
use crate::output::{self, cell};

const COLUMNS: [&str; 9] = [
    "NAME", "VCPUS", "CPU", "RESIDENT", "MEMORY", "READ/S", "WRITE/S", "RX/S", "TX/S",
];

/// The table is never narrowed below this width. Only the name column can shrink, and it would
/// become unreadable.
const MIN_WIDTH: usize = 100;

pub fn lines<'a>(earlier: &[VmUse], now: impl Iterator<Item = &'a VmUse>) -> Vec<String> {
    let earlier: HashMap<_, _> = earlier.iter().map(|used| (used.id, used)).collect();
    let mut rows = vec![COLUMNS.map(String::from)];
    for used in now {
        let before = earlier.get(&used.id).copied();
        // If the VM has been restarted between the samples, their totals cannot be compared.
        let before = before.filter(|before| before.started_at == used.started_at);
        rows.push(row(before, used));
    }
    let width = output::terminal_width().map_or(usize::MAX, |all| all.max(MIN_WIDTH));
    output::table_lines(&output::narrowed(rows, &[0], width))
}

fn row(before: Option<&VmUse>, now: &VmUse) -> [String; 9] {
    let traffic = |total| cell(before.and_then(|before| rate(before, now, total)));
    [
        now.name.clone(),
        cell(now.vcpus),
        cell(before.and_then(|before| cpu_share(before, now))),
        cell(now.resident_bytes.map(BinaryBytes)),
        cell(now.memory_bytes.map(BinaryBytes)),
        traffic(|used| sum(used.disks.iter().map(|disk| disk.read_bytes))),
        traffic(|used| sum(used.disks.iter().map(|disk| disk.write_bytes))),
        traffic(|used| sum(used.nics.iter().map(|nic| nic.rx_bytes))),
        traffic(|used| sum(used.nics.iter().map(|nic| nic.tx_bytes))),
    ]
}

/// One busy host CPU is 100%.
fn cpu_share(before: &VmUse, now: &VmUse) -> Option<String> {
    let used = now.cpu_seconds? - before.cpu_seconds?;
    let passed = now.taken_at.duration_since(before.taken_at).as_secs_f64();
    Some(format!("{:.0}%", 100.0 * used / passed))
}

/// Bytes per second between two samples. Returns `None` if a reboot has reset the totals.
fn rate(before: &VmUse, now: &VmUse, total: fn(&VmUse) -> Option<u64>) -> Option<BinaryBytes> {
    let added = total(now)?.checked_sub(total(before)?)?;
    let milliseconds = now.taken_at.duration_since(before.taken_at).as_millis();
    let per_second = (u128::from(added) * 1000).checked_div(milliseconds)?;
    Some(BinaryBytes(per_second.try_into().ok()?))
}

/// Adds up the figures of all devices. Returns `None` if there is no device.
fn sum(figures: impl Iterator<Item = u64>) -> Option<u64> {
    figures.reduce(u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::ops::stats::DiskUse;

    fn sample(taken_at: Instant, cpu_seconds: f64, read_bytes: u64, write_bytes: u64) -> VmUse {
        VmUse {
            id: "6RFCTENTS86DGCMMJNWVY5W28C".parse().unwrap(),
            name: "vm".into(),
            running: true,
            started_at: None,
            vcpus: Some(2),
            cpu_seconds: Some(cpu_seconds),
            memory_bytes: Some(1 << 30),
            resident_bytes: Some(1 << 20),
            disks: vec![DiskUse {
                id: "root".into(),
                read_bytes,
                write_bytes,
                read_ops: 0,
                write_ops: 0,
            }],
            nics: Vec::new(),
            taken_at,
        }
    }

    #[test]
    fn rates_are_per_second_and_absent_where_a_total_has_gone_back() {
        let start = Instant::now();
        let before = sample(start, 10.0, 1024, 500);
        let now = sample(start + Duration::from_secs(2), 13.0, 5120, 100);
        assert_eq!(
            row(Some(&before), &now).join("|"),
            "vm|2|150%|1.00 MiB|1.00 GiB|2.00 KiB|-|-|-"
        );
    }
}
