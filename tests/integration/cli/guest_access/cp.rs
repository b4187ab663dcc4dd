//! `cp`, with the real responder and with a guest that lies.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::vm::{serve_responder, start_vm, with_responder};
use crate::cli::mock;
use crate::rig::terminal::Terminal;
use crate::rig::{Cmd, Host, Test, eventually, sample_tree};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_tree_goes_there_and_back_unchanged,
        the_target_is_chosen_as_cp_chooses_it,
        a_mistake_is_named_and_changes_nothing,
        a_disk_or_a_base_is_never_replaced,
        a_broken_copy_leaves_the_old_file,
        ctrl_c_ends_a_copy_with_a_bar_and_leaves_nothing,
        names_from_a_guest_stay_in_the_target_folder;
        [Root] a_replaced_file_keeps_its_owner;
        [Native] memory_does_not_grow_with_the_file
    ]
}

/// A command that runs a script. In it, `$G` is the folder `guest` in the form `vm:PATH`, which
/// `ch-odorobo cp` takes.
fn shell(host: &Host, script: &str) -> Cmd {
    std::fs::create_dir_all(host.path("guest")).unwrap();
    let guest = format!("vm:{}", host.path("guest").display());
    host.command("sh -ec").arg(script).env("G", guest)
}

/// The temporary files that copies have not yet renamed or removed, one a line.
fn drafts(host: &Host) -> String {
    host.command("find . -name .odorobo-*").ok()
}

fn a_tree_goes_there_and_back_unchanged() {
    let (host, _processes) = with_responder();
    sample_tree::make(&host);
    let odd_entries = r#"
        echo latin >"tree/$(printf 'caf\351')"
        mkdir tree/many
        (cd tree/many && touch $(seq 1500))
        mkfifo tree/pipe"#;
    shell(&host, odd_entries).ok();

    let there = shell(&host, "ch-odorobo cp -r tree $G").exits(0);
    assert_has!(
        there.text(),
        "/guest/tree, and skipped 1",
        "tree/pipe is skipped"
    );
    host.command("rm tree/pipe").ok();
    let back = shell(&host, "ch-odorobo cp -r --json $G/tree back").json();
    assert_eq!(
        [&back["files"], &back["folders"], &back["links"]],
        [1507, 5, 2]
    );
    sample_tree::assert_same(&host, "guest/tree");
    sample_tree::assert_same(&host, "back");
}

fn the_target_is_chosen_as_cp_chooses_it() {
    let (host, _processes) = with_responder();
    let set_up = "
        rm -rf guest/* real; mkdir real
        for side in guest real; do
            mkdir -p $side/dir/sub $side/there/dir
            echo new >$side/file; echo in >$side/dir/sub/inner; echo old >$side/there/old
            chmod 711 $side/there; ln -s there/old $side/to-old; ln -s there $side/to-there
        done";
    let list = |side: &str| {
        let find = r"find . -printf '%p %y %m %l\n' -type f -exec cat {} \;";
        shell(&host, &format!("cd {side}; {find} | sort")).ok()
    };
    for (source, target) in [
        ("file", "new"),
        ("file", "there"),
        ("file", "there/"),
        ("file", "there/old"),
        ("file", "to-old"),
        ("file", "to-there"),
        ("dir", "new"),
        ("dir", "new/"),
        ("dir/", "there"),
        ("dir/.", "there"),
        ("to-there", "dir"),
    ] {
        for ours in [
            format!("guest/{source} $G/{target}"),
            format!("$G/{source} guest/{target}"),
        ] {
            let script =
                format!("{set_up}\ncp -RH real/{source} real/{target}\nch-odorobo cp -r {ours}");
            shell(&host, &script).ok();
            assert_eq!(list("guest"), list("real"), "{ours}");
        }
    }
}

fn a_mistake_is_named_and_changes_nothing() {
    let (host, _processes) = with_responder();
    shell(
        &host,
        "mkdir dir; echo a >file; cd guest; mkdir -p dir in/file; echo b >file; mkfifo pipe; ln -s /proc/self/fd/1 to-stdout",
    )
    .ok();
    let list = || shell(&host, "find dir file guest -printf '%p %y %s\n'").ok();
    let before = list();
    for (arguments, code, expected) in [
        ("file other", 2, "neither path is in a guest"),
        ("$G/a $G/b", 2, "both paths are in a guest"),
        ("'' $G", 2, "a path is empty"),
        ("$G/file -", 2, "- is a stream"),
        ("$G/file /dev/fd/5 5>>file", 2, "is a stream"),
        ("$G/file guest/to-stdout", 1, "it exists, and is not a file"),
        ("\"$G/fi*\" .", 1, "no wildcard is expanded"),
        ("file vn:/a", 1, "did you mean vm?"),
        ("file me@$G", 1, "leave the user out"),
        ("absent $G", 1, "absent does not exist"),
        ("$G/absent .", 1, "/guest/absent does not exist"),
        ("dir $G", 1, "add -r"),
        ("$G/dir .", 1, "add -r"),
        ("file $G/absent/", 1, "there is no folder vm:"),
        ("file $G/absent/a", 1, "/absent/a: No such file"),
        ("$G/file absent/a", 1, "cannot write absent/a: No such file"),
        ("file $G/pipe", 1, "it exists, and is not a file"),
        ("$G/file guest/pipe", 1, "it exists, and is not a file"),
        ("file $G/in", 1, "it exists, and is not a file"),
        ("-r dir $G/file", 1, "it exists, and is not a folder"),
        ("$G/pipe .", 1, "neither a file nor a folder"),
    ] {
        let output = shell(&host, &format!("ch-odorobo cp {arguments}")).exits(code);
        assert_has!(output.stderr, expected);
        assert_eq!(list(), before, "{arguments}");
    }
}

fn a_disk_or_a_base_is_never_replaced() {
    let (host, _processes) = with_responder();
    shell(&host, "truncate -s 1M base.raw; ln -s db.qcow2 link").ok();
    host.manifest("db", "storage: [{id: a, uri: db.qcow2, base: base.raw}]");
    let _vmm = host.start("db", "");
    let set_up = "
        cd guest; mkdir files links
        echo new | tee file files/db.qcow2; ln -s absent links/base.raw";
    shell(&host, set_up).ok();
    let sums = || host.command("sha256sum db.qcow2 base.raw").ok();
    let before = sums();
    for arguments in [
        "$G/file db.qcow2",
        "$G/file base.raw",
        "$G/file link",
        "-r $G/files/. .",
        "-r $G/links/. .",
    ] {
        let said = shell(&host, &format!("ch-odorobo cp {arguments}")).fails();
        assert_has!(said, "the VM db has it as a disk or a base");
        assert_eq!(sums(), before, "{arguments}");
    }
}

fn a_broken_copy_leaves_the_old_file() {
    let (host, _vmm, socket) = start_vm("");
    shell(
        &host,
        "truncate -s 20M large guest/large; echo old | tee old guest/old",
    )
    .ok();
    for arguments in [
        "large $G/old",
        "$G/large old",
        "large $G/new",
        "$G/large new",
    ] {
        let _responder = serve_responder(&host, &socket, 5);
        let said = shell(&host, &format!("ch-odorobo cp {arguments}")).fails();
        assert_has!(said, "it closed the connection");
        assert_eq!(drafts(&host), "");
    }
    assert_eq!([host.read("old"), host.read("guest/old")], ["old\n"; 2]);
    assert!(!host.path("new").exists() && !host.path("guest/new").exists());
}

fn ctrl_c_ends_a_copy_with_a_bar_and_leaves_nothing() {
    let (host, [_vmm, mut responder]) = with_responder();
    shell(&host, "truncate -s 1T large guest/large").ok();
    for (arguments, signal) in [
        ("large $G/new", Signal::INT),
        ("$G/large new", Signal::INT),
        ("$G/large new", Signal::HUP),
    ] {
        let cp = shell(
            &host,
            &format!("exec env --default-signal ch-odorobo cp {arguments}"),
        );
        let mut terminal = Terminal::run(cp.env("TERM", "xterm"));
        terminal.await_text("/1.00 TiB");
        terminal.process.signal(signal);
        assert_eq!(terminal.process.wait().code(), Some(1));
        terminal.await_text("the copy was interrupted");
        eventually("the draft is gone", || drafts(&host).is_empty());
    }

    // This is how a reboot of the guest ends the responder.
    let mut cp = shell(&host, "exec ch-odorobo cp large $G/new 2>said").spawn();
    eventually("there is a draft", || !drafts(&host).is_empty());
    responder.signal(Signal::TERM);
    responder.wait();
    assert_eq!(cp.wait().code(), Some(1));
    assert_has!(host.read("said"), "the guest may have rebooted");
    assert_eq!(drafts(&host), "");
    assert!(!host.path("new").exists() && !host.path("guest/new").exists());
}

const FILE: u32 = 0o106755;
const FOLDER: u32 = 0o040755;
const LINK: u32 = 0o120777;

/// A responder whose `/top` lists these entries. Each folder in it has the file `inner`, and each
/// link leads to `outside`.
fn lying_responder(socket: &Path, top: Vec<(String, u32)>, outside: &Path) -> mock::Peer {
    let entry = |name: &str, mode| json!({"name": STANDARD.encode(name), "mode": mode, "size": 0});
    let outside = STANDARD.encode(outside.to_str().unwrap());
    let answer = move |request: &Value, mut client: &UnixStream| {
        let arguments = &request["arguments"];
        let reply = match request["execute"].as_str().unwrap() {
            "odorobo-resolve" => json!([entry("/top", FOLDER)]),
            "odorobo-list" if arguments["first"] == false => json!([]),
            "odorobo-list" if arguments["path"] == STANDARD.encode("/top") => {
                top.iter().map(|(name, mode)| entry(name, *mode)).collect()
            }
            "odorobo-list" => json!([entry("inner", FILE)]),
            "odorobo-read-link" => json!(outside),
            _ => json!({"last": true}),
        };
        writeln!(client, "{}", json!({"return": reply}))
    };
    mock::responder(socket, answer)
}

fn names_from_a_guest_stay_in_the_target_folder() {
    let (host, _vmm, socket) = start_vm("");
    let outside = host.path("outside");
    host.write("outside/kept", "kept");
    let copy = |top: &[(&str, u32)], outside: &Path| {
        let top = top.iter().map(|(name, mode)| ((*name).to_owned(), *mode));
        let _peer = lying_responder(&socket, top.collect(), outside);
        host.command("rm -rf target").ok();
        let output = host.cli("cp -r vm:/top target").run();
        assert_eq!(
            host.command("find outside -type f -printf %p:%s").ok(),
            "outside/kept:4"
        );
        output
    };

    let absolute = outside.join("new");
    for name in [
        "..",
        ".",
        "",
        "../outside/new",
        absolute.to_str().unwrap(),
        "a\0\x1b",
    ] {
        for mode in [FILE, FOLDER] {
            let said = copy(&[(name, mode)], &outside).stderr;
            assert_has!(said, "which is no name of a file");
            assert!(!said.contains('\x1b'), "{said:?}");
        }
    }
    let through_link = copy(&[("a", LINK), ("a", FOLDER)], &outside);
    assert_has!(through_link.stderr, "it exists, and is not a folder");

    assert!(copy(&[("a", LINK), ("a", FILE)], &outside.join("kept")).succeeded());
    // The file has replaced the link, and is not set-user-id.
    assert_eq!(host.command("stat -c %A target/a").ok(), "-rwxr-xr-x\n");
}

fn a_replaced_file_keeps_its_owner() {
    let (host, _processes) = with_responder();
    let script = "
        touch new guest/new old guest/old; chown 12:34 old guest/old
        ch-odorobo cp new $G/old >&2; ch-odorobo cp $G/new old >&2
        stat -c %u:%g old guest/old";
    assert_eq!(shell(&host, script).ok(), "12:34\n12:34\n");
}

fn memory_does_not_grow_with_the_file() {
    let (host, [_vmm, responder]) = with_responder();
    let script = "
        truncate -s 300M large
        ulimit -v 100000
        ch-odorobo cp large $G; ch-odorobo cp $G/large back
        cmp large back";
    shell(&host, script).ok();
    let status = host.read(&format!("/proc/{}/status", responder.0.id()));
    let (_, peak) = status.split_once("VmHWM:").unwrap();
    let peak_kib: u32 = peak.split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak_kib < 50_000, "the responder took {peak_kib} KiB");
}
