//! Rules that find faults in a value which has the right type. The tables in `modules` name them.
//! Each returns the fault that it has found, or `None`.

pub mod accounts;
pub mod commands;
pub mod files;
pub mod forms;
pub mod passwords;
pub mod ssh_keys;
