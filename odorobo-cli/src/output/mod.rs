//! Everything that is written to standard output and standard error. Lines, tables and JSON have
//! their control characters escaped here.
#![expect(clippy::disallowed_methods, reason = "this is the module that prints")]

mod copy_bar;
mod pipes;
mod print;
mod progress;
mod raw_terminal;
mod relay;
mod screen;
mod table;
mod unrepeated;

pub use copy_bar::with_copy_bar;
pub use pipes::pipes;
pub use print::{
    bytes, bytes_unless_closed, diagnostics, exit_code, is_terminal, json, json_array, json_item,
    line, lines, lines_to_stderr, to_stderr, with_warnings,
};
pub use progress::with_progress;
pub use raw_terminal::RawTerminal;
pub use relay::relay;
pub use screen::{redraw, sleep_unless_closed, terminal_width};
pub use table::{cell, narrowed, table, table_lines};
pub use unrepeated::Unrepeated;
