//! What has happened in a run of a VM: its events, what its VMM has said, and why it ended.

mod event;
mod exit;
mod vmm_line;

pub use event::{Event, Step, Trouble};
pub use exit::{Evidence, Exit, LOST_LINES, ProcessEnd};
pub use jiff::Timestamp;
pub use vmm_line::{Level, VmmLine};
