//! Talks to a guest over vsock. A guest is not trusted, so every reply is limited in size and time.
//!
//! There are two agents: qemu-guest-agent, and the responder, which is the program that
//! `vsock.agent.builtin` puts in the seed. The manual calls the responder the builtin agent.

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
