//! What a manifest tells Odorobo's scheduler. It is checked, and does not affect the launch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Where Odorobo's scheduler may put a VM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// The one node to run on.
    pub node: Option<String>,
    /// Labels that the node must have.
    #[serde(default)]
    pub required_labels: BTreeMap<String, String>,
    /// Rules that draw the VM to some nodes, or keep it from them.
    #[serde(default)]
    pub affinity: Vec<Affinity>,
}

/// A rule that draws a VM to some nodes, or keeps it from them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct Affinity {
    /// Whether the rule must hold.
    pub strictness: Strictness,
    /// What the requirements are matched against.
    pub affinity_type: AffinityType,
    /// Whether the rule keeps the VM away from what matches.
    #[serde(default)]
    pub inverse: bool,
    /// What must match.
    pub requirements: Vec<Requirement>,
}

/// Whether an affinity rule must hold.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum Strictness {
    /// It must hold.
    Required,
    /// It counts in the choice of a node.
    Preferred(Preference),
}

/// How much a preferred rule counts.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct Preference {
    /// Its weight against other preferred rules.
    pub weight: i64,
}

/// What an affinity rule is matched against.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum AffinityType {
    /// The other VMs on a node.
    VirtualMachine,
    /// The node's Odorobo agent.
    Agent,
}

/// A condition on one label or annotation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The key to look up.
    pub key: String,
    /// Where to look it up.
    pub table: Table,
    /// How its value is compared.
    pub operator: Operator,
    /// What its value is compared with.
    pub values: Vec<String>,
}

/// Where a requirement looks up its key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum Table {
    /// Among the labels.
    Label,
    /// Among the annotations.
    Annotation,
}

/// How a requirement compares a value.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = super::schema::omit_docs))]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// It is one of the given values.
    In,
    /// It is none of the given values.
    NotIn,
    /// It is less than the one given number.
    Lt,
    /// It is greater than the one given number.
    Gt,
}
