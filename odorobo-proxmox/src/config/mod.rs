//! The grammar of a guest's config: the file with its sections, and the values in it.
//!
//! Any line may hold a password, so no message from this module quotes a line or a value.

mod file;
mod properties;
mod values;

pub use file::{BadLine, Config, Section, Setting};
pub use properties::Properties;
pub use values::{is_name, key_index, parse_boolean, parse_integer, split_list, unquote};
