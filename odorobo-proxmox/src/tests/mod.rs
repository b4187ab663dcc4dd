//! Translates whole configs, and reads the results back with the manifest's own reader.

mod blockers;
mod cloud_init;
mod devices;
mod fixture;
mod machine;
