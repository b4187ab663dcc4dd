//! An Ansible inventory of VMs, in which each label is a group.

use std::collections::{BTreeMap, BTreeSet};

use odorobo_model::diagnostic::Diagnostic;
use odorobo_model::text::{shell_quote, yaml_quote};
use serde_json::{Map, Value, json};

use super::hosts::Host;

/// Ansible gives these names to groups of its own.
const RESERVED_GROUPS: [&str; 2] = ["all", "ungrouped"];

pub struct Inventory {
    /// Each host's variables.
    hosts: BTreeMap<String, Vec<(&'static str, String)>>,
    groups: BTreeMap<String, BTreeSet<String>>,
}

impl Inventory {
    pub fn of(hosts: &[Host], warnings: &mut Vec<Diagnostic>) -> Self {
        let mut inventory = Self {
            hosts: BTreeMap::new(),
            groups: BTreeMap::new(),
        };
        let mut labels_by_group = BTreeMap::<String, BTreeSet<String>>::new();
        for host in hosts {
            inventory.hosts.insert(host.host.clone(), variables(host));
            for (key, value) in &host.labels {
                let group = group_name(key, value);
                let labels = labels_by_group.entry(group.clone()).or_default();
                labels.insert(format!("{key}={value}"));
                let members = inventory.groups.entry(group).or_default();
                members.insert(host.host.clone());
            }
        }
        for (group, labels) in labels_by_group {
            if labels.len() > 1 {
                let labels = Vec::from_iter(labels).join(", ");
                let message = format!("the group {group} stands for several labels: {labels}");
                let fix = "make them differ in their letters or digits";
                warnings.push(Diagnostic::warning(message).fix(fix));
            }
        }
        inventory
    }

    pub fn yaml_lines(&self) -> Vec<String> {
        let mut lines = vec!["all:".to_owned(), "  hosts:".to_owned()];
        for (host, variables) in &self.hosts {
            lines.push(format!("    {}:", yaml_quote(host)));
            for (name, value) in variables {
                let tag = if is_template(value) { "!unsafe " } else { "" };
                lines.push(format!("      {name}: {tag}{}", yaml_quote(value)));
            }
        }
        for (group, members) in &self.groups {
            lines.push(format!("{}:", yaml_quote(group)));
            lines.push("  hosts:".to_owned());
            for host in members {
                lines.push(format!("    {}:", yaml_quote(host)));
            }
        }
        lines
    }

    pub fn json(&self) -> Value {
        let mut hosts = Map::new();
        for (host, variables) in &self.hosts {
            let mut object = Map::new();
            for (name, value) in variables {
                let value = if is_template(value) {
                    json!({"__ansible_unsafe": value})
                } else {
                    json!(value)
                };
                object.insert((*name).to_owned(), value);
            }
            hosts.insert(host.clone(), object.into());
        }
        let mut inventory = json!({"all": {"hosts": hosts}});
        for (group, members) in &self.groups {
            let hosts: Map<_, _> = members
                .iter()
                .map(|host| (host.clone(), json!({})))
                .collect();
            inventory[group] = json!({"hosts": hosts});
        }
        inventory
    }
}

fn variables(host: &Host) -> Vec<(&'static str, String)> {
    let flags: Vec<_> = host
        .options
        .iter()
        .map(|option| shell_quote(&option.flag()))
        .collect();
    // Ansible shares connections by this name, so it must be one that no other machine has.
    let mut variables = vec![("ansible_host", host.id.to_string())];
    if let Some(user) = &host.user {
        variables.push(("ansible_user", user.clone()));
    }
    variables.push(("ansible_ssh_common_args", flags.join(" ")));
    variables
}

/// `tier: web` becomes `tier_web`. A group's name must be valid as a variable's.
fn group_name(key: &str, value: &str) -> String {
    let mut name = key.to_owned();
    if !value.is_empty() {
        name.push_str(&format!("_{value}"));
    }
    let name = name.replace(|c: char| !c.is_alphanumeric(), "_");
    if !name.starts_with(char::is_alphabetic) || RESERVED_GROUPS.contains(&name.as_str()) {
        return format!("label_{name}");
    }
    name
}

/// Whether Ansible might evaluate the text, unless it is marked as plain.
fn is_template(text: &str) -> bool {
    text.contains('{')
}
