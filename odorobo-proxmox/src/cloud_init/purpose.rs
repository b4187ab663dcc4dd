//! The two purposes for which user-data and network data are generated.

/// What generated text is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The text is hashed to get the instance-id, so it must match Proxmox's byte for byte. Proxmox
    /// pastes values in without escaping them.
    Hash,
    /// The text goes into the manifest, so its values are quoted and the password is left out.
    Manifest,
}
