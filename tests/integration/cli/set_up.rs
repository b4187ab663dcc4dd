//! Hosts, manifests and files that tests of several subjects start from.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::rig::{Cmd, Host, fixtures};

/// The `ip` command for `enter_network` that makes the bridge `br0`.
pub const ONE_BRIDGE: &str = "link add name br0 up type bridge";

/// The line of a manifest for one disk, `overlay`, on the image that [`write_base`] writes.
pub const OVERLAY: &str = "storage: [{id: a, uri: overlay, base: base}]";

/// A VM id for the manifests that state one.
pub const ID: &str = "01J00000000000000000000005";

/// A host whose stand-in acts as this release of the VMM, and boots nothing.
pub fn host_with_release(release: u32) -> Host {
    let mut host = Host::idle();
    host.set_env("ODOROBO_STAND_IN_RELEASE", release.to_string());
    host
}

/// A host whose stand-in acts as if its guest ignored the power button and all hotplug requests.
pub fn host_with_deaf_guests() -> Host {
    let mut host = Host::idle();
    host.set_env("ODOROBO_STAND_IN", "deaf");
    host
}

/// Copies the contents of a folder of `fixtures/` into the host's folder. Links stay links.
pub fn copy_fixture(host: &Host, name: &str) {
    Cmd::new("cp")
        .arg("-dR")
        .arg(fixtures().join(name).join("."))
        .arg(host.work())
        .ok();
}

/// Puts a script on PATH that stands in for passt. It reports that it is ready by writing the file
/// that its last argument names, and then waits for its input to end.
pub fn install_mock_passt(host: &Host) {
    let script = r#"for last; do :; done; echo 1 >"$last"; read -r _"#;
    host.script("passt", script);
}

/// Adds an `id` to a manifest that has none.
#[track_caller]
pub fn add_id(host: &Host, file: &str, id: &str) {
    host.edit(file, "desired:", &format!("id: {id}\ndesired:"));
}

/// Writes `NAME.yaml` as `Host::manifest` does, with the id [`ID`].
pub fn manifest_with_id(host: &Host, name: &str, lines: &str) {
    host.manifest(name, lines);
    add_id(host, &format!("{name}.yaml"), ID);
}

/// Writes the raw image `base`, of 4 MiB.
pub fn write_base(host: &Host) {
    host.write("base", "base".repeat(1 << 20));
}

/// Changes some bytes of a file in place, so that it keeps its inode.
pub fn overwrite(host: &Host, name: &str, offset: u64, bytes: &[u8]) {
    let file = File::options().write(true).open(host.path(name)).unwrap();
    file.write_all_at(bytes, offset).unwrap();
}

/// Makes an SSH key with no passphrase in `file`, and returns the line of its public half.
pub fn new_ssh_key(host: &Host, file: &str, comment: &str) -> String {
    let no_passphrase = "";
    host.command(&format!(
        "ssh-keygen -q -t ed25519 -C {comment} -f {file} -N"
    ))
    .arg(no_passphrase)
    .ok();
    host.read(&format!("{file}.pub")).trim_end().to_owned()
}

/// The text as Windows saves it in UTF-16: little-endian, with a byte order mark.
pub fn in_utf16(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
