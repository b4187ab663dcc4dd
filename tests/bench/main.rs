//! The benchmark behind `scripts/bench`. Rivals take turns within each round, and medians are compared.
//!
//! Arguments pick among `seed`, `restart`, `allocate`, `scale` and `memory`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../integration/rig/tiny_guest.rs"]
mod tiny_guest;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

struct Bench {
    programs: PathBuf,
    work: tempfile::TempDir,
    runtime: tempfile::TempDir,
}

fn main() {
    let programs = std::env::var_os("ODOROBO_TEST_PROGRAMS").expect("run scripts/bench");
    let programs = fs::canonicalize(programs).unwrap();
    let bench = Bench {
        programs,
        work: tempfile::tempdir().unwrap(),
        runtime: tempfile::tempdir_in("/dev/shm").unwrap(),
    };
    std::env::set_current_dir(bench.work.path()).unwrap();
    fs::write("tiny.elf", tiny_guest::elf()).unwrap();
    fs::write("meta-data", "instance-id: bench\nlocal-hostname: bench\n").unwrap();
    write_payload("user-data", 1000);
    write_manifest("vm", "user-data");

    type Part = fn(&Bench);
    let parts: [(&str, Part); 5] = [
        ("seed", seed),
        ("restart", restart),
        ("allocate", allocate),
        ("scale", scale),
        ("memory", memory),
    ];
    let picked: Vec<_> = std::env::args().skip(1).collect();
    parts
        .iter()
        .filter(|(name, _)| picked.is_empty() || picked.iter().any(|pick| pick == name))
        .for_each(|(_, part)| part(&bench));
}

/// A cloud-config of about `size` bytes, in many small nodes.
fn write_payload(name: &str, size: usize) {
    let files: String = (0..size / 64)
        .map(|n| format!("- {{path: /etc/file-{n:08}, content: some text for this file}}\n"))
        .collect();
    fs::write(name, format!("#cloud-config\nwrite_files:\n{files}")).unwrap();
}

fn write_manifest(name: &str, payload: &str) {
    let desired = format!(
        "metadata: {{name: {name}}}, compute: {{vcpus: 1, memory_bytes: 64M}}, boot: {{kernel: tiny.elf}}, vsock: {{}}, \
         cloud_init: {{user_data: {{file: {payload}}}}}"
    );
    fs::write(
        format!("{name}.yaml"),
        format!("{{api_version: 1, desired: {{{desired}}}}}"),
    )
    .unwrap();
}

impl Bench {
    /// One of our programs, another by its path, or one on PATH. Our VMM ends at once, unless the caller names another.
    fn command(&self, words: &str) -> Command {
        let mut words = words.split_whitespace();
        let program = words.next().unwrap();
        let mut command = Command::new(
            Some(self.programs.join(program))
                .filter(|path| path.exists())
                .unwrap_or(program.into()),
        );
        // Copying a large environment would be timed too.
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin");
        command
            .args(words)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
            .env("ODOROBO_STATE_DIR", "state")
            .env("ODOROBO_RUNTIME_DIR", self.runtime.path())
            .env("ODOROBO_VMM", "/bin/true");
        command
    }

    fn time(&self, words: &str) -> f64 {
        time(&mut self.command(words))
    }
}

/// Milliseconds.
fn time(command: &mut Command) -> f64 {
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    start.elapsed().as_secs_f64() * 1000.0
}

fn medians(rounds: usize, rivals: &mut [&mut dyn FnMut() -> f64]) -> Vec<f64> {
    let mut samples = vec![Vec::new(); rivals.len()];
    for round in 0..rounds {
        for turn in (0..rivals.len())
            .map(|turn| (turn + round) % samples.len())
            .collect::<Vec<_>>()
        {
            samples[turn].push(rivals[turn]());
        }
    }
    samples
        .iter_mut()
        .map(|times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1)
        .collect()
}

fn report(measure: &str, detail: String, value: f64, bar: &str, holds: bool) {
    println!(
        "{measure:44} {detail:26} {value:6.2}  {bar:14} {}",
        if holds { "holds" } else { "MISSED" }
    );
}

fn report_ratio(measure: &str, ours: f64, base: f64, most: f64) {
    report(
        measure,
        format!("{ours:.2} ms / {base:.2} ms"),
        ours / base,
        &format!("at most {most}"),
        ours / base <= most,
    );
}

fn seed(bench: &Bench) {
    let fresh = |words: &'static [&'static str]| {
        move || {
            let _ = fs::remove_file("image");
            words.iter().map(|words| bench.time(words)).sum()
        }
    };
    let times = medians(
        101,
        &mut [
            &mut fresh(&["ch-odorobo seed vm.yaml -o image"]),
            &mut fresh(&["cloud-localds image user-data meta-data"]),
            &mut fresh(&["genisoimage -quiet -o image -V cidata -J -R user-data meta-data"]),
            &mut fresh(&[
                "/sbin/mkdosfs -n CIDATA -C image 1024",
                "mcopy -i image user-data meta-data ::",
            ]),
        ],
    );
    let detail = |rival: usize| format!("{:.2} ms / {:.2} ms", times[rival], times[0]);
    report(
        "seed: cloud-localds / ours",
        detail(1),
        times[1] / times[0],
        "at least 12",
        times[1] / times[0] >= 12.0,
    );
    for (rival, name) in [(2, "genisoimage"), (3, "mkdosfs and mcopy")] {
        println!(
            "{:44} {:26} {:6.2}",
            format!("seed: {name} / ours"),
            detail(rival),
            times[rival] / times[0]
        );
    }
}

/// Starts a VMM, and returns it with the milliseconds until the guest's first byte.
fn first_byte(mut command: Command) -> (Child, f64) {
    let start = Instant::now();
    let mut vmm = command
        .args(["--serial", "tty"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut byte = [0];
    vmm.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
    assert_eq!(byte, [tiny_guest::GREETING]);
    (vmm, start.elapsed().as_secs_f64() * 1000.0)
}

fn end(mut vmm: Child) {
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&vmm),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    vmm.wait().unwrap();
}

fn installed_vmm() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&path).find(|folder| folder.join("ch-remote").exists());
    found
        .map(|folder| folder.join("cloud-hypervisor"))
        .or_else(|| {
            println!("skipped: no VMM is installed");
            None
        })
}

/// The VMM by hand, with the devices that the manifest gives it and a ready-made seed.
fn by_hand(bench: &Bench, vmm: &Path) -> Command {
    let runtime = bench.runtime.path().display();
    bench.command(&format!(
        "{} --cpus boot=1 --memory size=64M --kernel tiny.elf --console off --api-socket path={runtime}/api \
         --disk path=image,image_type=raw,readonly=on,sparse=off --vsock cid=3,socket={runtime}/vsock",
        vmm.display()
    ))
}

fn through_front_end(bench: &Bench, vmm: &Path, manifest: &str) -> Command {
    let mut command = bench.command(&format!("cloud-hypervisor --odorobo-manifest {manifest}"));
    command.env("ODOROBO_VMM", vmm);
    command
}

fn restart(bench: &Bench) {
    let Some(vmm) = installed_vmm() else { return };
    bench.time("ch-odorobo seed vm.yaml -o image");
    let boot = |command| {
        let (vmm, time) = first_byte(command);
        end(vmm);
        time
    };
    let times = medians(
        201,
        &mut [
            &mut || boot(through_front_end(bench, &vmm, "vm.yaml")),
            &mut || boot(by_hand(bench, &vmm)),
        ],
    );
    report_ratio("restart: front end / by hand", times[0], times[1], 1.25);

    let Some(patched) = std::env::var_os("ODOROBO_BENCH_PATCHED").map(PathBuf::from) else {
        return println!("skipped: ODOROBO_BENCH_PATCHED names no VMM that carries the hook");
    };
    let hooked = || bench.command(&format!("{} --odorobo-manifest vm.yaml", patched.display()));
    let times = medians(
        201,
        &mut [&mut || boot(hooked()), &mut || boot(by_hand(bench, &vmm))],
    );
    report_ratio(
        "restart: patched VMM / stock VMM by hand",
        times[0],
        times[1],
        1.10,
    );
}

/// A registry of `count` VMs, each a copy of a real entry.
fn fill_registry(bench: &Bench, count: u32) -> String {
    let state = format!("state-{count}");
    time(
        bench
            .command("cloud-hypervisor --odorobo-manifest vm.yaml")
            .env("ODOROBO_STATE_DIR", &state),
    );
    let vms = Path::new(&state).join("registry/vms");
    let first = vms.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut record: serde_json::Value =
        serde_json::from_slice(&fs::read(first.join("record.json")).unwrap()).unwrap();
    for number in 1..count {
        let (id, cid) = (format!("{number:026}"), 3 + number * 20_011);
        (record["id"], record["cid"], record["name"]) =
            (id.clone().into(), cid.into(), format!("vm{number}").into());
        fs::create_dir(vms.join(&id)).unwrap();
        for (name, content) in [
            ("record.json".into(), record.to_string()),
            ("lease".into(), String::new()),
            (format!("cid-{cid}"), String::new()),
        ] {
            fs::write(vms.join(&id).join::<String>(name), content).unwrap();
        }
        std::os::unix::fs::symlink(&id, vms.with_file_name("cids").join(cid.to_string())).unwrap();
    }
    rustix::fs::syncfs(fs::File::open(&state).unwrap()).unwrap();
    state
}

fn allocate(bench: &Bench) {
    let first_start = |state: String| {
        let mut number = 0;
        move || {
            number += 1;
            write_manifest(&format!("new{number}"), "user-data");
            let run = |words: &str| {
                time(
                    bench
                        .command(&format!("{words} new{number}.yaml"))
                        .env("ODOROBO_STATE_DIR", &state),
                )
            };
            let took = run("cloud-hypervisor --odorobo-manifest");
            run("ch-odorobo rm");
            took
        }
    };
    let times = medians(
        41,
        &mut [
            &mut first_start(fill_registry(bench, 100_000)),
            &mut first_start(fill_registry(bench, 10)),
        ],
    );
    report_ratio("first start: 100,000 VMs / 10", times[0], times[1], 1.5);
}

fn scale(bench: &Bench) {
    let list = |state: String| {
        move || {
            time(
                bench
                    .command("ch-odorobo list")
                    .env("ODOROBO_STATE_DIR", &state),
            )
        }
    };
    let times = medians(
        9,
        &mut [
            &mut list(fill_registry(bench, 10_000)),
            &mut list(fill_registry(bench, 1000)),
        ],
    );
    report_ratio("list: 10,000 VMs / 1,000", times[0], times[1], 12.0);

    for (name, size) in [("large", 10 << 20), ("small", 1 << 20)] {
        write_payload(name, size);
        write_manifest(name, name);
    }
    let times = medians(
        9,
        &mut [
            &mut || bench.time("ch-odorobo check large.yaml"),
            &mut || bench.time("ch-odorobo check small.yaml"),
        ],
    );
    report_ratio("check: 10 MiB / 1 MiB", times[0], times[1], 12.0);
}

/// A `kB` line of a file in /proc, in MiB.
fn mebibytes(text: &str, key: &str) -> f64 {
    text.lines()
        .find_map(|line| {
            line.strip_prefix(key)?
                .trim()
                .strip_suffix(" kB")?
                .parse::<f64>()
                .ok()
        })
        .unwrap()
        / 1024.0
}

fn memory(bench: &Bench) {
    write_payload("large", 10 << 20);
    write_manifest("large", "large");
    let inline = format!(
        "|\n      {}",
        fs::read_to_string("large")
            .unwrap()
            .replace('\n', "\n      ")
    );
    let desired = "metadata: {name: inline}\n  compute: {vcpus: 1, memory_bytes: 64M}\n  boot: {kernel: tiny.elf}";
    fs::write(
        "inline.yaml",
        format!("api_version: 1\ndesired:\n  {desired}\n  cloud_init:\n    user_data: {inline}"),
    )
    .unwrap();
    for (name, what, payload) in [
        ("vm", "1 kB", 0.0),
        ("large", "10 MiB file", 10.0),
        ("inline", "10 MiB inline", 10.0),
    ] {
        let front_end = bench.programs.join("cloud-hypervisor");
        bench.time(&format!(
            "/usr/bin/time -o peak -f %M {} --odorobo-manifest {name}.yaml",
            front_end.display()
        ));
        let peak = fs::read_to_string("peak")
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            / 1024.0;
        let most = 8.0 + 3.0 * payload;
        report(
            &format!("peak MiB before the hand-over: {what}"),
            String::new(),
            peak,
            &format!("at most {most}"),
            peak <= most,
        );
    }

    let Some(vmm) = installed_vmm() else { return };
    bench.time("ch-odorobo seed large.yaml -o image");
    let kept = |command| {
        let (vmm, _) = first_byte(command);
        let own = mebibytes(
            &fs::read_to_string(format!("/proc/{}/status", vmm.id())).unwrap(),
            "RssAnon:",
        );
        let descriptors = fs::read_dir(format!("/proc/{}/fd", vmm.id()))
            .unwrap()
            .flatten()
            .map(|entry| entry.path());
        let ours = descriptors.filter(|path| {
            path.read_link()
                .is_ok_and(|target| target.to_string_lossy().contains("odorobo-seed"))
        });
        let seed: u64 = ours
            .map(|path| std::os::unix::fs::MetadataExt::blocks(&path.metadata().unwrap()))
            .max()
            .unwrap_or(0);
        end(vmm);
        (own, seed as f64 / 2048.0)
    };
    let ((with_us, seed), (without, _)) = (
        kept(through_front_end(bench, &vmm, "large.yaml")),
        kept(by_hand(bench, &vmm)),
    );
    report(
        "MiB kept beside a 10 MiB payload's seed",
        format!("the seed: {seed:.2} MiB"),
        with_us - without,
        "none",
        with_us - without < 0.1,
    );
}
