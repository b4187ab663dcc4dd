//! Reports on all that no other module has handled: why it is dropped, or why it is a blocker.

mod keys;
mod other_lines;
mod tables;

pub use keys::report_keys;
pub use other_lines::report_other_lines;
