//! All that has an effect on this host: files, the registry, the VMM's API, resources and the
//! launch.
//!
//! This crate prints nothing, and reads the environment only in [`env`]. It is not a stable
//! interface; `odorobo-ext` is.
//!
//! Each module uses only the modules before it: [`sys`], [`files`], [`filesystem`], [`volume`],
//! [`vmm_lock`], [`deadline`], [`monitor_lock`], [`stream`], [`env`], [`seed_image`], [`firmware`],
//! [`registry`], [`logs`], [`file_cache`], [`manifest_file`], [`manifest_folder`], [`api`],
//! [`resources`], [`identity`], [`launch`], [`trial`], [`image`], [`snapshots`], [`removal`].
//!
//! [`env`]: mod@env

pub mod api;
pub mod deadline;
pub mod env;
pub mod file_cache;
pub mod files;
pub mod filesystem;
pub mod firmware;
pub mod identity;
pub mod image;
pub mod launch;
pub mod logs;
pub mod manifest_file;
pub mod manifest_folder;
pub mod monitor_lock;
pub mod registry;
pub mod removal;
pub mod resources;
pub mod seed_image;
pub mod snapshots;
pub mod stream;
pub mod sys;
pub mod trial;
pub mod vmm_lock;
pub mod volume;
