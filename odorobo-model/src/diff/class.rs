//! What it takes for a change to come into force.

use std::fmt::{self, Display};

use serde::Serialize;

/// What it takes for a change to come into force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// It comes into force while the guest runs on.
    Live,
    /// The guest must boot again. The VMM can stay.
    Reboot,
    /// The VM must be stopped and started.
    Restart,
    /// Nothing will apply it.
    Never,
}

impl Class {
    /// A verdict of this class. `reason` is shown to the user, and must be able to follow
    /// "because".
    pub const fn because(self, reason: &'static str) -> Verdict {
        Verdict {
            class: self,
            reason,
        }
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Live => "live",
            Self::Reboot => "reboot",
            Self::Restart => "restart",
            Self::Never => "never",
        })
    }
}

/// The class of a change, and why it has that class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// What the change takes.
    pub class: Class,
    /// Why.
    pub reason: &'static str,
}
