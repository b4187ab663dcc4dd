//! One row of the table: some top-level keys, and what cloud-init does with them.

use crate::lint::conform::Effects;
use crate::lint::shape::Key;

/// When cloud-init acts on a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// At every boot, whatever the instance-id.
    EveryBoot,
    /// Once for each instance-id.
    FirstBoot,
    /// It is a setting of cloud-init itself, or several modules share it.
    Varies,
}

/// Top-level keys that serve one purpose.
pub struct Module {
    pub when: When,
    /// The effect of a wrong value. Messages read "CAUSE, so RISK".
    pub risk: &'static str,
    pub keys: &'static [Key],
}

impl Module {
    pub fn effects(&self) -> Effects {
        Effects {
            of_unknown_key: "cloud-init ignores it",
            of_wrong_value: self.risk,
        }
    }
}
