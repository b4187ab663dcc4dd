//! A guest that writes without pause, and checks that none of its writes has been lost.
//!
//! The guest appends numbered records to a file on each of two disks. It syncs both files, and only
//! then acknowledges the number to the test in a UDP packet. It is Debian without systemd, so that
//! it boots quickly. `tests/guests/recorder` has its programs.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::command::Cmd;
use super::environment::is_in_outer_guest;
use super::guests::{self, KERNEL_OPTIONS};
use super::host::Host;
use super::pair::{Pair, TEST_ADDRESS};
use super::wait::eventually;

const PROGRAMS: [(&str, &str); 4] = [
    ("init", include_str!("../../guests/recorder/init")),
    ("poweroff", include_str!("../../guests/recorder/poweroff")),
    ("record.py", include_str!("../../guests/recorder/record.py")),
    (
        "responder.py",
        include_str!("../../../odorobo-model/src/seed/own_parts/responder.py"),
    ),
];

/// These two values must agree with those in `record.py`.
const PORT: u16 = 7000;
const RECORD_BYTES: usize = 8192;

/// What the guest has acknowledged so far.
#[derive(Clone, Default)]
struct Acknowledgements {
    first: Option<usize>,
    /// The last number that was acknowledged.
    number: usize,
    count: usize,
    /// The guest's boot id.
    boot: String,
    /// Each number that was acknowledged again, which shows that its record had been lost.
    repeated: Vec<usize>,
}

/// Where the guest's disks are, and which agent it has.
#[derive(Clone, Copy)]
pub struct Setup {
    /// The folder that holds the two disks, relative to the host's folder.
    pub folder: &'static str,
    /// Whether the first disk is a qcow2 overlay. The second is always raw.
    pub has_overlay: bool,
    /// `responder` or `qemu-ga`.
    pub agent: &'static str,
    /// More lines for the manifest.
    pub lines: &'static str,
}

impl Setup {
    pub const LOCAL: Self = Self {
        folder: ".",
        has_overlay: true,
        agent: "responder",
        lines: "",
    };
    pub const SHARED: Self = Self {
        folder: "shared",
        ..Self::LOCAL
    };
}

pub struct Recorder {
    heard: Arc<Mutex<Acknowledgements>>,
    disks: [String; 2],
}

impl Recorder {
    /// Writes `vm.yaml` on both hosts, and returns once its guest records on the source.
    pub fn start(pair: &Pair, setup: Setup) -> Self {
        let Setup {
            folder,
            agent,
            lines,
            ..
        } = setup;
        let host = &pair.source;
        for (name, text) in PROGRAMS {
            let name = format!("kit/{name}");
            host.write(&name, text);
            fs::set_permissions(host.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        host.command("mkfs.ext4 -q -O ^has_journal -d kit shared/kit.img 2M")
            .ok();
        for image in ["base.img", "second.img"] {
            host.command("mkfs.ext4 -q -b 4096")
                .arg(format!("{folder}/{image}"))
                .arg("512M")
                .ok();
        }
        let (first, base) = if setup.has_overlay {
            ("first.qcow2", format!("base: {folder}/base.img"))
        } else {
            ("base.img", String::new())
        };
        let kernel = guests::build("busybox");
        let root = private_root(host);
        let (kernel, root) = (kernel.display(), root.display());
        let console = guests::console();
        pair.manifest(&format!(
            "\
compute: {{vcpus: 1, memory_bytes: 192MiB}}
boot:
  kernel: {kernel}/kernel
  initramfs: {kernel}/initramfs
  cmdline: console={console} {KERNEL_OPTIONS} root=/dev/vda kit=/dev/vdb agent={agent}
storage:
  - {{id: root, uri: {root}, read_only: true}}
  - {{id: kit, uri: shared/kit.img, read_only: true}}
  - {{id: first, uri: {folder}/{first}, {base}}}
  - {{id: second, uri: {folder}/second.img}}
networks: [{{id: lan, bridge: br0}}]
cloud_init: {{user_data: '#!/seed'}}
vsock: {{agent: {{}}}}
{lines}"
        ));
        let recorder = Self {
            heard: listen(),
            disks: [first, "second.img"].map(|name| format!("{folder}/{name}")),
        };
        host.cli("run --detach vm.yaml").ok();
        recorder.await_more();
        host.cli("wait vm --for agent").ok();
        recorder
    }

    /// Waits for the first record that is acknowledged after `forget`, and returns its number.
    pub fn await_first(&self) -> usize {
        self.await_more();
        self.heard().first.unwrap()
    }

    /// Waits until the guest has acknowledged some more records, and returns the last one's number.
    #[track_caller]
    pub fn await_more(&self) -> usize {
        let before = self.heard().count;
        eventually("the guest acknowledges records", || {
            self.heard().count > before + 3
        });
        self.acknowledged()
    }

    fn acknowledged(&self) -> usize {
        self.heard().number
    }

    pub fn boot(&self) -> String {
        self.heard().boot
    }

    /// Fails if the guest has ever found fewer records on its disks than it had acknowledged.
    #[track_caller]
    pub fn assert_never_went_back(&self) {
        let repeated = self.heard().repeated;
        assert!(repeated.is_empty(), "these records were lost: {repeated:?}");
    }

    /// Forgets all acknowledgements so far. Call this before a restore, after which the guest
    /// rightly repeats numbers.
    pub fn forget(&self) {
        *self.heard.lock().unwrap() = Acknowledgements::default();
    }

    /// Fails unless the disks of the stopped VM have every record that has been acknowledged.
    #[track_caller]
    pub fn assert_none_lost(&self, host: &Host) {
        self.assert_never_went_back();
        for name in &self.disks {
            let count = count_records(host, Path::new(name));
            assert!(count >= self.acknowledged(), "{name} has only {count}");
        }
    }

    fn heard(&self) -> Acknowledgements {
        self.heard.lock().unwrap().clone()
    }
}

/// The path of a copy of the root image that only this test uses. The VMM's lock on the cached
/// image would keep other tests' QEMU from opening that.
fn private_root(host: &Host) -> PathBuf {
    let cached = guests::build("debian").join("root.img");
    if is_in_outer_guest() {
        return cached;
    }
    host.command("cp").arg(cached).arg("shared/root.img").ok();
    "shared/root.img".into()
}

/// Collects the guest's acknowledgements in a thread, which ends once the result has been dropped.
fn listen() -> Arc<Mutex<Acknowledgements>> {
    let socket = UdpSocket::bind((TEST_ADDRESS, PORT)).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(1)))
        .unwrap();
    let heard = Arc::new(Mutex::new(Acknowledgements::default()));
    let weak = Arc::downgrade(&heard);
    std::thread::spawn(move || {
        let mut buffer = [0; 100];
        while let Some(heard) = weak.upgrade() {
            let Ok(length) = socket.recv(&mut buffer) else {
                continue;
            };
            let text = str::from_utf8(&buffer[..length]).unwrap();
            let (number, boot) = text.split_once(' ').unwrap();
            let number = number.parse().unwrap();
            let mut heard = heard.lock().unwrap();
            // Within one boot, a migration may deliver a packet late or twice.
            if number <= heard.number && boot != heard.boot {
                heard.repeated.push(number);
            }
            heard.first.get_or_insert(number);
            heard.number = number.max(heard.number);
            heard.boot = boot.to_owned();
            heard.count += 1;
        }
    });
    heard
}

/// Counts the whole records on a disk, as qemu-img and e2fsprogs read it. Fails if a record is
/// missing or damaged, or if the file system needs more repair than a replay of its journal.
#[track_caller]
pub fn count_records(host: &Host, disk: &Path) -> usize {
    let on_disk = |program: &str| -> Cmd { host.command(program).arg(disk) };
    if disk.extension().is_some_and(|format| format == "qcow2") {
        // An image that the VMM has not closed is marked as dirty, and its next user rebuilds its
        // reference counts. So such an image is repaired here too. `qemu-img check` exits with 3
        // for leaked clusters, which lose no data.
        let copy = "judged.qcow2";
        on_disk("cp").arg(copy).ok();
        let info = host.command("qemu-img info --output=json").arg(copy).json();
        let repair = if info["dirty-flag"] == true {
            "-r all"
        } else {
            ""
        };
        let check = host.command("qemu-img check").words(repair).arg(copy).run();
        assert!(matches!(check.code, Some(0 | 3)), "{}", check.text());
    }
    on_disk("qemu-img convert -O raw").arg("judged.img").ok();
    let replay = host.command("e2fsck -p -E journal_only judged.img").run();
    assert!(matches!(replay.code, Some(0 | 1)), "{}", replay.text());
    host.command("e2fsck -fn judged.img").ok();
    let read = host.command("debugfs judged.img -R").arg("cat records");
    let bytes = read.exits(0).stdout;
    let (records, _) = bytes.as_chunks::<RECORD_BYTES>();
    for (index, record) in records.iter().enumerate() {
        let expected = format!("{:015}\n", index + 1).repeat(RECORD_BYTES / 16);
        assert!(*record == expected.as_bytes(), "record {}", index + 1);
    }
    records.len()
}
