//! What a VM is meant to be: its manifest, its seed, its configuration, and the plan to start it.
//!
//! This crate is pure. It opens no file, reads no environment variable and prints nothing, and
//! its types are `Send + Sync`. It is not a stable interface; `odorobo-ext` is.
//!
//! Each module uses only the modules before it: [`text`], [`diagnostic`], [`values`], [`yaml`],
//! [`manifest`], [`seed`], [`lint`], [`spec`], [`config`], [`plan`].
#![forbid(unsafe_code)]

pub mod config;
pub mod diagnostic;
pub mod lint;
pub mod manifest;
pub mod plan;
pub mod seed;
pub mod spec;
#[cfg(test)]
mod testing;
pub mod text;
pub mod values;
pub mod yaml;
