//! Reports on the lines of a config that do not describe the guest as it runs.

use crate::config::{Config, Section, is_name, split_list};
use crate::report::{ImportReport, Subject};

/// Reports on unreadable and blank lines, repeated keys, pending edits, snapshots and unknown sections.
///
/// `[special:cloudinit]` is not among them: the `cloud_init` module reports on it.
pub fn report_other_lines(config: &Config, report: &mut ImportReport) {
    for bad_line in &config.bad_lines {
        let subject = Subject::new("", Some(bad_line.line));
        report.block(subject, bad_line.cause, bad_line.fix);
    }
    for setting in &config.replaced {
        report.dropped_with_warning(
            setting,
            "a later line sets this key again, and wins",
            "keep one of the two",
        );
    }
    for setting in &config.skipped_blanks {
        report.dropped(setting, "its value is blank, so Proxmox skips it too");
    }
    report_pending_edits(&config.pending, report);
    for header in &config.other_sections {
        report_section(&header.name, header.line, report);
    }
}

fn report_pending_edits(pending: &Section, report: &mut ImportReport) {
    for setting in pending.values() {
        // `delete` lists the keys that the next start would remove.
        let edited_keys = if setting.key == "delete" {
            split_list(&setting.value).collect()
        } else {
            vec![setting.key.as_str()]
        };
        for key in edited_keys {
            report.dropped_with_warning(
                Subject::new(format!("[PENDING] {key}"), Some(setting.line)),
                "the guest has never run with this edit",
                "to include it, start the guest once more in Proxmox, and import it again",
            );
        }
    }
}

fn report_section(name: &str, line: usize, report: &mut ImportReport) {
    let subject = Subject::new(format!("[{name}]"), Some(line));
    if is_snapshot_name(name) {
        report.dropped(subject, "a snapshot; only the guest's present state moves");
    } else if name == "special:fleecing" {
        report.dropped(subject, "Proxmox's own bookkeeping");
    } else {
        report.dropped_with_warning(
            subject,
            "an unknown section, which Proxmox skips too",
            "check its header",
        );
    }
}

/// A snapshot's name starts with a letter, and has at least two characters.
fn is_snapshot_name(name: &str) -> bool {
    is_name(name) && name.len() >= 2 && name.starts_with(|c: char| c.is_ascii_alphabetic())
}
