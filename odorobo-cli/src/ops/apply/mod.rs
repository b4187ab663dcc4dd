//! Brings a VM in line with its manifest, as far as that can be done while its VMM runs.
//!
//! The steps are: observe the VM, `diff` it against the plan, and execute the changes that need no
//! restart. The command then renders the [`Outcome`].

mod execute;
mod keys;
mod live;
mod observe;
mod options;
mod outcome;
mod reboot;
mod remarks;
mod repair;
mod restarts;
mod settle;

pub use execute::apply;
pub use options::{Live, Options};
pub use outcome::{Action, Outcome, SeedDigests, SeedEdit};
pub use reboot::{Reboot, reboot};
pub use restarts::Restart;
