//! The table that scripts may read. Its columns are released, and must not change.

use odorobo_model::diagnostic::Result;
use odorobo_model::values::Digest;

use crate::ops::status::{self, VmReport};
use crate::output::{self, cell};

const COLUMNS: [&str; 9] = [
    "NAME",
    "STATUS",
    "CID",
    "DESIRED",
    "STAGED",
    "BOOTED",
    "ID",
    "INSTANCE-ID",
    "SOCKET",
];

/// All that is printed about one VM.
pub struct Entry {
    row: [String; 9],
    gone_line: Option<String>,
    pending_line: Option<String>,
}

impl Entry {
    pub fn of(report: &VmReport) -> Self {
        Self {
            row: row(report),
            gone_line: gone_line(report),
            pending_line: pending_line(report),
        }
    }
}

pub fn print(entries: Vec<Entry>) -> Result<()> {
    let mut rows = vec![COLUMNS.map(String::from)];
    let mut gone_lines = Vec::new();
    let mut pending_lines = Vec::new();
    for entry in entries {
        rows.push(entry.row);
        gone_lines.extend(entry.gone_line);
        pending_lines.extend(entry.pending_line);
    }
    output::table(&rows)?;
    // Scripts read the table by its columns, so these go to standard error.
    output::lines_to_stderr(gone_lines);
    output::lines_to_stderr(pending_lines);
    Ok(())
}

fn row(report: &VmReport) -> [String; 9] {
    let observed = &report.observed;
    let first_digits =
        |digest: Option<Digest>| cell(digest.map(|digest| digest.hex()[..8].to_owned()));
    [
        cell(report.name()),
        report.status_text(),
        cell(observed.vsock_guest_cid),
        first_digits(observed.seed.desired),
        first_digits(observed.seed.staged),
        first_digits(observed.seed.booted),
        report.id.to_string(),
        cell(observed.instance_id.as_ref()),
        cell(observed.vsock_socket.as_ref().map(|path| path.display())),
    ]
}

fn gone_line(report: &VmReport) -> Option<String> {
    let observed = &report.observed;
    if !observed.manifest_is_gone {
        return None;
    }
    let manifest = observed.manifest.as_ref()?;
    Some(format!(
        "{}: its manifest is gone: {}",
        report.name()?,
        manifest.display()
    ))
}

/// What is pending, such as "web01: pending: live (cpus, memory), restart (boot)".
fn pending_line(report: &VmReport) -> Option<String> {
    let pending = &report.observed.pending;
    let mut groups = Vec::new();
    for edits in pending.chunk_by(|one, next| one.class == next.class) {
        let mut parts: Vec<_> = edits.iter().map(|edit| edit.what).collect();
        parts.sort_unstable();
        parts.dedup();
        groups.push(format!("{} ({})", edits[0].class, parts.join(", ")));
    }
    if report.observed.may_have_other_edits && !report.observed.manifest_is_gone {
        groups.push(status::UNKNOWN_EDITS.to_owned());
    }
    if groups.is_empty() {
        return None;
    }
    Some(format!(
        "{}: pending: {}",
        report.name()?,
        groups.join(", ")
    ))
}
