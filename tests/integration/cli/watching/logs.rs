//! `logs`: what it shows, where that is kept, and for how long.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use super::vm::{print, running, start};
use crate::cli::inspect::assert_no_runtime_files;
use crate::cli::set_up::host_with_release;
use crate::rig::terminal::Terminal;
use crate::rig::{Host, Test, eventually, files_below};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_console_in_a_file_is_followed_and_kept_short,
        an_earlier_releases_log_shows_a_failure_and_is_cut_at_the_next_start;
        [SerialPort]
        the_console_is_kept_across_reboots_and_for_two_runs,
        control_characters_are_harmless_unless_raw_output_is_asked_for,
        following_ends_with_the_vm_or_with_its_reader,
        following_shows_the_rest_of_its_run_and_nothing_of_the_next,
        a_failed_start_leaves_the_last_runs_logs,
        our_steps_are_among_the_vmms_events,
        the_users_own_event_monitor_is_left_alone_and_shown,
        no_guest_makes_its_logs_outgrow_their_limit,
        the_console_reaches_a_disk_only_if_the_user_asks,
        a_log_that_is_not_kept_is_explained,
    ]
}

const MIB: u64 = 1 << 20;

/// The room that the files in a folder take, in which holes do not count.
fn room_taken(folder: &Path) -> u64 {
    let files = files_below(folder);
    let sizes = files.iter().filter_map(|file| file.symlink_metadata().ok());
    sizes.map(|file| file.blocks() * 512).sum()
}

fn event_names(host: &Host, flags: &str) -> Vec<String> {
    let lines = host.cli("logs vm --events --json").words(flags).ok();
    let name_of = |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        assert!(
            event["at"].is_string() && event["timestamp"]["secs"].is_u64(),
            "{event}"
        );
        format!("{}.{}", event["source"], event["event"]).replace('"', "")
    };
    lines.lines().map(name_of).collect()
}

fn the_console_is_kept_across_reboots_and_for_two_runs() {
    for release in [53, 54] {
        let host = host_with_release(release);
        host.manifest("vm", "");
        start(&host);
        assert_has!(host.cli("logs vm --previous").fails(), "before its latest");
        print(&host, "first run\n");
        host.order("vm", "vm.reboot");
        host.await_logged("vm", "boot 2");
        host.cli("stop vm").ok();
        let whole = "serial, boot 1\nfirst run\nserial, boot 2\n";
        assert_eq!(host.cli("logs vm").ok(), whole);
        for file in files_below(host.runtime()) {
            assert_eq!(file.metadata().unwrap().mode() & 0o077, 0, "{file:?}");
        }

        start(&host);
        assert_eq!(host.cli("logs vm").ok(), "serial, boot 1\n");
        assert_eq!(host.cli("logs vm --previous").ok(), whole);
        assert_has!(
            host.cli("logs vm --previous --vmm").ok(),
            "VM guest exit event"
        );
        host.cli("stop vm").ok();
        host.cli("rm vm").ok();
        assert_no_runtime_files(&host);
    }
}

fn control_characters_are_harmless_unless_raw_output_is_asked_for() {
    let host = running("");
    let hostile = "\x1b]0;title\x07\x1b[31mred\x1b[6n\rover\u{202e}\r\nend";
    print(&host, hostile);
    let plain = "serial, boot 1\nred\nover\\u{202e}\nend\n";
    assert_eq!(host.cli("logs vm").ok(), plain);
    assert_eq!(
        host.cli("logs vm --raw").ok(),
        format!("serial, boot 1\n{hostile}")
    );

    let json = host.cli("logs vm --json").ok();
    let lines = json
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(
        lines.map(|line| line["line"].clone()).eq(plain.lines()),
        "{json}"
    );

    host.cli("stop vm").ok();
    for command in ["info vm", "doctor vm", "wait vm"] {
        let text = host.cli(command).run().text();
        assert_has!(text, "red", "end");
        assert!(
            !text.contains(['\x1b', '\x07', '\r', '\u{202e}']),
            "{text:?}"
        );
    }
}

fn following_ends_with_the_vm_or_with_its_reader() {
    let host = running("");
    let first_line = host
        .command("sh -c")
        .arg("ch-odorobo logs -f vm | head -n 1");
    assert_eq!(first_line.ok(), "serial, boot 1\n");

    let mut console = Terminal::run(host.cli("logs vm --follow"));
    let mut events = Terminal::run(host.cli("logs vm --follow --events"));
    console.await_text("boot 1");
    events.await_text("vm.booted");
    print(&host, "login: ");
    console.await_text("login: ");
    host.cli("stop vm").ok();
    assert!(console.process.wait().success() && events.process.wait().success());
    events.await_text("vmm.shutdown");
    assert_eq!(console.screen().matches("boot 1").count(), 1);
}

fn following_shows_the_rest_of_its_run_and_nothing_of_the_next() {
    let host = running("");
    let mut follower = Terminal::run(host.cli("logs vm --follow"));
    follower.await_text("boot 1");
    follower.process.signal(Signal::STOP);
    print(&host, "last words\n");
    host.cli("restart vm").ok();
    print(&host, "next run\n");
    follower.process.signal(Signal::CONT);
    assert!(follower.process.wait().success());
    follower.await_text("last words");
    assert_eq!(follower.screen(), "serial, boot 1\r\nlast words\r\n");
}

fn a_failed_start_leaves_the_last_runs_logs() {
    let host = running("");
    print(&host, "Kernel panic\n");
    host.cli("stop --force vm").ok();
    let exit = host.await_exit("vm");
    host.script("refuses", "echo no luck >&2; exit 1");
    for _ in 0..2 {
        let start = host.cli("run -d vm.yaml").env("ODOROBO_VMM", "bin/refuses");
        assert_has!(start.fails(), "with exit status: 1", "VMM: no luck");
    }
    assert_has!(host.cli("logs vm").ok(), "Kernel panic");
    assert_eq!(host.await_exit("vm"), exit);
}

fn our_steps_are_among_the_vmms_events() {
    let host = running(
        "cloud_init: {user_data: '#!/SECRET'}\nvsock: {guest_cid: 42}\n\
         storage: [{id: root, uri: root.raw, size: 1MiB}]",
    );
    host.edit("vm.yaml", "SECRET", "SECRET2");
    host.edit("vm.yaml", "size: 1MiB", "size: 2MiB");
    host.cli("apply vm.yaml --live --dry-run").run();
    host.cli("apply vm.yaml --live --reboot=hard").ok();
    host.cli("stop vm").ok();

    let mut names = event_names(&host, "");
    // Two processes write the second boot and the change that it applies, so their order is not
    // fixed.
    names[6..8].sort();
    assert_eq!(
        names.join(" "),
        "odorobo.cid-leased odorobo.seed-built vmm.starting vm.booted odorobo.seed-staged \
         odorobo.change-applied odorobo.change-applied vm.booted vmm.shutdown"
    );
    let text = host.cli("logs vm --events").ok();
    assert_has!(
        text,
        "odorobo.cid-leased  cid=42",
        "what=disks",
        "digest=sha256:"
    );
    assert!(!text.contains("SECRET"), "{text}");
}

fn the_users_own_event_monitor_is_left_alone_and_shown() {
    let host = running("vsock: {}\nvmm_args: [--event-monitor, path=own-events]");
    assert_has!(host.read("own-events"), "\"booted\"");
    let mut names = event_names(&host, "");
    names.sort();
    assert_eq!(names, ["odorobo.cid-leased", "vm.booted", "vmm.starting"]);

    host.cli("restart vm").ok();
    let earlier = host.cli("logs vm --events --previous").exits(0);
    assert_has!(earlier.stderr, "--event-monitor takes the VMM's own events");
}

fn no_guest_makes_its_logs_outgrow_their_limit() {
    let host = Host::idle();
    host.manifest("vm", "");
    // This VMM floods its output and its events before it starts. A write would fail while a pipe
    // is full, so it waits for room before each.
    host.write(
        "flood.py",
        r#"
import os, select, sys
events = int(sys.argv[sys.argv.index("--event-monitor") + 1].removeprefix("fd="))
event = b'{\n"source": "virtio-device", "event": "' + b"reset" * 400 + b'"\n}\n\n'
for descriptor, text in [(2, b"warning " * 250 + b"\n"), (events, event)]:
    for _ in range(1000):
        select.select([], [descriptor], [])
        os.write(descriptor, text)
os.execv("bin/cloud-hypervisor", ["cloud-hypervisor"] + sys.argv[1:])
"#,
    );
    host.script("floods", r#"exec /usr/bin/python3 flood.py "$@""#);
    for _ in 0..2 {
        host.cli("run -d vm.yaml")
            .env("ODOROBO_VMM", "bin/floods")
            .ok();
        host.await_logged("vm", "boot 1");
        let mut console = host.type_at_console("vm", "");
        let mut echo = console.try_clone().unwrap();
        std::thread::spawn(move || io::copy(&mut echo, &mut io::sink()));
        console
            .write_all(&b"0123456789abcde\n".repeat(5 << 16))
            .unwrap();
        console.write_all(b"the end\n").unwrap();
        host.await_logged("vm", "the end");
        host.cli("stop vm").ok();
    }
    let room = room_taken(host.runtime());
    assert!((2 * MIB..6 * MIB).contains(&room), "{room}");
    assert!(host.cli("logs vm").ok().len() as u64 >= MIB);
    assert_eq!(
        event_names(&host, "--previous").last().unwrap(),
        "vmm.shutdown"
    );
}

/// The stand-in does not open the file, so this test writes it as the VMM would.
fn a_console_in_a_file_is_followed_and_kept_short() {
    let host = Host::idle();
    host.manifest("vm", "boot: {kernel: tiny.elf, cmdline: console=hvc0}");
    host.cli("run --detach vm.yaml").ok();
    let path = host.vm_folder("vm").join("console.log");
    for boot in ["first boot\n", "second, longer boot\n"] {
        fs::write(&path, boot).unwrap();
        host.await_logged("vm", boot);
    }
    assert_eq!(
        host.cli("logs vm").ok(),
        "first boot\nsecond, longer boot\n"
    );

    fs::write(&path, "0123456789abcde\n".repeat(1 << 20) + "the end\n").unwrap();
    host.await_logged("vm", "the end");
    eventually("the file has a hole", || {
        room_taken(host.runtime()) < 4 * MIB
    });
    host.cli("stop --force vm").ok();

    // Without a monitor the file itself is shown, and its end is kept at the next start.
    host.register("vm").ok();
    fs::write(&path, "unwatched\n").unwrap();
    assert_eq!(host.cli("logs vm").ok(), "unwatched\n");
    host.register("vm").ok();
    assert_eq!(host.cli("logs vm --previous").ok(), "unwatched\n");
}

fn the_console_reaches_a_disk_only_if_the_user_asks() {
    let mut host = Host::idle();
    host.unset_env("ODOROBO_STAND_IN_LOG");
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    host.set_env("ODOROBO_RUNTIME_DIR", on_disk.path());
    let is_on_disk = |host: &Host| {
        let mut grep = host.command("grep -rq SECRET .").arg(on_disk.path());
        grep.run().succeeded()
    };
    host.manifest("vm", "");
    start(&host);
    print(&host, "SECRET 1\n");
    assert!(!is_on_disk(&host));
    host.cli("stop vm").ok();

    let unusable = host.cli("run -d vm.yaml").env("ODOROBO_LOG_DIR", "vm.yaml");
    assert_has!(unusable.fails(), "vm.yaml", "set ODOROBO_LOG_DIR");
    host.cli("run -d vm.yaml")
        .env("ODOROBO_LOG_DIR", "logs")
        .ok();
    host.await_logged("vm", "boot 1");
    print(&host, "SECRET 2\n");
    host.cli("stop vm").ok();
    assert!(is_on_disk(&host));

    // This is what a reboot of the host does.
    fs::remove_dir_all(on_disk.path().join("vms")).unwrap();
    assert_has!(host.cli("logs vm").ok(), "SECRET 2");
    assert_has!(host.cli("logs vm --previous").ok(), "SECRET 1");
    assert_eq!(host.await_exit("vm")["reason"], "stopped");

    let moved = host.cli("run -d vm.yaml").exits(0).stderr;
    assert_has!(moved, "into memory", "set ODOROBO_LOG_DIR");
    assert_has!(host.cli("logs vm --previous").ok(), "SECRET 2");
    assert!(!is_on_disk(&host));
    host.cli("restart vm").env("ODOROBO_LOG_DIR", "logs").ok();
    host.cli("stop vm").ok();
    host.cli("rm vm").ok();
    assert_eq!(fs::read_dir(host.path("logs")).unwrap().count(), 0);
}

fn a_log_that_is_not_kept_is_explained() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    let vmm = host.start("vm", "");
    for flag in ["", "--vmm"] {
        assert_has!(
            host.cli("logs vm").words(flag).fails(),
            "had no monitor",
            "run --detach"
        );
    }
    let events = host.cli("logs vm --events").exits(0).text();
    assert_has!(events, "odorobo.cid-leased", "had no monitor");
    drop(vmm);

    for (flags, effect) in [
        ("--serial file=own.log", "own.log"),
        ("--serial off", "--serial turns it off"),
        ("--serial null --console off", "--serial throws"),
        (
            "--serial off --console pty",
            "--console puts it on a pseudo",
        ),
    ] {
        host.cli("run -d vm.yaml --").words(flags).ok();
        for command in ["logs vm", "console vm"] {
            assert_has!(host.cli(command).fails(), effect, "remove --");
        }
        host.cli("stop vm").ok();
    }
    fs::remove_dir_all(host.runtime().join("vms")).unwrap();
    assert_has!(
        host.cli("logs vm").fails(),
        "no log of vm is left",
        "ODOROBO_LOG_DIR"
    );
    host.cli("logs vm --vmm --events").exits(2);
}

fn an_earlier_releases_log_shows_a_failure_and_is_cut_at_the_next_start() {
    let host = Host::idle();
    host.manifest("vm", "");
    host.register("vm").ok();
    let folder = host.vm_folder("vm");
    fs::remove_file(folder.join("start.json")).unwrap();
    let failure = "cloud-hypervisor: 1s: <vcpu0> ERROR:cpu.rs:1 -- VCPU generated error: X\r\n";
    let warnings = format!("{}\n", "warning ".repeat(100)).repeat(3000);
    fs::write(folder.join("vmm.log"), warnings + failure).unwrap();
    assert_eq!(host.await_exit("vm")["reason"], "failed");
    assert_has!(
        host.cli("logs vm --events").exits(0).stderr,
        "had no monitor"
    );

    start(&host);
    assert_eq!(
        host.observed("vm")["last_exit"]["detail"],
        "VCPU generated error: X"
    );
    assert!(room_taken(host.runtime()) < MIB);
}
