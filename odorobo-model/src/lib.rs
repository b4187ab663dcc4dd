//! What a VM is meant to be: its manifest, its seed, its configuration, and the plan to start it.
//!
//! This crate is pure. It opens no file, reads no environment variable and prints nothing, and
//! its types are `Send + Sync`. It is not a stable interface; `odorobo-ext` is.
//!
//! Each module uses only the modules before it: [`text`], [`diagnostic`], [`values`], [`release`],
//! [`yaml`], [`manifest`], [`seed`], [`lint`], [`config`], [`spec`], [`plan`], [`clashes`],
//! [`diff`], [`trial`], [`history`], [`migration`].
#![forbid(unsafe_code)]

pub mod clashes;
pub mod config;
pub mod diagnostic;
pub mod diff;
pub mod history;
pub mod lint;
pub mod manifest;
pub mod migration;
pub mod plan;
pub mod release;
pub mod seed;
pub mod spec;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod testing_host;
pub mod text;
pub mod trial;
pub mod values;
pub mod yaml;

#[cfg(test)]
mod tests {
    /// This is checked when it compiles. Each of these types holds many of the others.
    #[test]
    fn the_model_can_be_shared_between_threads() {
        fn is_send_and_sync<T: Send + Sync>() {}
        is_send_and_sync::<crate::diagnostic::Error>();
        is_send_and_sync::<crate::spec::Spec>();
        is_send_and_sync::<crate::config::VmInfo>();
        is_send_and_sync::<crate::plan::HostFacts>();
        is_send_and_sync::<crate::plan::Plan>();
        is_send_and_sync::<crate::diff::Change>();
    }
}
