//! Reaching a guest over vsock. A guest is not trusted, so every reply is bounded in size and time.

pub mod agent;
pub mod authorized_keys;
pub mod client;
pub mod cloud_init;
pub mod excerpt;
pub mod freeze;
pub mod host_keys;
pub mod hotplug;
pub mod interfaces;
pub mod program;
pub mod protocol;
pub mod sshd;
pub mod streamed;
pub mod vsock;
