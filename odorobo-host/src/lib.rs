//! All that has an effect on this host: files, the registry, the VMM's API, resources and the launch.

pub mod api;
pub mod env;
pub mod files;
pub mod firmware;
pub mod launch;
pub mod manifest_file;
pub mod registry;
pub mod report;
pub mod resources;
pub mod seed_image;
pub mod stream;
pub mod sys;
