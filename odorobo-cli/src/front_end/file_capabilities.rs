//! Gives up the capabilities that the front end's own file has granted to this process.
//!
//! The front end has the VMM's name, so it can receive a `setcap` that was meant for the VMM. Its
//! caller chooses the manifest, the state folders and the helper programs. With `CAP_NET_ADMIN` it
//! would therefore put a tap on any bridge for any user.

use std::path::Path;

use odorobo_model::diagnostic::{Context, Diagnostic, Result};
use rustix::process::{geteuid, getuid};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, capabilities, capabilities_secure_bits,
    capability_is_in_ambient_set, set_capabilities,
};

/// Drops the file's capabilities, and returns them. Each thread has its own, so this must run
/// before a second thread starts.
///
/// An `exec` grants capabilities in three ways: to root, from the caller's ambient set, and from
/// the file. The first two are the caller's own, and are kept.
pub fn drop_all() -> Result<CapabilitySet> {
    if has_roots_capabilities() {
        return Ok(CapabilitySet::empty());
    }
    let mut sets = capabilities(None).cannot("read this process's capabilities")?;
    let mut from_file = sets.permitted;
    for capability in sets.permitted {
        if capability_is_in_ambient_set(capability) == Ok(true) {
            from_file.remove(capability);
        }
    }
    if !from_file.is_empty() {
        sets.permitted.remove(from_file);
        sets.effective.remove(from_file);
        set_capabilities(None, sets).cannot("drop the capabilities of the front end's file")?;
    }
    Ok(from_file)
}

/// Whether the kernel has granted this process its capabilities because it runs as root.
fn has_roots_capabilities() -> bool {
    if !getuid().is_root() && !geteuid().is_root() {
        return false;
    }
    !capabilities_secure_bits().is_ok_and(|bits| bits.contains(CapabilitiesSecureBits::NO_ROOT))
}

/// Says that these capabilities were dropped, and how to give them to the VMM at `vmm`.
pub fn warning(dropped: CapabilitySet, vmm: &Path) -> Diagnostic {
    let names: Vec<String> = dropped
        .iter_names()
        .map(|(name, _)| format!("cap_{}", name.to_lowercase()))
        .collect();
    let names = names.join(",");
    let front_end = std::env::current_exe().unwrap_or_else(|_| "FRONT_END".into());
    let front_end = front_end.display();
    // `setcap` refuses a link.
    let vmm = vmm.canonicalize().unwrap_or_else(|_| vmm.to_owned());
    let vmm = vmm.display();
    Diagnostic::warning(format!(
        "{front_end} is only the front end, so it neither uses its file's {names} nor passes it on"
    ))
    .fix(format!(
        "as root, move it to the VMM: `setcap {names}+ep {vmm}`, and `setcap -r {front_end}`"
    ))
}
