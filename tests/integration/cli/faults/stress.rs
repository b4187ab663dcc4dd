//! Many workers start, remove and apply at once, and kill half of their commands at a random
//! moment.
//!
//! Each worker has a VM of its own, so it knows which CID that VM must have. All workers also
//! compete for a few shared VMs, which ask for even fewer CIDs, and for the seed of the running VM
//! `live`. `ODOROBO_STRESS` is the number of operations.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;

use super::cids::{checked_assignments, manifest_with_cid};
use crate::cli::inspect::{assert_no_vm_files, seed_link, staged_user_data};
use crate::rig::{Cmd, Host, Random, in_parallel};

const DEFAULT_OPERATIONS: usize = 640;
const WORKERS: usize = 32;
const SHARED_VMS: usize = 8;
const SHARED_CIDS: usize = 3;

pub fn operation_count() -> usize {
    match std::env::var_os("ODOROBO_STRESS") {
        Some(count) => count.to_str().unwrap().parse().unwrap(),
        None => DEFAULT_OPERATIONS,
    }
}

pub fn operations_killed_at_random() {
    let operations = operation_count();
    let host = Host::idle();
    for number in 0..SHARED_VMS {
        manifest_with_cid(&host, &shared_vm(number), 3 + number % SHARED_CIDS);
    }
    host.manifest("live", "cloud_init: {user_data: '#!/start'}\nvsock: {}");
    let live_vmm = host.start("live", "");
    let whole_images = write_live_manifests(&host);
    host.cli("apply live0.yaml").exits(3);
    let link = seed_link(&host, "live");

    let workers = in_parallel(WORKERS, |number| {
        let mut worker = Worker::new(&host, number);
        for _ in 0..operations.div_ceil(WORKERS) {
            worker.run_one_operation(&link, &whole_images);
            worker.check_own_cid();
        }
        worker
    });
    let kills: usize = workers.iter().map(|worker| worker.kills).sum();
    assert!(kills > 0, "no command was killed");
    let cid_checks: usize = workers.iter().map(|worker| worker.cid_checks).sum();
    assert!(cid_checks > 0, "no assignment was checked");

    assert!(checked_assignments(&host).contains_key("live"));
    host.order("live", "vm.reboot");
    let staged = staged_user_data(&host, "live");
    assert!((0..WORKERS).any(|worker| staged == user_data_of(worker)));
    drop(live_vmm);

    let mut vms: Vec<_> = (0..SHARED_VMS).map(shared_vm).collect();
    for worker in workers {
        if worker.has_own_manifest() {
            vms.push(worker.own_vm);
        }
    }
    vms.push("live".to_owned());
    assert_each_starts_and_leaves_nothing(&host, &vms);
}

fn shared_vm(number: usize) -> String {
    format!("shared{number}")
}

/// A worker's user-data is long, so that a kill can come in the middle of writing it.
fn user_data_of(worker: usize) -> String {
    format!("#!/{}", worker.to_string().repeat(20_000))
}

/// Gives each worker its own manifest for the VM `live`, and returns the seed image of each.
fn write_live_manifests(host: &Host) -> Vec<Vec<u8>> {
    let original = host.read("live.yaml");
    let mut images = Vec::new();
    for worker in 0..WORKERS {
        let file = format!("live{worker}.yaml");
        host.write(&file, original.replace("#!/start", &user_data_of(worker)));
        images.push(host.cli("seed -o -").arg(file).exits(0).stdout);
    }
    images
}

/// Reads the image behind a seed's link while other processes replace it.
fn read_staged_image(link: &Path) -> Vec<u8> {
    let link_inode = || link.symlink_metadata().expect("the seed has no link").ino();
    loop {
        let inode_before = link_inode();
        match fs::read(link) {
            Ok(image) => return image,
            // An `apply` replaced the link and removed the earlier image while it was being opened.
            Err(error) if error.kind() == ErrorKind::NotFound && link_inode() != inode_before => {}
            Err(error) => panic!("the staged seed cannot be read: {error}"),
        }
    }
}

fn assert_each_starts_and_leaves_nothing(host: &Host, vms: &[String]) {
    // All are removed first, since the shared VMs hold each other's CIDs.
    for vm in vms {
        let removal = host.cli(&format!("rm {vm}.yaml")).run();
        if !removal.succeeded() {
            assert_has!(removal.stderr, "there is no VM");
        }
    }
    for vm in vms {
        host.register(vm).ok();
        host.cli(&format!("rm {vm}.yaml")).ok();
    }
    assert_no_vm_files(host);
}

struct Worker<'a> {
    host: &'a Host,
    number: usize,
    random: Random,
    own_vm: String,
    /// The CID of the worker's own VM, from a start that succeeded until the next `rm`.
    acknowledged_cid: Option<usize>,
    kills: usize,
    cid_checks: usize,
}

impl<'a> Worker<'a> {
    fn new(host: &'a Host, number: usize) -> Self {
        Self {
            host,
            number,
            random: Random::new(number),
            own_vm: format!("own{number}"),
            acknowledged_cid: None,
            kills: 0,
            cid_checks: 0,
        }
    }

    fn own_manifest(&self) -> String {
        format!("{}.yaml", self.own_vm)
    }

    fn has_own_manifest(&self) -> bool {
        self.host.path(self.own_manifest()).exists()
    }

    fn run_one_operation(&mut self, link: &Path, whole_images: &[Vec<u8>]) {
        let shared = shared_vm(self.random.below(SHARED_VMS));
        match self.random.below(8) {
            0..=2 => self.start_own_vm(),
            3 if self.has_own_manifest() => self.remove_own_vm(),
            3 | 4 => self.start_shared_vm(&shared),
            5 => self.remove_shared_vm(&shared),
            _ => {
                self.apply_to_live_vm();
                let image = read_staged_image(link);
                assert!(whole_images.contains(&image), "a seed is half written");
            }
        }
    }

    fn check_own_cid(&mut self) {
        if let Some(cid) = self.acknowledged_cid {
            let observed = self.host.observed(&self.own_manifest());
            assert_eq!(observed["vsock_guest_cid"], cid, "an assignment is lost");
            self.cid_checks += 1;
        }
    }

    /// The manifest asks for a CID only until the VM has it. From then on, a start that had lost
    /// the assignment would allocate a different one.
    fn start_own_vm(&mut self) {
        let cid = 1000 + self.number;
        if self.acknowledged_cid.is_none() {
            manifest_with_cid(self.host, &self.own_vm, cid);
        } else {
            self.host
                .manifest(&self.own_vm, "cloud_init: {}\nvsock: {}");
        }
        let start = self.host.register(&self.own_vm);
        if self.run_or_kill(start, &[0], &[]) {
            self.acknowledged_cid = Some(cid);
        }
    }

    fn remove_own_vm(&mut self) {
        let removal = self.host.cli("rm").arg(self.own_manifest());
        self.run_or_kill(removal, &[0], &["there is no VM"]);
        self.acknowledged_cid = None;
    }

    fn start_shared_vm(&mut self, vm: &str) {
        let start = self.host.register(vm);
        self.run_or_kill(start, &[0], &["is taken by", "is already running"]);
    }

    fn remove_shared_vm(&mut self, vm: &str) {
        let removal = self.host.cli(&format!("rm {vm}.yaml"));
        self.run_or_kill(removal, &[0], &["is running", "there is no VM"]);
    }

    fn apply_to_live_vm(&mut self) {
        let apply = self.host.cli(&format!("apply live{}.yaml", self.number));
        self.run_or_kill(apply, &[0, 3], &[]);
    }

    /// Runs a command, and half of the time kills it after a random delay. Returns whether it
    /// exited with 0.
    ///
    /// Unless it is killed, it must exit with one of `codes`, or with 1 and one of `refusals`.
    fn run_or_kill(&mut self, mut cmd: Cmd, codes: &[i32], refusals: &[&str]) -> bool {
        cmd.command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = cmd.spawn();
        let sends_kill = self.random.below(2) == 0;
        if sends_kill {
            // The limit is between 1 and 262 ms, so both fast and slow commands are hit midway.
            let limit = 1 << (10 + self.random.below(9));
            std::thread::sleep(Duration::from_micros(self.random.below(limit) as u64));
            process.0.kill().unwrap();
        }
        let stderr = io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
        let status = process.0.wait().unwrap();
        if sends_kill && status.signal() == Some(Signal::KILL.as_raw()) {
            self.kills += 1;
            return false;
        }
        let is_expected = match status.code() {
            Some(1) => refusals.iter().any(|refusal| stderr.contains(refusal)),
            Some(code) => codes.contains(&code),
            None => false,
        };
        assert!(is_expected, "{status}: {stderr}");
        status.success()
    }
}
