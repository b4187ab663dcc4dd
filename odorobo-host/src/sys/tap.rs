//! The requests that make a tap.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::result::checked;

/// Makes a new tap, which lasts until the returned file is closed. Fails if the name is taken.
pub(crate) fn create_tap(name: &str) -> io::Result<File> {
    let tun = File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")?;
    // `struct ifreq` is a name of 16 bytes with its NUL, then a union of 24 that starts with the
    // flags.
    let mut request = [0u8; 40];
    for (slot, byte) in request[..15].iter_mut().zip(name.bytes()) {
        *slot = byte;
    }
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR | libc::IFF_TUN_EXCL;
    let flags = u16::try_from(flags).map_err(io::Error::other)?;
    request[16..18].copy_from_slice(&flags.to_ne_bytes());
    // SAFETY: TUNSETIFF copies one `ifreq` in and out, and `request` is that large.
    checked(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) })?;
    Ok(tun)
}

/// Lets a tap outlive its file, and lets this user open it.
pub(crate) fn persist_tap(tap: &File) -> io::Result<()> {
    let owner = libc::c_ulong::from(rustix::process::geteuid().as_raw());
    for (request, value) in [(libc::TUNSETOWNER, owner), (libc::TUNSETPERSIST, 1)] {
        // SAFETY: both requests take their argument by value.
        checked(unsafe { libc::ioctl(tap.as_raw_fd(), request, value) })?;
    }
    Ok(())
}
