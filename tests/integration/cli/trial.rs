//! `try`, with a VMM that boots nothing and a mock in the place of the guest's agent.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::inspect::{listed_vms, mode, state_contents};
use super::mock;
use crate::rig::{Host, Process, Test, eventually, files_below, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![
        []
        the_exit_code_is_cloud_inits_verdict_or_else_the_commands,
        a_signal_leaves_nothing,
        what_a_kill_leaves_goes_with_the_next_try,
        a_guest_that_never_answers_leaves_nothing,
        a_vmm_that_ends_is_quoted_before_its_log_goes,
        a_disk_that_is_being_written_is_refused,
        a_kept_copy_shares_nothing_with_the_real_vm,
        a_seed_that_would_start_no_agent_is_refused,
    ]
}

const REAL_VM: &str = "\
cloud_init: {user_data: '#!/a'}
vsock: {}
storage: [{id: root, uri: root.qcow2, base: base.img}]";

/// A script that runs the VMM beside it, with `aside.sock` for `vsock.sock` in its arguments. A
/// mock can then listen on `vsock.sock` before `try` has connected to anything else there.
const MOVE_VSOCK_ASIDE: &str =
    r#"exec bash -c 'exec "$0" "${@/vsock.sock/aside.sock}"' "${0%/*}/cloud-hypervisor" "$@""#;

const STATUS_PID: u32 = 1;
const COMMAND_PID: u32 = 2;

/// A host with `vm.yaml`, whose VM has been started once and has made its disk on a base.
pub fn with_used_vm(mut host: Host) -> Host {
    fs::create_dir(host.path("tmp")).unwrap();
    host.set_env("TMPDIR", host.path("tmp"));
    host.write("base.img", vec![7; 1 << 20]);
    host.manifest("vm", REAL_VM);
    host.cli("run -d vm.yaml").ok();
    host.cli("stop --force vm").ok();
    host.script("vmm", MOVE_VSOCK_ASIDE);
    host
}

/// The files of the real VM, none of which `try` may change.
#[derive(Debug, PartialEq)]
struct RealFiles {
    state: Vec<(PathBuf, String)>,
    runtime: Vec<PathBuf>,
    disk_digests: String,
}

fn real_files(host: &Host) -> RealFiles {
    RealFiles {
        state: state_contents(host),
        runtime: files_below(host.runtime()),
        disk_digests: host.command("sha256sum root.qcow2 base.img").ok(),
    }
}

#[track_caller]
fn assert_nothing_is_left(host: &Host, before: &RealFiles) {
    assert_eq!(real_files(host), *before);
    assert_no_temporary_folders(host);
}

#[track_caller]
fn assert_no_temporary_folders(host: &Host) {
    let folders = temporary_folders(host);
    assert!(folders.is_empty(), "{folders:?}");
}

fn temporary_folders(host: &Host) -> Vec<PathBuf> {
    let entries = host.path("tmp").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Waits until the copy's VMM has booted, and returns the copy's runtime folder. It removes
/// `aside.sock`, which `try` does not know of and so would leave behind.
fn await_vmm(host: &Host) -> PathBuf {
    let mut found = None;
    eventually("the copy's VMM listens", || {
        let mut files = files_below(host.runtime()).into_iter();
        found = files.find(|path| path.ends_with("aside.sock"));
        found.is_some()
    });
    let socket = found.unwrap();
    fs::remove_file(&socket).unwrap();
    socket.parent().unwrap().to_owned()
}

/// Starts `try`, whose output goes to `out` and `err`.
fn spawn_try(host: &Host, words: &str) -> Process {
    let mut command = host
        .cli("try vm.yaml")
        .words(words)
        .env("ODOROBO_VMM", host.path("bin/vmm"));
    let file = |name| File::create(host.path(name)).unwrap();
    command.command.stdout(file("out")).stderr(file("err"));
    command.spawn()
}

/// Runs `try` on a guest whose cloud-init has ended with this last stage. Any command prints
/// `output` there, and exits with 7. Returns the exit code of `try`.
pub fn try_with_guest(host: &Host, words: &str, last_stage: Value) -> Option<i32> {
    let mut trial = spawn_try(host, words);
    let status_file = json!({"v1": {"modules-final": last_stage}});
    let status = format!("finished\ni\nfirst\n{status_file}");
    let socket = await_vmm(host).join("vsock.sock");
    File::create(&socket).unwrap();
    let _agent = mock::agent(&socket, move |request, mut client| {
        let reply = if request["execute"] == "guest-exec" {
            let asks_status = request.to_string().contains("status.json");
            json!({"pid": if asks_status { STATUS_PID } else { COMMAND_PID }})
        } else if request["arguments"]["pid"] == STATUS_PID {
            json!({"exited": true, "exitcode": 0, "out-data": STANDARD.encode(&status)})
        } else {
            json!({"exited": true, "exitcode": 7, "out-data": STANDARD.encode("output")})
        };
        writeln!(client, "{}", json!({"return": reply}))
    });
    let code = trial.wait().code();
    // No command of ours removes a socket on which another program listens.
    fs::remove_file(socket).unwrap();
    code
}

fn the_exit_code_is_cloud_inits_verdict_or_else_the_commands() {
    let degraded = json!({"recoverable_errors": {"WARNING": ["it is odd"]}});
    let failed = json!({"errors": ["it broke"]});
    // Each case has the arguments, cloud-init's last stage, the exit code, a part of stdout and a
    // part of stderr.
    let cases = [
        ("", json!({}), 0, "cloud-init: done", "booting"),
        ("", degraded.clone(), 0, "it is odd", "booting"),
        ("--strict", degraded, 1, "it is odd", "booting"),
        ("", failed.clone(), 1, "it broke", "booting"),
        ("-- a", json!({}), 7, "output", "cloud-init: done"),
        ("-- a", failed, 1, "output", "it broke"),
        ("--json -- a", json!({}), 7, "_code\": 7", "output"),
    ];
    in_parallel(cases.len(), |index| {
        let (words, last_stage, code, stdout, stderr) = cases[index].clone();
        let host = with_used_vm(Host::idle());
        let before = real_files(&host);
        assert_eq!(try_with_guest(&host, words, last_stage), Some(code));
        assert_has!(host.read("out"), stdout);
        assert_has!(host.read("err"), stderr);
        assert_nothing_is_left(&host, &before);
    });
}

fn a_signal_leaves_nothing() {
    signals_leave_nothing(&with_used_vm(Host::idle()));
}

pub fn signals_leave_nothing(host: &Host) {
    let before = real_files(host);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut trial = spawn_try(host, "");
        await_vmm(host);
        trial.signal(signal);
        assert_eq!(trial.wait().signal(), Some(signal.as_raw()));
        assert_nothing_is_left(host, &before);
    }
    // A copy that still ran would have the disk locked.
    host.cli("run -d vm.yaml").ok();
}

fn what_a_kill_leaves_goes_with_the_next_try() {
    let host = with_used_vm(Host::idle());
    let before = real_files(&host);
    let mut trial = spawn_try(&host, "");
    let socket = await_vmm(&host).join("ch.sock");
    trial.signal(Signal::KILL);
    trial.wait();
    eventually("the copy's VMM has ended", || {
        UnixStream::connect(&socket).is_err()
    });
    assert_eq!(temporary_folders(&host).len(), 1);

    host.cli("try absent.yaml").fails();
    assert_nothing_is_left(&host, &before);
}

fn a_guest_that_never_answers_leaves_nothing() {
    let host = with_used_vm(Host::idle());
    let before = real_files(&host);
    assert_has!(
        host.cli("try vm.yaml --timeout 1").fails(),
        "with --keep it stays"
    );
    assert_has!(
        host.cli("try vm.yaml --keep")
            .env("ODOROBO_VMM", "/bin/false")
            .fails(),
        "the VMM"
    );
    assert_nothing_is_left(&host, &before);
}

fn a_vmm_that_ends_is_quoted_before_its_log_goes() {
    let host = with_used_vm(Host::idle());
    let mut trial = spawn_try(&host, "");
    let folder = await_vmm(&host);
    eventually("try waits for the guest", || {
        host.read("err").contains("booting")
    });
    fs::write(folder.join("vmm.log"), "a vCPU has failed").unwrap();
    let mut api = UnixStream::connect(folder.join("ch.sock")).unwrap();
    api.write_all(b"PUT /api/v1/vmm.shutdown HTTP/1.1\r\n\r\n")
        .unwrap();
    assert_eq!(trial.wait().code(), Some(1));
    assert_has!(
        host.read("err"),
        "ended while waiting",
        "VMM: a vCPU has failed"
    );
}

fn a_disk_that_is_being_written_is_refused() {
    written_disk_is_refused(&with_used_vm(Host::idle()));
}

pub fn written_disk_is_refused(host: &Host) {
    host.cli("run -d vm.yaml").ok();
    assert_has!(
        host.cli("try vm.yaml").fails(),
        "root.qcow2 is being written by the running VM vm"
    );
    // Another registry knows nothing of that VM, so there only the VMM's lock tells of it.
    assert_has!(
        host.cli("try vm.yaml")
            .env("ODOROBO_STATE_DIR", host.path("other"))
            .fails(),
        "root.qcow2 is being written by another process"
    );
    assert_eq!(host.observed("vm")["status"], "running");
    assert_no_temporary_folders(host);

    // Nor can the real VM start while a copy uses its disk.
    host.cli("stop --force vm").ok();
    assert_eq!(try_with_guest(host, "--keep", json!({})), Some(0));
    assert_has!(host.cli("run -d vm.yaml").fails(), "root.qcow2 is in use");
}

fn a_kept_copy_shares_nothing_with_the_real_vm() {
    kept_copy_shares_nothing(&with_used_vm(Host::idle()));
}

pub fn kept_copy_shares_nothing(host: &Host) {
    host.edit(
        "vm.yaml",
        "base.img}]",
        "base.img}, {id: new, uri: new.img, size: 1MiB}]\n  networks: [{id: a, bridge: absent}]",
    );
    let before = real_files(host);
    assert_eq!(try_with_guest(host, "--keep --json", json!({})), Some(0));
    assert_has!(host.read("err"), "the copy lacks this NIC");
    let outcome: Value = serde_json::from_str(&host.read("out")).unwrap();
    let copy = outcome["name"].as_str().unwrap();
    assert_eq!(listed_vms(host).len(), 2);
    assert_eq!(host.observed("vm.yaml")["status"], "stopped");
    assert_ne!(
        host.observed(copy)["vsock_guest_cid"],
        host.observed("vm")["vsock_guest_cid"]
    );

    let config = &host.vm_info(copy)["config"];
    assert!(config["net"].as_array().is_none_or(Vec::is_empty));
    let folder = &temporary_folders(host)[0];
    assert_eq!(mode(folder), 0o700);
    let overlay = folder.join("disk0.qcow2");
    assert_eq!(config["disks"][0]["path"], overlay.to_str().unwrap());
    // qemu-img cannot open a file that the VMM has locked.
    fs::copy(&overlay, host.path("overlay")).unwrap();
    host.command("qemu-img compare base.img overlay").ok();
    assert_has!(host.command("qemu-img info overlay").ok(), "/root.qcow2");
    assert!(!host.path("new.img").exists());

    host.cli("stop --force").arg(copy).ok();
    host.cli("rm").arg(copy).ok();
    assert_nothing_is_left(host, &before);
}

fn a_seed_that_would_start_no_agent_is_refused() {
    let host = Host::idle();
    for (user_data, cause) in [
        (r#"'{"ignition": {}}'"#, "this is an Ignition config"),
        (
            r##""#cloud-config\nvendor_data: {enabled: false}""##,
            "this turns vendor-data off",
        ),
    ] {
        host.manifest("vm", &format!("cloud_init: {{user_data: {user_data}}}"));
        assert_has!(host.cli("try vm.yaml").fails(), cause);
    }
    host.manifest("vm", "cloud_init: {user_data: 'runcmd: [a]'}");
    assert_has!(host.cli("try vm.yaml").fails(), "has no header");
}
