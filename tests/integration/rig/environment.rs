//! Where the tests run, and where they find the programs and files that they use.

use std::env::consts::ARCH;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The programs under test.
pub const PROGRAM_NAMES: [&str; 2] = ["cloud-hypervisor", "ch-odorobo"];

/// The programs of the stock VMM.
pub const VMM_PROGRAM_NAMES: [&str; 2] = ["cloud-hypervisor", "ch-remote"];

/// The variable that is set within an outer guest. See the module `outer`.
pub const IN_OUTER_GUEST: &str = "ODOROBO_TEST_INSIDE";

const PACKAGED_FIRMWARE: &str = "/usr/share/cloudhv-efi-x86-64/CLOUDHV.fd";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixtures() -> PathBuf {
    repository().join("tests/integration/fixtures")
}

/// The folder with public Proxmox configs, and with the seeds that Proxmox's generator makes of
/// them.
pub fn samples() -> PathBuf {
    shared_folder("ODOROBO_TEST_SAMPLES", "proxmox")
}

/// The folder with payloads whose verdicts are known.
pub fn cases() -> PathBuf {
    shared_folder("ODOROBO_TEST_CASES", "cases")
}

/// A folder of test inputs that are kept outside the repository. The environment variable
/// `variable` overrides where it is looked for.
fn shared_folder(variable: &str, name: &str) -> PathBuf {
    match var_os(variable) {
        Some(folder) => folder.into(),
        None => repository().join("../shared").join(name),
    }
}

/// The folder with the programs under test.
pub fn programs() -> PathBuf {
    match var_os("ODOROBO_TEST_PROGRAMS") {
        Some(folder) => folder.into(),
        None => Path::new(env!("CARGO_BIN_EXE_ch-odorobo")).with_file_name(""),
    }
}

/// The folder where guests and tools are kept from one run to the next.
pub fn cache() -> PathBuf {
    if let Some(folder) = var_os("ODOROBO_TEST_CACHE") {
        return folder.into();
    }
    if let Some(folder) = var_os("XDG_CACHE_HOME") {
        return Path::new(&folder).join("odorobo-ext");
    }
    let home = var_os("HOME").expect("HOME is not set");
    Path::new(&home).join(".cache/odorobo-ext")
}

/// The folder with the stock VMM's programs for this architecture.
pub fn installed_vmm() -> Option<PathBuf> {
    if let Some(folder) = var_os(format!("ODOROBO_TEST_VMM_{}", ARCH.to_uppercase())) {
        return Some(folder.into());
    }
    if is_emulated() {
        // The programs on PATH are for the machine's own architecture.
        return None;
    }
    std::env::split_paths(&var_os("PATH")?).find(|folder| {
        VMM_PROGRAM_NAMES
            .iter()
            .all(|name| folder.join(name).is_file())
    })
}

pub fn installed_firmware() -> Option<PathBuf> {
    if let Some(path) = var_os("ODOROBO_TEST_FIRMWARE") {
        return Some(path.into());
    }
    if Path::new(PACKAGED_FIRMWARE).exists() {
        return Some(PACKAGED_FIRMWARE.into());
    }
    None
}

/// Whether the installed VMM carries our patch, and so needs no front end.
pub fn is_vmm_patched() -> bool {
    var_os("ODOROBO_TEST_PATCHED").is_some()
}

/// Whether tests are to rewrite their recorded output, instead of comparing with it.
pub fn is_recording() -> bool {
    var_os("ODOROBO_TEST_RECORD").is_some_and(|value| value == "1")
}

pub fn is_in_outer_guest() -> bool {
    var_os(IN_OUTER_GUEST).is_some()
}

/// Whether this program runs under qemu-user.
pub fn is_emulated() -> bool {
    // qemu-user fakes the `uname` system call, but the `uname` program runs outside it.
    static MACHINE: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new("uname").arg("-m").output().unwrap();
        assert!(output.status.success(), "uname failed");
        String::from_utf8(output.stdout).unwrap()
    });
    MACHINE.trim() != ARCH
}
