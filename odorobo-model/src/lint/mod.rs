//! Finds on the host what a guest would ignore with a warning that nobody sees.
//!
//! An error is what cloud-init would ignore or fail to parse; a warning, what it would take but probably
//! not as meant. A finding gives a position in the payload and never its text.

mod boot_hints;
mod keys;
mod network;
#[cfg(test)]
mod tests;
mod user_data;

use std::collections::BTreeMap;

pub use boot_hints::check_boot_hints;
pub use keys::{CloudConfigKeys, CloudInitTasks};

use crate::diagnostic::{Diagnostic, Position};
use crate::manifest::{Desired, SeedFile};
use crate::seed::Part;
use crate::seed::kind::{self, Kind, classify};
use crate::text::{line_of, utf16_order};
use crate::yaml;
use crate::yaml::{Dialect, Node};

const START: Position = Position { line: 1, column: 1 };
const MAX_FINDINGS: usize = 50;

pub fn check(
    parts: &[Part<'_>],
    desired: &Desired,
    found: &mut Vec<Diagnostic>,
) -> BTreeMap<SeedFile, CloudInitTasks> {
    let mut configs = user_data::Configs::new(desired);
    for part in parts {
        if desired
            .cloud_init
            .as_ref()
            .is_some_and(|cloud_init| cloud_init.unchecked.contains(&part.file))
        {
            configs.work(part.file).opaque = true;
            continue;
        }
        let report = &mut Report { part, found };
        match part.file {
            SeedFile::UserData | SeedFile::VendorData => configs.check(report),
            SeedFile::MetaData => meta_data(report),
            SeedFile::NetworkConfig => network::check(report, desired),
        }
    }
    configs.into_work()
}

/// Takes the findings about one payload.
struct Report<'a> {
    part: &'a Part<'a>,
    found: &'a mut Vec<Diagnostic>,
}

impl Report<'_> {
    fn note(&mut self, at: Position, mut finding: Diagnostic) {
        if let Some(fix) = finding
            .fix
            .as_mut()
            .filter(|_| finding.severity == crate::diagnostic::Severity::Error)
        {
            *fix += &format!(
                " (`unchecked: [{}]` passes it as it is)",
                self.part.file.field()
            );
        }
        if finding.is_error() || self.found.len() < MAX_FINDINGS {
            self.found.push(finding.at(self.part.place(at)));
        }
    }

    fn warn(&mut self, at: Position, cause: &str, fix: &str) {
        self.note(at, Diagnostic::warning(cause).fix(fix));
    }

    fn refuse(&mut self, at: Position, cause: &str, fix: &str) {
        self.note(at, Diagnostic::error(cause).fix(fix));
    }

    /// Parses as the guest would, and reports what holds for YAML in any seed file.
    fn parse(&mut self, bytes: &[u8], dialect: Dialect) -> Option<Node> {
        let text = match str::from_utf8(bytes) {
            Ok(text) if utf16_order(bytes).is_none() => text,
            decoded => {
                let line = line_of(bytes, decoded.err().map_or(0, |error| error.valid_up_to()));
                self.note(Position { line, column: 1 }, kind::explain_encoding(bytes));
                return None;
            }
        };
        let document = yaml::parse(text, dialect)
            .map_err(|fault| self.refuse(fault.at, &fault.cause, fault.fix))
            .ok()?;
        for at in document.duplicates {
            self.warn(
                at,
                "this key is repeated, and the guest keeps only the last",
                "merge the two",
            );
        }
        for at in document.numeric_macs {
            self.warn(
                at,
                "the guest reads this MAC address as a base-60 number",
                "put it in quotes",
            );
        }
        Some(document.root)
    }

    /// Parses meta-data or network-config, which are plain YAML and nothing else.
    fn parse_plain(&mut self, dialect: Dialect) -> Option<Node> {
        if classify(&self.part.bytes) == Some(Kind::Jinja) {
            self.refuse(
                START,
                "cloud-init renders templates only in user-data and vendor-data",
                "write plain YAML",
            );
            return None;
        }
        self.parse(&self.part.bytes, dialect)
    }
}

/// Whether PyYAML would read a name as a number, a boolean or a date.
fn is_not_text(node: &Node) -> bool {
    let numeric = |text: &str| {
        text.replace('_', "").parse::<f64>().is_ok() && !text.contains(char::is_alphabetic)
    };
    let date = |text: &str| {
        text.len() == 10
            && text
                .split('-')
                .filter_map(|part| part.parse::<u16>().ok())
                .count()
                == 3
    };
    node.plain()
        .is_some_and(|text| node.boolean().is_some() || numeric(text) || date(text))
}

fn meta_data(report: &mut Report<'_>) {
    let Some(root) = report.parse_plain(Dialect::GuestOutline) else {
        return;
    };
    if root.get("instance-id").is_none_or(Node::is_null) {
        let cause = "has no instance-id, so every guest takes the id `nocloud`";
        report.warn(
            START,
            cause,
            "add `instance-id:`, or remove `meta_data` to have it generated",
        );
    }
    for node in ["instance-id", "local-hostname"]
        .iter()
        .filter_map(|key| root.get(key))
        .filter(|node| is_not_text(node))
    {
        report.warn(
            node.at,
            "the guest does not read this as text",
            "put it in quotes",
        );
    }
}
