//! Copies to and from a real guest with `cp` and with `scp`, through the same vsock.

use std::env::consts::ARCH;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::report::{self, Target};
use crate::setup::{Bench, MIB, run};
use crate::timing::{medians, time};

const ROUNDS: usize = 5;
const LARGE_FILE_SIZE: usize = 64 * MIB;
const SMALL_FILES: usize = 300;
const SMALL_FILE_SIZE: usize = 4096;

/// scp shares one connection, so that its logins are not timed.
const SSH_OPTIONS: &str = "\
User debian
IdentityFile key
BatchMode yes
ControlMaster auto
ControlPath control
ControlPersist 10m
";

pub fn measure(bench: &Bench) {
    let _guest = Guest::boot(bench);
    write_random("large-file", LARGE_FILE_SIZE);
    fs::create_dir("small-files").unwrap();
    for number in 0..SMALL_FILES {
        write_random(&format!("small-files/{number}"), SMALL_FILE_SIZE);
    }

    for (name, what) in [("large-file", "64 MiB"), ("small-files", "300 files")] {
        let to_guest = |program: &str, folder: &str| {
            run(bench.command(&format!("ch-odorobo exec guest rm -rf {folder}/{name}")));
            time(bench.command(&format!("{program} -r {name} guest:{folder}")))
        };
        compare(&format!("cp of {what} to a guest, against scp"), to_guest);

        let from_guest = |program: &str, folder: &str| {
            run(bench.command("rm -rf back"));
            let took = time(bench.command(&format!("{program} -r guest:{folder}/{name} back")));
            run(bench.command(&format!("diff -r {name} back")));
            took
        };
        compare(
            &format!("cp of {what} from a guest, against scp"),
            from_guest,
        );
    }
}

/// `copy` takes a program, and its folder in the guest.
fn compare(measure: &str, copy: impl Fn(&str, &str) -> f64) {
    let mut ours = || copy("ch-odorobo cp", "/root");
    let mut scp = || copy("scp -F config", "/home/debian");
    let [ours, scp] = medians(ROUNDS, [&mut ours, &mut scp]);
    report::ratio(measure, ours, scp, Some(Target::AtMost(1.0)));
}

fn write_random(name: &str, size: usize) {
    let mut bytes = vec![0; size];
    let mut random = fs::File::open("/dev/urandom").unwrap();
    random.read_exact(&mut bytes).unwrap();
    fs::write(name, bytes).unwrap();
}

/// The VM `guest`, which is stopped when this is dropped.
struct Guest<'a>(&'a Bench);

impl<'a> Guest<'a> {
    fn boot(bench: &'a Bench) -> Self {
        let build = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/guests/build");
        let cache = PathBuf::from(output_of(Command::new(build).args([ARCH, "stock-13"])).trim());
        let mut make_key = bench.command("ssh-keygen -q -t ed25519 -f key -N");
        make_key.arg("");
        run(make_key);
        write_manifest(&cache.join("stock-13"));

        let stand_in = std::env::current_exe()
            .unwrap()
            .with_file_name("qemu-stand-in");
        let vmm = std::env::var_os("ODOROBO_BENCH_VMM").unwrap_or(stand_in.into());
        let tools = cache.join("../tools/bin");
        let mut start = bench.command("ch-odorobo run --detach guest.yaml");
        start.env("ODOROBO_VMM", vmm);
        start.env("PATH", format!("/usr/sbin:/usr/bin:{}", tools.display()));
        run(start);
        let guest = Self(bench);

        run(bench.command("ch-odorobo wait guest --timeout 30m"));
        let stanza = output_of(&mut bench.command("ch-odorobo ssh-config guest"));
        fs::write("config", stanza + SSH_OPTIONS).unwrap();
        run(bench.command("ssh -F config guest true"));
        guest
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        run(self.0.command("ch-odorobo stop --force guest"));
    }
}

fn write_manifest(image: &Path) {
    let image = image.display();
    let key = fs::read_to_string("key.pub").unwrap();
    let console = if ARCH == "aarch64" {
        "ttyAMA0"
    } else {
        "ttyS0"
    };
    let manifest = format!(
        "api_version: 1
desired:
  metadata: {{name: guest}}
  compute: {{vcpus: 1, memory_bytes: 1GiB}}
  storage: [{{id: root, uri: guest.qcow2, base: {image}/root.img}}]
  boot:
    kernel: {image}/kernel
    initramfs: {image}/initramfs
    cmdline: root=LABEL=root rw console={console} quiet
  cloud_init: {{ssh_authorized_keys: [{}]}}
  vsock: {{agent: {{builtin: true}}}}
",
        key.trim()
    );
    fs::write("guest.yaml", manifest).unwrap();
}

fn output_of(command: &mut Command) -> String {
    let output = command
        .stdout(Stdio::piped())
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(output.status.success(), "{command:?}");
    String::from_utf8(output.stdout).unwrap()
}
