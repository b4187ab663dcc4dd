//! The edits that a VM has yet to take, each with its class and in words. `apply` acts on them, and
//! `list` and `info` show them.

mod compare;
mod current;
mod edit;
mod pending;
mod words;

pub use compare::{Classed, classed_changes, keys_while_stopped};
pub use current::CurrentManifest;
pub use edit::{Edit, State};
pub use pending::{Pending, pending_while_stopped};
pub use words::{KEYS, describe, describe_field, edit_of_field, fields_in_force_at_once};
