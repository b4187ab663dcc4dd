//! Reaching a guest over vsock. A guest is not trusted, so every reply is bounded in size and time.

pub mod agent;
pub mod cloud_init;
mod excerpt;
pub mod vsock;
