//! SSH to a guest over vsock: for our own `ssh`, and for other programs that run OpenSSH.

pub mod hosts;
pub mod inventory;
mod known_hosts;
pub mod login;
mod options;
pub mod proxy;
