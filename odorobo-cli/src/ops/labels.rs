//! Selects VMs by their labels.

use std::collections::BTreeMap;
use std::str::FromStr;

/// One `LABEL=VALUE`.
#[derive(Clone)]
pub struct Label {
    key: String,
    value: String,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok(Self {
                key: key.to_owned(),
                value: value.to_owned(),
            }),
            _ => Err("write a label and its value, such as role=web"),
        }
    }
}

/// Whether a VM with `labels` has all that are `wanted`.
pub fn has_all(labels: &BTreeMap<String, String>, wanted: &[Label]) -> bool {
    wanted
        .iter()
        .all(|label| labels.get(&label.key) == Some(&label.value))
}
