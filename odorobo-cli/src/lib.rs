//! The library under `ch-odorobo` and the `cloud-hypervisor` front end. It is not a stable
//! interface.
//!
//! `ops` has what each command does, and returns values. `commands` has only arguments and
//! printing. The environment is read once, by the two functions that this crate exports.
//!
//! Each module uses only the modules before it: `vmm_program`, `plain_text`, `wakeups`, `serial`,
//! `monitor`, `guest`, `machine`, `ops`, `output`, `commands`, `front_end`.
#![forbid(unsafe_code)]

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
