//! The only module with `unsafe`: system calls that rustix does not wrap, and the front end's ELF
//! note.
#![allow(unsafe_code)]

mod companion;
mod descriptors;
mod locks;
mod note;
mod programs;
mod result;
mod sockets;
mod tap;

pub use companion::{Companion, Kinship};
pub use descriptors::{continue_on_hangup, copy_inherited};
pub(crate) use descriptors::{is_open, signal_on_hangup, socket_path};
pub(crate) use locks::{
    OfdLock, ProcessLock, is_byte_locked, is_locked, is_write_locked, try_lock,
};
pub use note::{FRONT_END_NOTE, Note};
pub use programs::{as_orphan, ending_with_this_thread, in_new_session, inheriting};
pub(crate) use programs::{
    in_child_process, only_while_alive, pass_on, with_file_size_limit, without_callers_descriptors,
};
pub use sockets::has_unread_output;
pub(crate) use tap::{create_tap, persist_tap};

/// Puts [`FRONT_END_NOTE`] in the program that calls this.
#[macro_export]
macro_rules! mark_as_front_end {
    () => {
        // SAFETY: a note section is plain data that nothing runs, and `Note` is well formed.
        #[unsafe(link_section = ".note.odorobo")]
        #[used]
        static FRONT_END_NOTE: $crate::sys::Note = $crate::sys::FRONT_END_NOTE;
    };
}
