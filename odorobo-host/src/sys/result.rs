//! The result of a raw system call.

use std::io;

use libc::c_int;

/// Turns the -1 of a failed system call into its error.
pub(super) fn checked(result: c_int) -> io::Result<c_int> {
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
