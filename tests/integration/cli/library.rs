//! The library of `odorobo-ext`, with a VMM as the child of its caller. The vmm tier runs the same
//! steps on the stock VMM.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use odorobo_ext::{Creation, Inputs};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal};

use crate::rig::namespaces::{UPLINK, enter_network};
use crate::rig::{
    Cmd, Host, Process, Test, Watched, eventually, guests, in_parallel, order_at, programs, readers,
};

const VMS: usize = 50;
const THREADS: usize = 8;

/// The descriptors that a launch gives to its VMM, by a part of what `/proc` calls them.
const HANDED_OVER: [&str; 3] = ["/lease", "odorobo-seed", "sockets.lock"];

const VOLUME: &str = "01J00000000000000000000005";

pub fn tests() -> Vec<Test> {
    tests![
        [Native] fifty_vms_start_from_eight_threads_with_their_own_descriptors,
            the_example_agent_creates_and_boots_a_vm,
            the_example_agent_leaves_nothing_of_a_failed_start;
        [Root, Native] a_passt_that_ends_before_the_caller_leaves_no_zombie;
    ]
}

fn fifty_vms_start_from_eight_threads_with_their_own_descriptors() {
    start_fifty_vms(&Host::idle(), "");
}

fn the_example_agent_creates_and_boots_a_vm() {
    run_the_example_agent(&Host::idle());
}

fn the_example_agent_leaves_nothing_of_a_failed_start() {
    let host = Host::idle();
    host.manifest("web01", "cloud_init: {}\nvsock: {}");
    fs::remove_file(host.path("bin/cloud-hypervisor")).unwrap();
    host.script("cloud-hypervisor", "exit 1");
    assert_eq!(
        agent(&host, "web01.yaml").fails(),
        "the VMM did not start\n"
    );
    assert_eq!(host.cli("list --json").json(), serde_json::json!([]));
}

fn a_passt_that_ends_before_the_caller_leaves_no_zombie() {
    let real_passt = guests::build("passt").join("passt");
    enter_network(UPLINK);
    let host = Host::idle();
    host.manifest("web01", "networks: [{id: a, user: true}]");
    // The agent's `PATH` lacks the programs that the script of the real passt needs.
    let with_path = format!("PATH=/usr/bin:/bin exec '{}' \"$@\"", real_passt.display());
    host.script("passt", &with_path);
    let mut agent = agent(&host, "web01.yaml").spawn();
    await_running(&host, &mut agent);

    let pid = fs::read_to_string(host.vm_folder("web01").join("passt0.pid")).unwrap();
    let passt = Watched(Pid::from_raw(pid.trim().parse().unwrap()).unwrap());
    assert_eq!(passt.status("PPid").unwrap(), agent.0.id().to_string());
    passt.signal(Signal::KILL);
    eventually("passt has been collected", || {
        passt.status("State").is_none()
    });
    assert!(!agent.has_ended());
    host.cli("stop --force web01").ok();
    assert!(agent.wait().success());
}

/// A VM that a thread of this process has started.
struct StartedVm {
    name: String,
    id: String,
    cid: u32,
    vmm: Process,
}

/// `lines` are further lines for each manifest.
pub fn start_fifty_vms(host: &Host, lines: &str) {
    let library = odorobo_ext::Host::new(host.path("state"), host.runtime()).unwrap();
    let seed_and_vsock = "cloud_init: {user_data: {credential: user-data}}\nvsock: {}";
    // A descriptor that the caller has not marked close-on-exec must not reach a VMM either.
    host.write("callers-own", "");
    let callers_own = File::open(host.path("callers-own")).unwrap();
    fcntl_setfd(&callers_own, FdFlags::empty()).unwrap();

    let numbers = Mutex::new(0..VMS);
    let next_number = || numbers.lock().unwrap().next();
    let started = Mutex::new(Vec::new());
    in_parallel(THREADS, |_| {
        while let Some(number) = next_number() {
            let name = format!("vm{number}");
            host.manifest(&name, &format!("{seed_and_vsock}\n{lines}"));
            let vm = start_vm(host, &library, name);
            started.lock().unwrap().push(vm);
            assert_no_descriptor_reaches_a_bystander();
        }
    });

    let started = started.into_inner().unwrap();
    let cids: BTreeSet<u32> = started.iter().map(|vm| vm.cid).collect();
    assert_eq!(cids.len(), VMS);
    for vm in &started {
        assert_has_only_its_own_descriptors(host, vm);
    }

    // If any VMM had another's lease, that other VM would still count as running.
    for vm in started {
        let id = vm.id.clone();
        assert_eq!(host.observed(&id)["vmm_guest_cid"], vm.cid);
        drop(vm);
        library.remove(&id).unwrap();
    }
}

fn start_vm(host: &Host, library: &odorobo_ext::Host, name: String) -> StartedVm {
    let inputs = Inputs::new()
        .folder(host.work())
        .payload("user-data", user_data_of(&name));
    let text = host.read(&format!("{name}.yaml"));
    let manifest = library.check(text.as_bytes(), &inputs).unwrap();
    let launch = manifest.prepare(Creation::Api).unwrap();
    let mut command = host
        .command(host.path("bin/cloud-hypervisor").to_str().unwrap())
        .command;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let vm = StartedVm {
        name,
        id: manifest.id().to_owned(),
        cid: launch.cid().unwrap(),
        vmm: Process(launch.command(command).unwrap().spawn().unwrap()),
    };

    let socket = launch.api_socket().unwrap();
    eventually("the VMM listens", || UnixStream::connect(socket).is_ok());
    order_at(socket, "vm.create", &launch.vm_config().unwrap());
    order_at(socket, "vm.boot", "");
    launch.keep();
    vm
}

fn user_data_of(name: &str) -> String {
    format!("#cloud-config\nhostname: {name}\n")
}

fn assert_no_descriptor_reaches_a_bystander() {
    let output = Command::new("ls")
        .args(["-l", "/proc/self/fd/"])
        .output()
        .unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    assert_has!(listing, "pipe:");
    for name in HANDED_OVER {
        assert!(!listing.contains(name), "{listing}");
    }
}

fn assert_has_only_its_own_descriptors(host: &Host, vm: &StartedVm) {
    let mut targets = Vec::new();
    for entry in fs::read_dir(format!("/proc/{}/fd", vm.vmm.0.id())).unwrap() {
        let descriptor = entry.unwrap().path();
        // The VMM may have closed a connection since the listing.
        let Ok(target) = descriptor.read_link() else {
            continue;
        };
        let target = target.display().to_string();
        if target.contains("odorobo-seed") {
            fs::write(host.path("seed.img"), fs::read(&descriptor).unwrap()).unwrap();
            assert_eq!(
                readers::user_data(&host.path("seed.img")),
                user_data_of(&vm.name)
            );
        }
        targets.push(target);
    }
    let count = |name: &str| {
        targets
            .iter()
            .filter(|target| target.contains(name))
            .count()
    };
    assert_eq!(count(&format!("{}/lease", vm.id)), 1, "{targets:?}");
    assert_eq!(count("/lease"), 1, "{targets:?}");
    assert_eq!(count("sockets.lock"), 1, "{targets:?}");
    assert_eq!(count("callers-own"), 0, "{targets:?}");
    assert_ne!(count("odorobo-seed"), 0, "{targets:?}");
}

pub fn run_the_example_agent(host: &Host) {
    host.write("volume.img", vec![0; 1 << 20]);
    host.write("secret", user_data_of("web01"));
    let disk = format!("storage: [{{id: data, volume_id: {VOLUME}}}]");
    let seed = "cloud_init: {user_data: {credential: user-data}}";
    host.manifest(
        "web01",
        &format!("{disk}\n{seed}\nvsock: {{guest_cid: 77}}"),
    );
    let volume = host.path("volume.img");
    let mut agent = agent(host, "web01.yaml payload:user-data=secret")
        .arg(format!("volume:{VOLUME}={}", volume.display()))
        .spawn();
    await_running(host, &mut agent);

    let config = &host.vm_info("web01")["config"];
    assert_eq!(config["disks"][0]["path"], volume.to_str().unwrap());
    assert_eq!(config["disks"][1]["id"], "cloud-init");
    assert_eq!(config["vsock"]["cid"], 77);
    let observed = host.observed("web01");
    assert_eq!(observed["pending"], serde_json::json!([]));
    assert!(observed["error"].is_null(), "{observed}");

    host.cli("stop --force web01").ok();
    assert!(agent.wait().success());
    assert_eq!(host.observed("web01")["vsock_guest_cid"], 77);
}

fn await_running(host: &Host, agent: &mut Process) {
    eventually("the VM runs", || {
        assert!(!agent.has_ended());
        host.cli("info web01 --field observed.status").run().text() == "running\n"
    });
}

/// The example, with the VMM itself first on its `PATH`.
fn agent(host: &Host, words: &str) -> Cmd {
    let example = programs().join("examples/agent");
    host.command(example.to_str().unwrap())
        .env("PATH", host.path("bin"))
        .arg(host.path("state"))
        .arg(host.runtime())
        .words(words)
}
