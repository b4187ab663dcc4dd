//! The library under `ch-odorobo` and the `cloud-hypervisor` front end.

pub mod commands;
mod deliver;
mod guest;
pub mod hand_over;
mod output;
mod vmm;
