//! Starts Cloud Hypervisor VMs from Odorobo manifests, with a cloud-init disk that exists only in
//! memory and a vsock CID leased from a host registry.
//!
//! There are two ways in. A program that runs VMMs as its children, such as Odorobo's agent, starts
//! at [`Host`]. A VMM that is to take `--odorobo-manifest` itself calls [`hook()`].
//!
//! ```no_run
//! use std::process::Command;
//!
//! use odorobo_ext::{Creation, Host, Inputs};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let host = Host::new("/var/lib/odorobo", "/run/odorobo")?;
//! let manifest = host.check(&std::fs::read("web01.yaml")?, &Inputs::new())?;
//! let launch = manifest.prepare(Creation::Arguments)?;
//! let vmm = launch.command(Command::new("cloud-hypervisor"))?.spawn()?;
//! // If the VMM had failed to spawn, the `?` would have dropped the launch, and so undone it.
//! launch.keep();
//! # Ok(())
//! # }
//! ```
//!
//! Every type is `Send` and `Sync`, and threads may start VMs side by side. Calls block. Only the
//! hook prints anything. Every documented item is stable, but the wording of messages is not.
//!
//! Each module uses only the modules before it: `diagnostic`, `error`, `inputs`, `volumes`,
//! `launch`, `hook`, `manifest`, `host`, `internal`.
#![forbid(unsafe_code)]
#![deny(unreachable_pub)]

mod diagnostic;
mod error;
mod hook;
mod host;
mod inputs;
#[cfg(feature = "internal")]
#[doc(hidden)]
pub mod internal;
mod launch;
mod manifest;
mod volumes;

pub use diagnostic::{Diagnostic, Severity};
pub use error::{Error, ErrorKind};
pub use hook::{HELP, hook};
pub use host::Host;
pub use inputs::Inputs;
pub use launch::Launch;
pub use manifest::{Creation, Manifest};

/// The manual's examples are compiled and run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
