//! The front end: what it passes through, which VMM it finds, and what it hands over.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{SealFlags, fcntl_get_seals, statfs};

use super::inspect::{has_extension, mode, seed_link};
use crate::rig::{Cmd, Host, Test, files_below, programs, readers};

pub fn tests() -> Vec<Test> {
    tests![[]
        without_our_flags_every_argument_passes_untouched,
        help_lists_our_flags_with_or_without_a_vmm,
        no_front_end_is_taken_for_the_vmm,
        the_vmm_gets_a_sealed_seed_in_our_own_process,
        a_descriptor_that_is_not_open_is_refused,
        a_payload_is_in_no_file_argument_or_output,
        plan_prints_what_a_start_runs_and_changes_nothing,
        a_second_seed_and_a_gzipped_kernel_are_refused,
        a_vmm_that_calls_the_hook_needs_no_front_end,
    ]
}

fn without_our_flags_every_argument_passes_untouched() {
    let host = Host::idle();
    host.script("vmm", r#"printf '[%s]' "$@"; exit 7"#);
    let front_end = host
        .front_end("--cmdline=--odorobo-manifest --odorobo")
        .env("ODOROBO_VMM", "bin/vmm");
    let output = front_end.arg("").arg(OsStr::from_bytes(b"a \xff")).exits(7);
    assert_eq!(
        output.stdout,
        b"[--cmdline=--odorobo-manifest][--odorobo][][a \xff]"
    );
    assert!(!host.path("state").exists());
    assert_has!(
        host.front_end("--odorobo-manifets vm.yaml").exits(2).stderr,
        "--odorobo-manifets is not a flag"
    );
}

fn help_lists_our_flags_with_or_without_a_vmm() {
    let host = Host::idle();
    assert_has!(
        host.front_end("--help").ok(),
        "A stand-in for",
        "--odorobo-manifest <FILE>",
        "--odorobo-incoming"
    );
    let without = host.front_end("--help").env("PATH", programs()).exits(0);
    assert_has!(
        without.text(),
        "--odorobo-manifest <FILE>",
        "Cloud Hypervisor is not installed",
        "ODOROBO_VMM"
    );
}

/// The front end has the same name as the VMM, and would loop if it ran a copy of itself.
fn no_front_end_is_taken_for_the_vmm() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    host.write("copy/.keep", "");
    Cmd::new("cp")
        .arg(programs().join("cloud-hypervisor"))
        .arg(host.path("copy"))
        .ok();
    let two_front_ends = format!("{}:{}", host.path("copy").display(), programs().display());
    assert_has!(
        host.front_end("--odorobo-manifest vm.yaml")
            .env("PATH", &two_front_ends)
            .fails(),
        "is not installed",
        "v53 or later"
    );
    assert!(!host.path("state").exists());
    assert_has!(
        host.front_end("--version")
            .env("PATH", format!("{two_front_ends}:bin"))
            .ok(),
        "stand-in"
    );
    assert_has!(
        host.front_end("--version")
            .env("ODOROBO_VMM", "copy/cloud-hypervisor")
            .fails(),
        "which is a front end"
    );
    host.script("wrapper", r#"exec cloud-hypervisor "$@""#);
    assert_has!(
        host.front_end("--version")
            .env("ODOROBO_VMM", "bin/wrapper")
            .fails(),
        "starts a front end again"
    );
}

/// The front end becomes the VMM, and leaves it the seed in memory, where nothing can change it.
fn the_vmm_gets_a_sealed_seed_in_our_own_process() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {user_data: '#!/a'}");
    let vmm = host.start("vm", "");
    let pid = vmm.0.id();

    // The link names a descriptor of the VMM's, so from here it is reached through the VMM's pid.
    let target = seed_link(&host, "vm").read_link().unwrap();
    let descriptor = target.strip_prefix("/proc/self/fd").unwrap();
    let seed = Path::new(&format!("/proc/{pid}/fd")).join(descriptor);
    assert_has!(seed.read_link().unwrap().display(), "/memfd:odorobo-seed");
    assert_eq!(readers::user_data(&seed), "#!/a");
    let seals = fcntl_get_seals(File::open(&seed).unwrap()).unwrap();
    for seal in [SealFlags::WRITE, SealFlags::SHRINK, SealFlags::GROW] {
        assert!(seals.contains(seal), "{seal:?} is not in {seals:?}");
    }

    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    assert_eq!(children, "");
}

fn a_descriptor_that_is_not_open_is_refused() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}");
    let start = "exec cloud-hypervisor --odorobo-manifest vm.yaml --event-monitor fd=3";
    let shell = |redirect| {
        host.command("sh -c")
            .arg(format!("{start} {redirect}"))
            .env("ODOROBO_VMM", "/bin/true")
    };
    assert_has!(
        shell("3>&-").fails(),
        "--event-monitor names descriptor 3, which is not open"
    );
    shell("3>events").ok();
}

/// Payloads may hold secrets. Each one here holds the word CANARY, which only the seed may contain.
fn a_payload_is_in_no_file_argument_or_output() {
    let mut host = Host::idle();
    // The runtime folder is put on a disk, where staged seeds must not go.
    let runtime = tempfile::tempdir_in("/var/tmp").unwrap();
    host.set_env("ODOROBO_RUNTIME_DIR", runtime.path());
    let payloads = "  user_data: \"#cloud-config\\npassword: CANARY1\\nCANARY: 1\"\n  vendor_data: '#!/CANARY'\n  \
                    meta_data: '{instance-id: a, b: CANARY}'\n  network_config: '{version: 2, renderer: CANARY}'";
    host.manifest("vm", &format!("cloud_init:\n{payloads}\nvsock: {{}}"));
    let vmm = host.start("vm", "");
    host.edit("vm.yaml", "CANARY1", "CANARY2");
    let commands = [
        ("plan vm.yaml", 0),
        ("plan --json vm.yaml", 0),
        ("check vm.yaml", 0),
        ("apply vm.yaml", 3),
        ("apply --json vm.yaml", 3),
        ("info --json vm", 0),
        ("list", 0),
        ("doctor vm", 1),
    ];
    for (command, code) in commands {
        let output = host.cli(command).exits(code);
        assert!(!output.stdout.is_empty(), "`{command}` printed nothing");
        assert_no_canary(command, output.text().as_bytes());
    }
    for name in ["cmdline", "environ"] {
        let path = format!("/proc/{}/{name}", vmm.0.id());
        assert_no_canary(&path, &fs::read(&path).unwrap());
    }

    let mut files = files_below(&host.path("state"));
    files.extend(files_below(runtime.path()));
    assert!(files.iter().any(|path| path.ends_with("record.json")));
    assert!(files.iter().any(|path| path.ends_with("cidata")));
    // On a machine whose /var/tmp is in memory, the staged images belong in the runtime folder.
    let is_in_memory = statfs(runtime.path()).unwrap().f_type == statfs("/dev/shm").unwrap().f_type;
    if is_in_memory {
        files.retain(|path| !has_extension(path, "img"));
    }
    for path in files {
        if path.symlink_metadata().unwrap().is_file() {
            let name = path.display().to_string();
            assert_eq!(mode(&path) & 0o077, 0, "{name} is open to other users");
            assert_no_canary(&name, &fs::read(&path).unwrap());
        }
    }

    let staged = seed_link(&host, "vm").read_link().unwrap();
    assert_has!(readers::user_data(&staged), "CANARY2");
    host.cli("stop --force vm").ok();
    assert!(!staged.parent().unwrap().exists());
    assert_eq!(mode(&host.path("state/registry")), 0o700);
}

#[track_caller]
fn assert_no_canary(place: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(!text.contains("CANARY"), "a payload is in {place}");
}

fn plan_prints_what_a_start_runs_and_changes_nothing() {
    let host = Host::idle();
    host.write("it's $(a) \"disk\"\n", vec![0; 4096]);
    host.manifest(
        "vm",
        "cloud_init: {}\nvsock: {}\nstorage: [{id: a, uri: \"it's $(a) \\\"disk\\\"\\n\"}]",
    );
    host.script("vmm", r#"printf '[%s]' "$@""#);
    let planned = host.cli("plan vm.yaml -- --watchdog").ok();
    assert!(!host.path("state").exists());
    assert!(files_below(host.runtime()).is_empty());
    let started = host
        .cli("run vm.yaml -- --watchdog")
        .env("ODOROBO_VMM", "bin/vmm")
        .ok();
    assert_has!(started, "[--watchdog]", "it's $(a)");
    // A shell that runs the printed command must pass the same arguments.
    let script = planned.replacen("cloud-hypervisor", "vmm", 1);
    assert_eq!(host.command("bash -c").arg(script).ok(), started);
}

fn a_second_seed_and_a_gzipped_kernel_are_refused() {
    let host = Host::idle();
    host.write("kernel.gz", b"\x1f\x8b\x08");
    host.manifest(
        "vm",
        "cloud_init: {}\nstorage: [{id: old, uri: old.iso}]\nboot: {kernel: kernel.gz, initramfs: none}",
    );
    host.command("genisoimage -quiet -V CIDATA -o old.iso tiny.elf")
        .ok();
    host.command("mkfs.vfat -n CIDATA -C old.fat 512").ok();
    assert_has!(
        host.register("vm").words("--disk path=old.fat").fails(),
        "desired.boot.kernel: the kernel",
        "is gzipped",
        "desired.boot.initramfs: cannot read",
        "old.iso is labelled cidata",
        "old.fat is labelled cidata"
    );
    assert!(!host.path("state").exists());
}

/// The example `host` calls the library as a patched VMM does, and prints the arguments that it
/// gets back.
fn a_vmm_that_calls_the_hook_needs_no_front_end() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {}\nvsock: {guest_cid: 42}");
    let example = |words| {
        host.command("env")
            .arg(programs().join("examples/host"))
            .words(words)
    };
    assert_has!(example("--help").ok(), "--odorobo-manifest");
    assert_eq!(example("--kernel k").ok(), "--kernel\nk\n");
    assert_has!(
        example("--odorobo-manifest vm.yaml").ok(),
        "cid=42,",
        "cidata holds a volume labelled cidata"
    );
    assert_eq!(host.observed("vm")["status"], "stopped");
    assert_has!(
        example("--odorobo-manifest none.yaml").fails(),
        "cannot read the manifest none.yaml"
    );
}
