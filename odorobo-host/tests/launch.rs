//! Launches within one process, with a shell in the place of the VMM.
//!
//! These tests have a program of their own because they start children. Until its `exec`, a child
//! has a copy of every descriptor, which would disturb the registry's tests of its locks.
#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

use std::ffi::OsString;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::Barrier;

use odorobo_host::env::Environment;
use odorobo_host::launch::{self, Extras, Launch, Request};
use odorobo_model::diagnostic::{Diagnostic, ErrorKind, Result};
use tempfile::TempDir;

struct Host {
    folder: TempDir,
    env: Environment,
}

impl Host {
    fn new() -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut env = Environment::read();
        env.state_dir = Some(folder.path().join("state"));
        env.runtime_dir = Some(folder.path().join("run"));
        env.agent_cids = None;
        fs::write(folder.path().join("kernel"), "kernel").unwrap();
        Self { folder, env }
    }

    fn prepare(&self, name: &str, fields: &str, warnings: &mut Vec<Diagnostic>) -> Result<Launch> {
        let path = self.folder.path().join(name);
        let machine = "compute: {vcpus: 1, memory_bytes: 1G}, boot: {kernel: kernel}";
        let desired = format!("metadata: {{name: {name}}}, {machine}, {fields}");
        fs::write(&path, format!("{{api_version: 1, desired: {{{desired}}}}}")).unwrap();
        let request = Request::parse(vec!["--odorobo-manifest".into(), path.into()], &self.env)?;
        launch::prepare(&request, false, &self.env, warnings)
    }
}

/// A program that prints what its descriptors lead to, and ignores its arguments.
fn descriptor_lister() -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", "ls -l /proc/$$/fd", "sh"])
        .stdout(Stdio::piped());
    command
}

#[test]
fn a_launchs_descriptors_go_to_its_own_child_alone() {
    const THREADS: usize = 8;
    let host = Host::new();
    let all_at_once = Barrier::new(THREADS);
    let launch_and_list = |number: usize| {
        let prepared = host.prepare(
            &format!("vm{number}"),
            "cloud_init: {}, vsock: {}",
            &mut Vec::new(),
        );
        // While any child starts, every launch is holding its descriptors.
        all_at_once.wait();
        let listed = prepared.as_ref().map(|launch| {
            launch
                .spawn(descriptor_lister(), &Extras::default())?
                .wait_with_output()
        });
        let bystander = descriptor_lister().output();
        all_at_once.wait();

        let own = String::from_utf8(listed.unwrap().unwrap().stdout).unwrap();
        let own_lease = format!("{}/lease", prepared.unwrap().record.id);
        assert!(own.contains(&own_lease), "{own}");
        for held in ["/lease", "odorobo-seed", "sockets.lock"] {
            assert_eq!(own.matches(held).count(), 1, "{own}");
        }
        let bystander = String::from_utf8(bystander.unwrap().stdout).unwrap();
        assert!(bystander.contains("pipe:"), "{bystander}");
        assert!(!bystander.contains("/lease"), "{bystander}");
    };
    std::thread::scope(|scope| {
        for number in 0..THREADS {
            scope.spawn(move || launch_and_list(number));
        }
    });
}

#[test]
fn an_undone_launch_leaves_no_entry_and_no_folder() {
    let host = Host::new();
    let mut warnings = Vec::new();
    let launch = host
        .prepare("vm", "cloud_init: {}, vsock: {}", &mut warnings)
        .unwrap();
    let folder = &launch.record.launched.folder;
    assert!(folder.seed_link().is_symlink());
    assert_eq!(launch.registry.ids().unwrap(), [launch.record.id]);

    launch.undo(&mut warnings);
    assert_eq!(warnings, []);
    assert!(!folder.path().exists());
    assert_eq!(launch.registry.ids().unwrap(), []);
}

#[test]
fn a_failure_has_a_kind_and_returns_the_warnings_before_it() {
    let host = Host::new();
    let doubtful = r##"cloud_init: {user_data: "#cloud-config\nnonsense: 1"}"##;
    let _running = host
        .prepare("vm", "cloud_init: {}", &mut Vec::new())
        .unwrap();

    let mut warnings = Vec::new();
    let error = host.prepare("vm", doubtful, &mut warnings).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].message.contains("no such top-level key"));

    let error = host
        .prepare("other", "storage: [{id: a, uri: gone}]", &mut warnings)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    let source = std::error::Error::source(&error).unwrap();
    let source: &std::io::Error = source.downcast_ref().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn our_own_flags_are_checked() {
    let env = Environment::read();
    for (flags, expected) in [
        (
            "--odorobo-incoming=2",
            "--odorobo-incoming takes a CID from 3 to 4294967294",
        ),
        ("--odorobo-manifest other.yaml", "one manifest is needed"),
        ("--odorobo-cid 3", "--odorobo-cid is not a flag"),
    ] {
        let words = format!("--odorobo-manifest vm.yaml {flags}");
        let arguments = words.split(' ').map(OsString::from).collect();
        let error = Request::parse(arguments, &env).unwrap_err();
        assert_eq!(error.cause(), expected);
        assert_eq!(error.kind(), ErrorKind::Usage);
    }
}
