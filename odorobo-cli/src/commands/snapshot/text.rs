//! What `snapshot` prints as lines.

use indicatif::BinaryBytes;
use odorobo_host::snapshots::Consistency;

use crate::ops::snapshot::{Created, Restored, Summary};

pub fn created(created: &Created) -> Vec<String> {
    let summary = &created.summary;
    let mut lines = vec![format!(
        "kept the {} {} of {} in {}",
        kind_of(summary),
        summary.name,
        summary.vm_name,
        summary.folder.display()
    )];
    let how = if created.has_only_reflinks {
        ", as reflinks"
    } else {
        ""
    };
    lines.push(format!(
        "  it holds {}, {}{how}",
        content_of(summary),
        BinaryBytes(summary.bytes)
    ));
    if !created.held_for.is_zero() {
        lines.push(format!(
            "  the guest was {} for {:.1} s",
            word_for(summary.consistency),
            created.held_for.as_secs_f64()
        ));
    }
    lines
}

pub fn restored(restored: &Restored) -> Vec<String> {
    let Restored { summary, name, .. } = restored;
    let mut lines = Vec::new();
    for path in &restored.disks {
        lines.push(format!("restored {}", path.display()));
    }
    let state = if restored.is_running {
        "runs on from there"
    } else {
        "is stopped; `ch-odorobo run` starts it"
    };
    lines.push(format!(
        "{name} is back at the {} {} of {}, and {state}",
        kind_of(summary),
        summary.name,
        summary.taken_at
    ));
    lines
}

pub fn rows(summaries: &[Summary]) -> Vec<[String; 5]> {
    let mut rows = vec![["NAME", "TAKEN", "GUEST", "SIZE", "HOLDS"].map(String::from)];
    for summary in summaries {
        rows.push([
            summary.name.to_string(),
            format!("{:.0}", summary.taken_at),
            word_for(summary.consistency).to_owned(),
            BinaryBytes(summary.bytes).to_string(),
            content_of(summary),
        ]);
    }
    rows
}

fn kind_of(summary: &Summary) -> &'static str {
    if summary.backup { "backup" } else { "snapshot" }
}

fn word_for(consistency: Consistency) -> &'static str {
    match consistency {
        Consistency::Stopped => "stopped",
        Consistency::Frozen => "frozen",
        Consistency::Paused => "paused",
    }
}

/// Such as "2 disks and memory".
fn content_of(summary: &Summary) -> String {
    let mut parts = Vec::new();
    for (count, noun) in [
        (summary.disks.len(), "disk"),
        (summary.devices.len(), "device"),
    ] {
        match count {
            0 => {}
            1 => parts.push(format!("1 {noun}")),
            _ => parts.push(format!("{count} {noun}s")),
        }
    }
    if summary.memory {
        parts.push("memory".to_owned());
    }
    parts.join(" and ")
}
