//! Reports on every key and line that no other module has handled, and says why each is dropped or
//! is a blocker.

mod keys;
mod other_lines;
mod tables;

pub use keys::report_keys;
pub use other_lines::report_other_lines;
