//! Crash safety: kills at random, a kill or an error at each system call, and folders that cannot be written.
//!
//! `ODOROBO_STRESS` is the number of operations in the random run.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Cmd, Host, Random, Test, files_below, in_parallel, readers};

pub fn tests() -> Vec<Test> {
    tests![
        [Native]
        operations_killed_at_random,
        a_first_start_fails_at_each_call,
        a_change_of_cid_fails_at_each_call,
        rm_fails_at_each_call,
        apply_fails_at_each_call,
        a_new_assignment_is_synced_and_a_restart_writes_nothing;
        [Native, Root] a_full_disk_and_a_read_only_state_folder
    ]
}

const WORKERS: usize = 32;
const CALLS: &str = "openat,mkdir,symlink,readlink,rename,renameat2,unlink,unlinkat,rmdir,write,pwrite64,ftruncate,fsync,flock,getdents64";

/// Each VM's CID, once it is checked that no record is damaged and that each has its own claim.
fn assignments(host: &Host) -> HashMap<String, u64> {
    let listed = host.cli("list --json").json();
    let assignment = |vm: &Value| {
        assert_eq!(vm["observed"].get("error"), Some(&Value::Null));
        let cid = vm["observed"]["vsock_guest_cid"].as_u64().unwrap();
        assert_eq!(
            host.path(format!("state/registry/cids/{cid}"))
                .read_link()
                .unwrap()
                .to_str(),
            vm["id"].as_str()
        );
        (
            vm["desired"]["metadata"]["name"]
                .as_str()
                .unwrap()
                .to_owned(),
            cid,
        )
    };
    let all: HashMap<_, _> = listed.as_array().unwrap().iter().map(assignment).collect();
    assert_eq!(
        all.values().collect::<HashSet<_>>().len(),
        all.len(),
        "a CID is held twice"
    );
    all
}

fn assert_nothing_is_left(host: &Host) {
    assert_eq!(
        files_below(&host.path("state")),
        [host.path("state/registry/format")]
    );
    assert_eq!(
        files_below(host.runtime()),
        [host.runtime().join("sockets.lock")]
    );
}

fn staged_user_data(host: &Host, vm: &str) -> String {
    readers::user_data(&host.socket(vm, "api").with_file_name("cidata"))
}

/// Reads the image behind a seed's link while other processes replace it.
fn read_staged_image(link: &Path) -> Vec<u8> {
    let link_inode = || link.symlink_metadata().expect("the seed has no link").ino();
    loop {
        let inode_before = link_inode();
        match fs::read(link) {
            Ok(image) => return image,
            // An `apply` has replaced the link and removed the earlier image in the middle of the read.
            Err(error) if error.kind() == ErrorKind::NotFound && link_inode() != inode_before => {}
            Err(error) => panic!("the staged seed cannot be read: {error}"),
        }
    }
}

static KILLS: AtomicUsize = AtomicUsize::new(0);
static ACKNOWLEDGED: AtomicUsize = AtomicUsize::new(0);

/// Runs a command, and half of the time kills it somewhere along its way. True if it succeeded.
fn run_or_kill(mut cmd: Cmd, codes: &[i32], refusals: &[&str], random: &mut Random) -> bool {
    cmd.command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut process = cmd.spawn();
    let sends_kill = random.below(2) == 0;
    if sends_kill {
        let scale = 1 << (10 + random.below(9));
        std::thread::sleep(Duration::from_micros(random.below(scale) as u64));
        process.0.kill().unwrap();
    }
    let said = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
    let status = process.0.wait().unwrap();
    if sends_kill && status.signal() == Some(Signal::KILL.as_raw()) {
        KILLS.fetch_add(1, Ordering::Relaxed);
        return false;
    }
    match status.code() {
        Some(1) => assert!(refusals.iter().any(|cause| said.contains(cause)), "{said}"),
        Some(code) => assert!(codes.contains(&code), "{status}: {said}"),
        None => panic!("{status}: {said}"),
    }
    status.success()
}

/// Each worker has a VM of its own, whose fate it knows, and all fight over shared VMs, CIDs and one live seed.
fn operations_killed_at_random() {
    let operations = std::env::var("ODOROBO_STRESS").map_or(640, |count| count.parse().unwrap());
    let host = Host::idle();
    (0..8).for_each(|vm| {
        host.manifest(
            &format!("shared{vm}"),
            &format!("cloud_init: {{}}\nvsock: {{guest_cid: {}}}", 3 + vm % 3),
        )
    });
    let payload = |worker: usize| format!("#!/{}", worker.to_string().repeat(20_000));
    host.manifest("live", "cloud_init: {user_data: '#!/start'}\nvsock: {}");
    let live = host.start("live", "");
    (0..WORKERS).for_each(|at| {
        host.write(
            &format!("live{at}.yaml"),
            host.read("live.yaml").replace("#!/start", &payload(at)),
        )
    });
    let whole_images: Vec<_> = (0..WORKERS)
        .map(|at| {
            host.cli(&format!("seed live{at}.yaml -o -"))
                .exits(0)
                .stdout
        })
        .collect();
    host.cli("apply live0.yaml").exits(3);
    let link = host.socket("live", "api").with_file_name("cidata");

    in_parallel(WORKERS, |worker| {
        let (own, mut random, mut acknowledged) =
            (format!("own{worker}"), Random::new(worker), None);
        for _ in 0..usize::div_ceil(operations, WORKERS) {
            let shared = format!("shared{}", random.below(8));
            match random.below(8) {
                0..=2 => {
                    // Once it has a CID that hashing would not give, the manifest stops asking for it.
                    let wanted = 1000 + worker;
                    let asks = if acknowledged.is_none() {
                        format!("guest_cid: {wanted}")
                    } else {
                        String::new()
                    };
                    host.manifest(&own, &format!("cloud_init: {{}}\nvsock: {{{asks}}}"));
                    acknowledged =
                        acknowledged.or(run_or_kill(host.register(&own), &[0], &[], &mut random)
                            .then_some(wanted));
                }
                3 if host.path(format!("{own}.yaml")).exists() => {
                    run_or_kill(
                        host.cli(&format!("rm {own}.yaml")),
                        &[0],
                        &["there is no VM"],
                        &mut random,
                    );
                    acknowledged = None;
                }
                3 | 4 => drop(run_or_kill(
                    host.register(&shared),
                    &[0],
                    &["is taken by", "is already running"],
                    &mut random,
                )),
                5 => drop(run_or_kill(
                    host.cli(&format!("rm {shared}.yaml")),
                    &[0],
                    &["is running", "there is no VM"],
                    &mut random,
                )),
                _ => {
                    run_or_kill(
                        host.cli(&format!("apply live{worker}.yaml")),
                        &[0, 3],
                        &[],
                        &mut random,
                    );
                    assert!(
                        whole_images.contains(&read_staged_image(&link)),
                        "a seed is half written"
                    );
                }
            }
            if let Some(cid) = acknowledged {
                ACKNOWLEDGED.fetch_add(1, Ordering::Relaxed);
                assert_eq!(
                    host.observed(&format!("{own}.yaml"))["vsock_guest_cid"],
                    cid,
                    "an assignment is lost"
                );
            }
        }
    });

    assert!(KILLS.load(Ordering::Relaxed) > 0, "no command was killed");
    assert!(
        ACKNOWLEDGED.load(Ordering::Relaxed) > 0,
        "no assignment was checked"
    );
    assert!(assignments(&host).contains_key("live"));
    host.order("live", "vm.reboot");
    assert!((0..WORKERS).any(|at| staged_user_data(&host, "live") == payload(at)));
    drop(live);
    let vms = (0..8)
        .map(|vm| format!("shared{vm}"))
        .chain((0..WORKERS).map(|vm| format!("own{vm}")))
        .chain(["live".into()]);
    let vms: Vec<_> = vms
        .filter(|vm| host.path(format!("{vm}.yaml")).exists())
        .collect();
    for vm in &vms {
        let output = host.cli(&format!("rm {vm}.yaml")).run();
        if !output.succeeded() {
            assert_has!(output.stderr, "there is no VM");
        }
    }
    for vm in &vms {
        host.register(vm).ok();
        host.cli(&format!("rm {vm}.yaml")).ok();
    }
    assert_nothing_is_left(&host);
}

fn traced(host: &Host, options: &str, command: &str) -> Cmd {
    host.command("strace -qq -o trace")
        .words(options)
        .words(command)
        .env("ODOROBO_VMM", "/bin/true")
}

/// Has each file system call of `command`, from its first in our folders, end in a kill and then in an I/O error.
fn at_each_call(host: &Host, command: &str, prepare: impl Fn(), judge: impl Fn(bool)) {
    prepare();
    let undisturbed = traced(host, &format!("-e trace={CALLS},execve"), command).run();
    assert!(
        matches!(undisturbed.code, Some(0 | 3)),
        "{}",
        undisturbed.text()
    );
    let (trace, mut counts, mut points) = (host.read("trace"), HashMap::new(), Vec::new());
    for line in trace
        .lines()
        .skip(1)
        .take_while(|line| !line.starts_with("execve"))
    {
        let call = line.split('(').next().unwrap();
        let count = counts
            .entry(call)
            .and_modify(|count| *count += 1)
            .or_insert(1);
        points.extend(
            (!points.is_empty() || line.contains("state/registry")).then_some((call, *count)),
        );
    }
    assert!(points.len() > 20, "{trace}");
    for ((call, count), fault) in points
        .into_iter()
        .flat_map(|point| [(point, "signal=KILL"), (point, "error=EIO")])
    {
        prepare();
        let output = traced(
            host,
            &format!("-e trace={call} -e inject={call}:{fault}:when={count}"),
            command,
        )
        .run();
        let judged = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            if fault == "signal=KILL" {
                assert_has!(host.read("trace"), "killed by SIGKILL");
            } else {
                assert_has!(host.read("trace"), "(INJECTED)");
                assert!(
                    matches!(output.code, Some(0 | 1 | 3)),
                    "the command crashed"
                );
            }
            judge(matches!(output.code, Some(0 | 3)))
        }));
        assert!(
            judged.is_ok(),
            "after {fault} at {call} number {count}: {}",
            output.text()
        );
    }
}

const START: &str = "cloud-hypervisor --odorobo-manifest vm.yaml";

fn with_cid(host: &Host, vm: &str, cid: &str) {
    host.manifest(
        vm,
        &format!("cloud_init: {{}}\nvsock: {{guest_cid: {cid}}}"),
    );
}

/// Whether another VM can have the CID. It gives it back.
fn is_free(host: &Host, cid: &str) -> bool {
    with_cid(host, "rival", cid);
    let start = host.register("rival").run();
    if !start.succeeded() {
        assert_has!(start.stderr, format!("CID {cid} is taken by"));
        return false;
    }
    host.cli("rm rival").ok();
    true
}

fn assert_next_start_and_rm_work(host: &Host) {
    host.register("vm").ok();
    assert!(assignments(host).contains_key("vm"));
    host.cli("rm vm").ok();
    assert_nothing_is_left(host);
}

fn a_first_start_fails_at_each_call() {
    let host = Host::idle();
    with_cid(&host, "vm", "42");
    at_each_call(
        &host,
        START,
        || {
            if host.path("state").exists() {
                fs::remove_dir_all(host.path("state")).unwrap();
            }
            // With a runtime folder left over, the start makes fewer calls than were counted.
            fs::remove_dir_all(host.runtime()).unwrap();
            fs::create_dir(host.runtime()).unwrap();
        },
        |acknowledged| {
            let assigned = assignments(&host).get("vm") == Some(&42);
            assert!(assigned || !acknowledged);
            assert_eq!(is_free(&host, "42"), !assigned);
            assert_next_start_and_rm_work(&host);
        },
    );
}

fn a_change_of_cid_fails_at_each_call() {
    let host = Host::idle();
    let prepare = || {
        with_cid(&host, "vm", "42");
        host.register("vm").ok();
        with_cid(&host, "vm", "43");
    };
    at_each_call(&host, START, prepare, |acknowledged| {
        let cid = assignments(&host)["vm"];
        assert!(cid == 43 || (cid == 42 && !acknowledged));
        assert_eq!(
            [is_free(&host, "42"), is_free(&host, "43")],
            [cid == 43, cid == 42]
        );
        assert_next_start_and_rm_work(&host);
    });
}

fn rm_fails_at_each_call() {
    let host = Host::idle();
    with_cid(&host, "vm", "42");
    at_each_call(
        &host,
        "ch-odorobo rm vm.yaml",
        || drop(host.register("vm").ok()),
        |acknowledged| {
            let removed = assignments(&host).is_empty();
            assert!(removed || !acknowledged);
            assert_eq!(is_free(&host, "42"), removed);
            assert_next_start_and_rm_work(&host);
        },
    );
}

fn apply_fails_at_each_call() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {user_data: '#!/new'}\nvsock: {}");
    host.write("old.yaml", host.read("vm.yaml").replace("new", "old"));
    let _vmm = host.start("vm", "");
    at_each_call(
        &host,
        "ch-odorobo apply vm.yaml",
        || drop(host.cli("apply old.yaml --reboot=hard").ok()),
        |acknowledged| {
            let staged = staged_user_data(&host, "vm");
            assert!(staged == "#!/new" || (staged == "#!/old" && !acknowledged));
            host.order("vm", "vm.reboot");
            assert_eq!(
                host.cli("apply vm.yaml").run().code,
                Some(if staged == "#!/new" { 0 } else { 3 })
            );
            assert_eq!(staged_user_data(&host, "vm"), "#!/new");
        },
    );
}

fn a_new_assignment_is_synced_and_a_restart_writes_nothing() {
    let host = Host::idle();
    with_cid(&host, "vm", "42");
    let changes = || {
        traced(&host, &format!("-y -e trace={CALLS}"), START).ok();
        let reads = ["O_RDONLY", "readlink", "getdents", "flock", "EEXIST"];
        let is_change = |line: &&str| {
            line.contains("state/registry") && !reads.iter().any(|read| line.contains(read))
        };
        host.read("trace")
            .lines()
            .filter(is_change)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let mut first = changes().into_iter();
    let info = host.cli("info --json vm").json();
    let vm_folder = format!("vms/{}>", info["id"].as_str().unwrap());
    for (call, object) in [
        ("symlink", "cids/42"),
        ("fsync", "cids>"),
        ("fsync", "record.json.new"),
        ("rename", "record.json"),
        ("fsync", &vm_folder),
    ] {
        assert!(
            first.any(|line| line.starts_with(call) && line.contains(object)),
            "no {call} of {object} in its turn"
        );
    }
    assert_eq!(changes(), [""; 0]);
}

fn a_full_disk_and_a_read_only_state_folder() {
    let mut host = Host::idle();
    host.write("state/.keep", "");
    let _mounts = host.enter_mounts(&format!(
        "mount -t tmpfs -o size=64k,nr_inodes=64 none {}",
        host.path("state").display()
    ));
    with_cid(&host, "old", "42");
    with_cid(&host, "new", "43");
    host.register("old").ok();
    for (spoil, mend, cause) in [
        (
            "cat /dev/zero >state/fill",
            "rm state/fill",
            "No space left on device",
        ),
        (
            "mkdir state/fill; cd state/fill; touch $(seq 64)",
            "rm -r state/fill",
            "No space left on device",
        ),
        (
            "mount -o remount,ro state",
            "mount -o remount,rw state",
            "Read-only file system",
        ),
    ] {
        host.command("sh -c").arg(spoil).run();
        assert_has!(
            host.register("new").fails(),
            cause,
            "the state folder must be"
        );
        host.register("old").ok();
        assert_eq!(host.cli("list --json").json().as_array().unwrap().len(), 1);
        host.command("sh -c").arg(mend).ok();
        host.register("new").ok();
        host.cli("rm new").ok();
        assert_eq!(host.observed("old")["vsock_guest_cid"], 42);
    }
}
