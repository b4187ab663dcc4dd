//! Makes the host match a set of manifests.
//!
//! [`plan()`] reads every file and looks at every VM, and changes nothing. The [`Plan`] then makes
//! the changes, several VMs at a time. Last comes the *roll*, which reboots or restarts one VM at a
//! time and waits until its guest is *well*: until cloud-init has finished without errors.
//!
//! Each step is worked out from what the host shows, and can be repeated. So the next `sync`
//! finishes one that was killed. All that is remembered between two is which guest a roll has not
//! yet seen to be well.

mod context;
mod decide;
mod execute;
mod job;
mod manifests;
mod options;
mod plan;
mod power;
mod report;
mod roll;
mod starting;
mod undescribed;

pub use execute::Listener;
pub use options::Options;
pub use plan::{Plan, plan};
pub use report::{Action, Verdict, VmReport};
