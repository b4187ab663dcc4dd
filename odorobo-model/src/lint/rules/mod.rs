//! The faults in one value of a cloud-config that no type shows. The tables name these rules.

pub mod accounts;
pub mod commands;
pub mod files;
pub mod forms;
pub mod passwords;
pub mod ssh_keys;
