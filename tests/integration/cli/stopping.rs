//! A VM can always be stopped, and neither it nor another user can block the others.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, kill_process};

use super::inspect::{assert_no_runtime_files, seed_link, staged_user_data};
use super::mock;
use crate::rig::{Host, Test, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        force_needs_no_runtime_folder,
        force_signals_the_vmm_and_not_the_listener_on_its_socket,
        a_vm_is_still_known_after_its_state_folder_is_restored,
        a_vm_without_a_valid_record_can_be_stopped,
        a_detached_vm_holds_none_of_the_callers_descriptors;
        [Native]
        force_needs_no_room_in_the_listen_queue,
        force_finds_a_vmm_behind_a_wrapper_and_spares_its_helpers;
        [Native, Root]
        root_does_not_lock_a_user_out,
        another_users_folder_in_shared_memory_blocks_nothing,
    ]
}

const VM: &str = "cloud_init: {user_data: '#!/one'}\nvsock: {}";

/// The vmm tier runs this with the real VMM too.
pub fn force_without_runtime_folder(host: &Host) {
    host.manifest("vm", VM);
    let mut vmm = host.start("vm", "");
    fs::remove_dir_all(host.runtime()).unwrap();
    assert_has!(host.cli("stop vm").fails(), "is gone", "stop --force");
    assert_eq!(host.observed("vm")["status"], "unknown");
    assert_eq!(host.cli("stop --force vm").ok(), "vm has stopped\n");
    assert!(vmm.has_ended());
    host.cli("run -d vm.yaml").ok();
}

fn force_needs_no_runtime_folder() {
    force_without_runtime_folder(&Host::idle());
}

fn force_needs_no_room_in_the_listen_queue() {
    let host = Host::idle();
    host.manifest("vm", "");
    let mut vmm = host.start("vm", "");
    let address = SocketAddrUnix::new(host.socket("vm", "api")).unwrap();
    vmm.signal(Signal::STOP);
    // A connection stays in the queue after its client has left.
    let connect = || {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &address)
    };
    while connect().is_ok() {}
    assert_eq!(connect(), Err(rustix::io::Errno::AGAIN));
    host.cli("stop --force vm").ok();
    assert!(vmm.has_ended());
}

/// The listener is this test's own process.
fn force_signals_the_vmm_and_not_the_listener_on_its_socket() {
    let host = Host::idle();
    host.manifest("vm", "");
    let mut vmm = host.start("vm", "");
    let socket = host.socket("vm", "api");
    let _listener = mock::serve(&socket, |_| Ok(()));
    host.cli("stop --force vm").ok();
    assert!(vmm.has_ended());
}

fn force_finds_a_vmm_behind_a_wrapper_and_spares_its_helpers() {
    let mut host = Host::idle();
    host.manifest("vm", "");
    host.script(
        "wrapper",
        r#"sleep 600 >/dev/null 2>&1 & echo $! >helper; bin/cloud-hypervisor "$@"; true"#,
    );
    host.set_env("ODOROBO_VMM", "bin/wrapper");
    let mut wrapper = host.start("vm", "");
    let socket = host.socket("vm", "api");
    let stopped = host.cli("stop --force vm").run();
    let helper: i32 = host.read("helper").trim().parse().unwrap();
    let helper_state = fs::read_to_string(format!("/proc/{helper}/stat")).unwrap();
    kill_process(Pid::from_raw(helper).unwrap(), Signal::KILL).unwrap();

    assert!(stopped.succeeded(), "{}", stopped.text());
    assert_has!(helper_state, "(sleep) S ");
    assert!(wrapper.has_ended());
    assert!(
        UnixStream::connect(socket).is_err(),
        "the VMM still listens"
    );
}

/// The vmm tier runs this with the real VMM too.
pub fn state_folder_is_restored(host: &Host) {
    host.manifest("vm", VM);
    let mut vmm = host.start("vm", "");
    host.command("sh -c")
        .arg("cp -a state backup && rm -r state && mv backup state")
        .ok();

    assert_eq!(host.observed("vm")["status"], "running");
    assert_has!(host.cli("rm vm").fails(), "is running");
    assert_has!(host.register("vm").fails(), "already running");
    assert!(seed_link(host, "vm").is_symlink());
    host.order("vm", "vm.reboot");
    assert_eq!(host.cli("stop --force vm").ok(), "vm has stopped\n");
    assert!(vmm.has_ended());
}

fn a_vm_is_still_known_after_its_state_folder_is_restored() {
    state_folder_is_restored(&Host::idle());
}

fn a_vm_without_a_valid_record_can_be_stopped() {
    let host = Host::idle();
    host.manifest("vm", VM);
    for damage in [
        "rm -r state",
        "truncate -s 9 state/registry/vms/*/record.json",
    ] {
        let mut vmm = host.start("vm", "");
        host.command("sh -c").arg(damage).ok();
        for command in ["apply vm.yaml", "stop --force vm.yaml"] {
            assert_has!(
                host.cli(command).fails(),
                "stop --adopt` it by its manifest"
            );
        }
        assert!(!vmm.has_ended());
        host.cli("stop --force --adopt vm.yaml").ok();
        assert!(vmm.has_ended());
    }
}

fn a_detached_vm_holds_none_of_the_callers_descriptors() {
    let host = Host::idle();
    host.write("disk", vec![0; 4096]);
    host.manifest("vm", "");
    // The stand-in fails unless it can open the disk that descriptor 7 leads to.
    host.command("sh -c")
        .arg("flock lock ch-odorobo run -d vm.yaml -- --disk path=/dev/fd/7,image_type=raw 7<>disk")
        .ok();
    assert_eq!(host.observed("vm")["status"], "running");
    host.command("flock --nonblock lock true").ok();
}

fn root_does_not_lock_a_user_out() {
    let mut host = Host::idle();
    host.manifest("vm", VM);
    host.become_user();
    host.cli("run -d vm.yaml").ok();
    host.edit("vm.yaml", "one", "two");

    let as_user = std::mem::take(&mut host.prefix);
    host.cli("apply --dry-run vm.yaml").exits(3);
    assert_has!(
        host.cli("apply vm.yaml").fails(),
        "belongs to the user",
        "sudo -u"
    );
    host.cli("ssh --timeout 1 vm").fails();
    let mut files = files_below(&host.path("state"));
    files.extend(files_below(host.runtime()));
    for file in files {
        assert_ne!(file.symlink_metadata().unwrap().uid(), 0, "{file:?}");
    }

    host.prefix = as_user;
    host.cli("apply vm.yaml").exits(3);
    host.prefix.clear();
    host.cli("stop --force vm").ok();
    host.cli("rm vm").ok();
    assert_no_runtime_files(&host);
}

/// With the runtime folder on a disk, seeds are staged in `/dev/shm`, where anyone can take a name.
fn another_users_folder_in_shared_memory_blocks_nothing() {
    let mut host = Host::idle();
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    host.set_env("ODOROBO_RUNTIME_DIR", on_disk.path());
    host.manifest("vm", VM);
    let stage = |old: &str, new: &str| -> PathBuf {
        host.cli("run -d vm.yaml").ok();
        host.edit("vm.yaml", old, new);
        host.cli("apply vm.yaml").exits(3);
        assert_eq!(staged_user_data(&host, "vm"), format!("#!/{new}"));
        seed_link(&host, "vm")
            .read_link()
            .unwrap()
            .with_file_name("")
    };
    let usual = stage("one", "two");
    assert!(usual.starts_with("/dev/shm"), "{usual:?}");
    host.cli("stop --force vm").ok();

    fs::create_dir(&usual).unwrap();
    chown(&usual, Some(1), Some(1)).unwrap();
    let other = stage("two", "three");
    host.cli("stop --force vm").ok();
    host.cli("rm vm").ok();
    assert!(!other.exists(), "{other:?}");
    // This fails unless the other user's folder is still there, and empty.
    fs::remove_dir(usual).unwrap();
}
