//! The library under `ch-odorobo` and the `cloud-hypervisor` front end. It is not a stable
//! interface.
//!
//! `ops` has what each command does, and returns values. `commands` has only arguments and
//! printing. The environment is read once, by the function that each program calls.
//!
//! Each module uses only the modules before it: `vmm_program`, `plain_text`, `wakeups`, `serial`,
//! `monitor`, `guest`, `machine`, `ops`, `output`, `commands`, `front_end`.
#![forbid(unsafe_code)]
// Beside the two programs' functions, this crate exports only the parsers that `fuzz/` calls.
#![allow(missing_docs)]

mod commands;
mod front_end;
mod guest;
mod machine;
mod monitor;
mod ops;
mod output;
mod plain_text;
mod serial;
mod vmm_program;
mod wakeups;

pub use commands::main as ch_odorobo;
pub use front_end::main as front_end;

#[doc(hidden)]
pub use {
    guest::cloud_init::CloudInitStatus,
    guest::host_keys::HostKeys,
    guest::interfaces::Interface,
    guest::protocol::Connection,
    ops::migrate::{Frame, Order, Reply, read_frames},
    plain_text::PlainText,
};
