//! What it takes for a change to come into force.

/// What it takes for a change to come into force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It comes into force while the guest runs on.
    Live,
    /// The guest must boot again. The VMM can stay.
    Reboot,
    /// The VM must be stopped and started.
    Restart,
    /// Nothing will apply it, for this reason.
    Never(&'static str),
}
