//! Checks a value against its [`Shape`], at every depth.
//!
//! A finding names a key by the path through our tables, such as `users[].sudo`. A key that the user
//! has chosen stands there as `*`.

use super::findings::PartFindings;
use super::mismatch;
use super::shape::{Effect, Fault, Key, KeyStatus, Shape};
use crate::diagnostic::Position;
use crate::text::closest;
use crate::yaml::Node;

const SCHEMA_ERROR: &str = "cloud-init reports a schema error, and ends degraded";
const DEPRECATION: &str = "cloud-init still applies it, but logs that, and may end degraded";
/// Only network-config has faults that are fatal.
const FATAL: &str = "cloud-init cannot parse the file, and sets up no network";

/// The effects that faults have in one file, or below one key. Messages read "CAUSE, so EFFECT".
#[derive(Clone, Copy)]
pub struct Effects {
    pub of_unknown_key: &'static str,
    pub of_wrong_value: &'static str,
}

/// How badly a fault affects the guest.
#[derive(Clone, Copy)]
enum Severity {
    /// cloud-init carries on, so the fault is reported as a warning.
    Tolerated,
    /// cloud-init cannot parse the file, so the fault is reported as an error.
    Fatal,
}

/// Walks a value and its shape together.
pub struct Checker<'a, 'part, 'all> {
    findings: &'a mut PartFindings<'part, 'all>,
    effects: Effects,
    path: Vec<&'static str>,
}

impl<'a, 'part, 'all> Checker<'a, 'part, 'all> {
    /// A checker for values at `path`, where `[]` stands for the items of a list.
    pub fn new(
        path: &[&'static str],
        effects: Effects,
        findings: &'a mut PartFindings<'part, 'all>,
    ) -> Self {
        Self {
            findings,
            effects,
            path: path.to_vec(),
        }
    }

    pub fn check(&mut self, node: &Node, shape: &Shape) {
        self.check_value(node, shape, Severity::Tolerated);
    }

    /// Checks a key that has been found in the table, and its value.
    pub fn check_entry(&mut self, name: &Node, value: &Node, key: &Key) {
        if let KeyStatus::Deprecated(fix) = key.status {
            let cause = format!("{} is deprecated: {DEPRECATION}", self.subject());
            self.findings.warning(name.at, &cause, fix);
        }
        self.check(value, &key.shape);
    }

    /// Checks one item of a list that has the shape `list`.
    pub fn check_item_of(&mut self, item: &Node, list: &Shape) {
        match list {
            Shape::List(shape) => self.below("[]", |checker| checker.check(item, shape)),
            Shape::Either(shapes) => {
                for shape in *shapes {
                    self.check_item_of(item, shape);
                }
            }
            Shape::NotEmpty(shape) | Shape::Ruled(_, shape) => self.check_item_of(item, shape),
            _ => {}
        }
    }

    /// `severity` is that of a wrong type or a missing key in this value itself.
    fn check_value(&mut self, node: &Node, shape: &Shape, severity: Severity) {
        match shape {
            Shape::Fatal(shape) => self.check_value(node, shape, Severity::Fatal),
            Shape::Ruled(rule, shape) => match rule(node) {
                Some(fault) => self.report_fault(&fault),
                None => self.check_value(node, shape, severity),
            },
            _ => {
                if shape.admits(node) {
                    self.check_content(node, shape, severity);
                } else {
                    self.report_mismatch(node, shape, severity);
                }
            }
        }
    }

    /// Checks what is within a value that has the shape's type.
    fn check_content(&mut self, node: &Node, shape: &Shape, severity: Severity) {
        match shape {
            Shape::List(_) => {
                for item in node.items().unwrap_or_default() {
                    self.check_item_of(item, shape);
                }
            }
            Shape::Named(shape) => {
                for (_name, value) in node.entries().unwrap_or_default() {
                    self.below("*", |checker| checker.check(value, shape));
                }
            }
            Shape::Mapping(keys) => {
                self.check_entries(node, &[keys], Severity::Tolerated);
                self.check_required_keys(node, &[keys], severity);
            }
            Shape::Grouped(groups) => {
                self.check_entries(node, groups, Severity::Tolerated);
                self.check_required_keys(node, groups, severity);
            }
            Shape::Exact(keys) => {
                self.check_entries(node, &[keys], Severity::Fatal);
                self.check_required_keys(node, &[keys], severity);
            }
            Shape::Either(shapes) => {
                if let Some(shape) = shapes.iter().find(|shape| shape.admits(node)) {
                    self.check_value(node, shape, severity);
                }
            }
            Shape::NotEmpty(_) if is_empty(node) => {
                let cause = format!("{} has nothing in it, so {SCHEMA_ERROR}", self.subject());
                self.findings
                    .warning(node.at, &cause, "fill it in, or remove it");
            }
            Shape::NotEmpty(shape) => self.check_value(node, shape, severity),
            Shape::Deprecated(shape, fix) => {
                let subject = self.subject();
                let cause = format!("this form of {subject} is deprecated: {DEPRECATION}");
                self.findings.warning(node.at, &cause, fix);
                self.check(node, shape);
            }
            Shape::OffSchema(shape, fix) => {
                let subject = self.subject();
                let cause = format!("{subject} can work as it is written, but {SCHEMA_ERROR}");
                self.findings.warning(node.at, &cause, fix);
                self.check(node, shape);
            }
            _ => {}
        }
    }

    /// Checks each entry of a mapping. `if_unknown` is the severity of a key that `groups` lack.
    fn check_entries(&mut self, mapping: &Node, groups: &[&[Key]], if_unknown: Severity) {
        let keys = || groups.iter().copied().flatten();
        for (name, value) in mapping.entries().unwrap_or_default() {
            let text = name.text().unwrap_or_default();
            let Some((own_name, key)) = keys().find_map(|key| Some((key.find(text)?, key))) else {
                // Finding a suggestion is slow, and a large payload may be all unknown keys.
                if !self.would_drop(if_unknown) {
                    self.report_unknown_key(name, &suggestion(text, keys()), if_unknown);
                }
                continue;
            };
            if let KeyStatus::Mistaken(fix) = key.status {
                self.report_unknown_key(name, fix, if_unknown);
            } else {
                self.below(own_name, |checker| checker.check_entry(name, value, key));
            }
        }
    }

    fn check_required_keys(&mut self, mapping: &Node, groups: &[&[Key]], severity: Severity) {
        let keys = groups.iter().copied().flatten();
        let required = keys.filter(|key| key.status == KeyStatus::Required);
        for name in required.flat_map(Key::names) {
            if mapping.get(name).is_none() {
                let cause = format!("{} lacks `{name}`", self.subject());
                let fix = "add it, or check its indentation";
                self.report(mapping.at, &cause, fix, severity);
            }
        }
    }

    fn report_unknown_key(&mut self, name: &Node, fix: &str, severity: Severity) {
        let cause = format!("{} has no such key", self.subject());
        match severity {
            Severity::Tolerated => self.warn(name.at, &cause, self.effects.of_unknown_key, fix),
            Severity::Fatal => self.report(name.at, &cause, fix, severity),
        }
    }

    fn report_mismatch(&mut self, node: &Node, shape: &Shape, severity: Severity) {
        if !self.would_drop(severity) {
            let (cause, fix) = mismatch::explain(node, shape, &self.subject());
            self.report(node.at, &cause, &fix, severity);
        }
    }

    pub fn report_fault(&mut self, fault: &Fault) {
        let Fault { at, cause, fix, .. } = *fault;
        match fault.effect {
            Effect::Usual => self.report(at, cause, fix, Severity::Tolerated),
            Effect::Fatal => self.report(at, cause, fix, Severity::Fatal),
            Effect::Known(effect) => self.warn(at, cause, effect, fix),
        }
    }

    fn report(&mut self, at: Position, cause: &str, fix: &str, severity: Severity) {
        match severity {
            Severity::Tolerated => self.warn(at, cause, self.effects.of_wrong_value, fix),
            Severity::Fatal => {
                let message = format!("{cause}, so {FATAL}");
                self.findings.error(at, &message, fix);
            }
        }
    }

    fn warn(&mut self, at: Position, cause: &str, effect: &str, fix: &str) {
        let message = format!("{cause}, so {effect}");
        self.findings.warning(at, &message, fix);
    }

    /// Whether a finding of this severity would be dropped, because the limit has been reached.
    fn would_drop(&self, severity: Severity) -> bool {
        match severity {
            Severity::Tolerated => self.findings.is_full_of_warnings(),
            Severity::Fatal => self.findings.is_full_of_errors(),
        }
    }

    fn below(&mut self, step: &'static str, check: impl FnOnce(&mut Self)) {
        self.path.push(step);
        check(self);
        self.path.pop();
    }

    /// What a message calls the value that is being checked.
    fn subject(&self) -> String {
        if self.path.is_empty() {
            return "the top level".into();
        }
        format!("`{}`", self.path.join(".").replace(".[]", "[]"))
    }
}

fn is_empty(node: &Node) -> bool {
    node.items().is_some_and(<[_]>::is_empty) || node.entries().is_some_and(<[_]>::is_empty)
}

/// The fix for a key that is none of `keys`.
pub fn suggestion<'a>(name: &str, keys: impl Iterator<Item = &'a Key>) -> String {
    let current =
        keys.filter(|key| matches!(key.status, KeyStatus::Optional | KeyStatus::Required));
    match closest(name, current.flat_map(Key::names)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "check its spelling and its indentation".to_owned(),
    }
}
