//! Uses the library as another program would, with a shell in the place of the VMM.
//!
//! `tests/integration/cli/library.rs` has the tests that need a VMM or its stand-in.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use odorobo_ext::{
    Creation, Diagnostic, Error, ErrorKind, Host, Inputs, Launch, Manifest, Severity,
};
use serde_json::Value;
use tempfile::TempDir;

const SECRET: &str = "#cloud-config\nhostname: hush-hush\n";

struct TestHost {
    folder: TempDir,
    host: Host,
}

impl TestHost {
    fn new() -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let host = Host::new(folder.path().join("state"), folder.path().join("run")).unwrap();
        fs::write(folder.path().join("kernel"), "kernel").unwrap();
        Self { folder, host }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Checks a manifest whose `desired` has these lines, from line 5 on.
    fn check(&self, name: &str, lines: &str, inputs: Inputs) -> Result<Manifest, Error> {
        let mut text = format!(
            "api_version: 1\ndesired:\n  metadata: {{name: {name}}}\n  \
             compute: {{vcpus: 1, memory_bytes: 1GiB}}\n"
        );
        for line in lines.lines() {
            text.push_str(&format!("  {line}\n"));
        }
        if !lines.contains("boot:") {
            text.push_str("  boot: {kernel: kernel}\n");
        }
        self.host
            .check(text.as_bytes(), &inputs.folder(self.path("")))
    }

    fn manifest(&self, name: &str, lines: &str) -> Manifest {
        self.check(name, lines, Inputs::new()).unwrap()
    }

    fn record(&self, manifest: &Manifest) -> Option<String> {
        let path = format!("state/registry/vms/{}/record.json", manifest.id());
        fs::read_to_string(self.path(&path)).ok()
    }
}

/// A program that ignores its arguments, and runs until its standard input is closed.
fn idle_vmm() -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", "read line", "sh"])
        .stdin(Stdio::piped());
    command
}

fn spawn(launch: &Launch) -> Child {
    launch.command(idle_vmm()).unwrap().spawn().unwrap()
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    let mut windows = bytes.windows(text.len());
    windows.any(|window| window == text.as_bytes())
}

/// This is checked when it is compiled. `public-api.txt` cannot show these traits.
#[test]
fn the_types_keep_the_traits_that_the_compiler_derives() {
    fn assert_shareable<T: Send + Sync + Unpin + 'static>() {}
    fn assert_unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}

    assert_shareable::<(Host, Inputs, Manifest, Launch, Creation)>();
    assert_shareable::<(Error, ErrorKind, Diagnostic, Severity)>();
    assert_unwind_safe::<Error>();
}

#[test]
fn checking_and_converting_touch_nothing() {
    let test = TestHost::new();
    let lines = "storage: [{id: root, uri: absent.img}]\ncloud_init: {}\nvsock: {guest_cid: 77}";
    let manifest = test.manifest("web01", lines);
    assert_eq!(manifest.name(), "web01");
    assert_eq!(manifest.id(), "6RFCTENTS86DGCMMJNWVY5W28C");

    let config = json(&manifest.vm_config().unwrap());
    assert_eq!(config["memory"]["size"], 1 << 30);
    assert_eq!(config["vsock"]["cid"], 77);
    assert_eq!(
        config["disks"][0]["path"],
        test.path("absent.img").to_str().unwrap()
    );
    let seed = manifest.seed_image().unwrap().unwrap();
    assert!(contains(&seed, "local-hostname"));
    assert_eq!(test.manifest("bare", "").seed_image().unwrap(), None);
    assert!(!test.path("state").exists() && !test.path("run").exists());
}

#[test]
fn an_error_has_a_kind_and_the_place_of_each_fault() {
    let test = TestHost::new();
    let inputs = Inputs::new().name("web01.yaml");
    let error = test.check("a", "vsok: {}\nstate: up", inputs).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    let [first, second] = error.diagnostics().try_into().unwrap();
    assert_eq!(first.severity(), Severity::Error);
    assert_eq!(first.file(), Some("web01.yaml"));
    assert_eq!(first.position(), Some((5, 3)));
    assert_eq!(first.field(), Some("desired.vsok"));
    assert_eq!(first.message(), "unknown field");
    assert!(first.fix().unwrap().contains("vsock"));
    assert_eq!(second.field(), Some("desired.state"));
    assert_eq!(error.to_string(), format!("{first}\n{second}"));

    let manifest = test.manifest("a", "storage: [{id: a, uri: gone}]");
    let error = manifest.prepare(Creation::Api).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    let source = std::error::Error::source(&error).unwrap();
    let source: &std::io::Error = source.downcast_ref().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotFound);

    let too_large = vec![b' '; (40 << 20) + 1];
    let error = test.host.check(&too_large, &Inputs::new()).unwrap_err();
    assert!(error.to_string().contains("limit of 40 MiB"), "{error}");
}

#[test]
fn a_newer_registry_is_refused() {
    let test = TestHost::new();
    fs::create_dir_all(test.path("state/registry")).unwrap();
    std::os::unix::fs::symlink("2", test.path("state/registry/format")).unwrap();
    let error = Host::new(test.path("state"), test.path("run")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Stored);
}

#[test]
fn a_supplied_payload_reaches_the_seed_and_nothing_else() {
    let test = TestHost::new();
    fs::write(
        test.path("secret"),
        "#cloud-config\nhostname: from-the-file\n",
    )
    .unwrap();
    for source in ["{credential: secret}", "{file: secret}", "{file: ./secret}"] {
        let inputs = Inputs::new().payload("secret", SECRET);
        let lines = format!("cloud_init: {{user_data: {source}}}");
        let manifest = test.check("a", &lines, inputs.clone()).unwrap();
        assert_eq!(manifest.warnings(), []);
        let seed = manifest.seed_image().unwrap().unwrap();
        assert!(contains(&seed, "hush-hush"), "{source}");

        let launch = manifest.prepare(Creation::Api).unwrap();
        let record = test.record(&manifest).unwrap();
        let shown = format!("{inputs:?} {manifest:?} {launch:?} {record}");
        assert!(!shown.contains("hush"), "{shown}");
    }
}

#[test]
fn a_payload_that_is_missing_wrong_or_unused_is_reported() {
    let test = TestHost::new();
    // A file of the credential's name is not taken in its place.
    fs::write(test.path("secret"), SECRET).unwrap();
    let lines = "cloud_init: {user_data: {credential: secret}}";
    let error = test.check("a", lines, Inputs::new()).unwrap_err();
    let [fault] = error.diagnostics().try_into().unwrap();
    assert_eq!(fault.field(), Some("desired.cloud_init.user_data"));
    assert!(fault.fix().unwrap().contains("Inputs::payload"));

    let inputs = Inputs::new().payload("secret", "#cloud-config\na: 1\nb: [\n");
    let error = test.check("a", lines, inputs).unwrap_err();
    assert!(error.to_string().starts_with("error: secret:"), "{error}");

    let inputs = Inputs::new().payload("user_data", SECRET);
    let manifest = test.check("a", "cloud_init: {}", inputs).unwrap();
    assert_eq!(
        manifest.warnings()[0].message(),
        "the payload user_data is not used"
    );

    let lines = "cloud_init: {user_data: {file: /dev/stdin}}";
    let error = test.check("a", lines, Inputs::new()).unwrap_err();
    assert!(error.to_string().contains("not a regular file"), "{error}");
}

#[test]
fn a_volume_becomes_the_disk_at_its_supplied_path() {
    let test = TestHost::new();
    let lines =
        "storage: [{id: a, uri: a.img}, {id: b, volume_id: V1, uri: null, read_only: true}]";
    let inputs = Inputs::new().volume("V1", "/dev/pool/100%, x");
    let manifest = test.check("a", lines, inputs).unwrap();
    let disk = &json(&manifest.vm_config().unwrap())["disks"][1];
    assert_eq!(disk["path"], "/dev/pool/100%, x");
    assert_eq!(disk["readonly"], true);

    for (disk, expected) in [
        (
            "volume_id: V2",
            "no path has been supplied for the volume V2",
        ),
        (
            "volume_id: V1",
            "relative cannot be the path of the volume V1",
        ),
        ("volume_id: V1, uri: a.img", "cannot stand beside `uri`"),
        ("volume_id: V1, size: 1GiB", "cannot stand beside `size`"),
        ("volume_id: [V1]", "is not text"),
    ] {
        let lines = format!("storage: [{{id: a, {disk}}}]");
        let inputs = Inputs::new().volume("V1", "relative");
        let error = test.check("a", &lines, inputs).unwrap_err();
        let [fault] = error.diagnostics().try_into().unwrap();
        assert_eq!(fault.message(), expected);
        assert_eq!(fault.field(), Some("desired.storage[0].volume_id"));
    }
}

#[test]
fn a_volume_that_is_absent_or_unused_is_reported() {
    let test = TestHost::new();
    let inputs = Inputs::new()
        .volume("V1", "/dev/absent")
        .volume("V2", "/dev/spare");
    let manifest = test
        .check("a", "storage: [{id: a, volume_id: V1}]", inputs)
        .unwrap();
    let [warning] = manifest.warnings() else {
        panic!("{:?}", manifest.warnings());
    };
    assert_eq!(warning.message(), "the volume V2 is not used");

    let error = manifest.prepare(Creation::Api).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    let [fault] = error.diagnostics().try_into().unwrap();
    assert_eq!(fault.field(), Some("desired.storage[0]"));
    assert!(fault.fix().unwrap().contains("map the volume"), "{fault}");
}

#[test]
fn the_vm_is_described_in_the_arguments_or_in_json_and_never_half() {
    let test = TestHost::new();
    let has_kernel_argument = |launch: &Launch| {
        let command = launch.command(idle_vmm()).unwrap();
        command.get_args().any(|word| word == "--kernel")
    };
    let manifest = test.manifest("a", "vsock: {}");
    let launch = manifest.prepare(Creation::Arguments).unwrap();
    assert!(has_kernel_argument(&launch));
    assert_eq!(launch.vm_config(), None);
    drop(launch);

    let launch = manifest.prepare(Creation::Api).unwrap();
    assert!(!has_kernel_argument(&launch));
    let config = json(&launch.vm_config().unwrap());
    assert_eq!(config, json(&manifest.vm_config().unwrap()));
    assert_eq!(config["vsock"]["cid"], launch.cid().unwrap());
    assert_eq!(
        config["vsock"]["socket"],
        launch.vsock_socket().unwrap().to_str().unwrap()
    );

    let unbooted = test.manifest("b", "boot: {kernel: kernel, start: false}");
    assert!(manifest.boots() && !unbooted.boots());
    let error = unbooted.prepare(Creation::Arguments).unwrap_err();
    assert!(error.to_string().contains("Creation::Api"), "{error}");

    let inputs = Inputs::new().flags(["--cpus", "nonsense=1"]);
    let manifest = test.check("c", "", inputs).unwrap();
    for error in [
        manifest.vm_config().unwrap_err(),
        manifest.prepare(Creation::Api).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(
            error.to_string().contains("cannot hold --cpus nonsense"),
            "{error}"
        );
    }
}

#[test]
fn our_own_flags_work_as_on_a_command_line() {
    let test = TestHost::new();
    let with_flags =
        |words: &str| test.check("a", "vsock: {}", Inputs::new().flags(words.split(' ')));
    let manifest = with_flags("--odorobo-incoming=9").unwrap();
    let launch = manifest.prepare(Creation::Api).unwrap();
    assert_eq!(launch.cid(), Some(9));
    assert_eq!(launch.vm_config(), None);

    for (words, expected) in [
        ("--odorobo-incoming=2", "takes a CID from 3 to 4294967294"),
        ("--odorobo-manifest other.yaml", "names a second manifest"),
        ("--odorobo-cid 3", "--odorobo-cid is not a flag"),
    ] {
        let error = with_flags(words).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_dropped_launch_is_undone_and_its_command_no_longer_starts() {
    let test = TestHost::new();
    let manifest = test.manifest("a", "cloud_init: {}\nvsock: {guest_cid: 5}");
    let rival = test.manifest("b", "vsock: {guest_cid: 5}");
    let launch = manifest.prepare(Creation::Api).unwrap();
    let runtime_folder = launch.api_socket().unwrap().with_file_name("");
    assert!(runtime_folder.join("cidata").is_symlink());
    for other in [&manifest, &rival] {
        let error = other.prepare(Creation::Api).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
    }

    let mut command = launch.command(idle_vmm()).unwrap();
    drop(launch);
    assert_eq!(test.record(&manifest), None);
    assert!(!runtime_folder.exists());

    // The rival's descriptors may now have the numbers that the command remembers.
    let _rival = rival.prepare(Creation::Api).unwrap();
    let error = command.spawn().unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::ECANCELED));
}

#[test]
fn a_failed_restart_brings_the_earlier_record_back() {
    let test = TestHost::new();
    let manifest = test.manifest("a", "vsock: {guest_cid: 5}");
    manifest.prepare(Creation::Api).unwrap().keep();
    let record = test.record(&manifest);

    let edited = test.manifest("a", "vsock: {guest_cid: 6}");
    let launch = edited.prepare(Creation::Api).unwrap();
    assert_ne!(test.record(&manifest), record);
    spawn(&launch).wait().unwrap();
    drop(launch);
    assert_eq!(test.record(&manifest), record);
}

#[test]
fn a_vm_counts_as_running_while_its_vmm_lives_whether_kept_or_dropped() {
    let test = TestHost::new();
    for let_go in [Launch::keep as fn(Launch), drop] {
        let manifest = test.manifest("a", "vsock: {}");
        let launch = manifest.prepare(Creation::Api).unwrap();
        let cid = launch.cid();
        // A command that the caller still has must not hold the lease.
        let mut command = launch.command(idle_vmm()).unwrap();
        let mut vmm = command.spawn().unwrap();
        let_go(launch);

        let error = manifest.prepare(Creation::Api).unwrap_err();
        assert!(error.to_string().contains("is already running"), "{error}");
        assert_eq!(
            test.host.remove(manifest.id()).unwrap_err().kind(),
            ErrorKind::Conflict
        );

        vmm.wait().unwrap();
        assert_eq!(manifest.prepare(Creation::Api).unwrap().cid(), cid);
        test.host.remove(manifest.id()).unwrap();
        assert_eq!(test.record(&manifest), None);
        assert_eq!(
            test.host.remove(manifest.id()).unwrap_err().kind(),
            ErrorKind::NotFound
        );
    }
}

#[test]
fn another_threads_child_does_not_keep_a_stopped_vm_from_starting() {
    let test = TestHost::new();
    let start_often = |name: &str| {
        let manifest = test.manifest(name, "cloud_init: {}\nvsock: {}");
        for _ in 0..25 {
            let launch = manifest.prepare(Creation::Api).unwrap();
            spawn(&launch).wait().unwrap();
            launch.keep();
        }
        test.host.remove(manifest.id()).unwrap();
        assert_eq!(test.record(&manifest), None);
    };
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            scope.spawn(|| start_often(name));
        }
    });
}
