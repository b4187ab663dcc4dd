//! Input that is large, misplaced or shared between manifests, and output that must stay harmless.

use serde_json::Value;

use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![
        [Native]
        long_keys_over_many_items_take_little_memory,
        many_nics_give_short_messages,
        list_holds_one_payload_at_a_time_and_reads_only_those_that_changed;
        []
        no_report_waits_for_a_pipe_or_takes_the_callers_input,
        a_payload_in_the_place_of_a_path_is_not_quoted,
        json_holds_no_control_characters,
        what_info_prints_is_a_manifest,
        check_warns_of_what_two_manifests_share,
        check_is_silent_about_what_can_be_shared,
    ]
}

/// Runs a command, and returns the most memory that it had, in MiB, and its output.
fn peak_memory(host: &Host, words: &str) -> (usize, String) {
    let script = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], stderr=sys.stdout)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, file=sys.stderr)";
    let output = host
        .command("/usr/bin/python3 -c")
        .arg(script)
        .words(words)
        .exits(0);
    let mebibytes = output.stderr.trim().parse().unwrap();
    (mebibytes, String::from_utf8(output.stdout).unwrap())
}

fn long_keys_over_many_items_take_little_memory() {
    let host = Host::idle();
    let open = format!("{{{}: ", "k".repeat(1000)).repeat(20);
    let nested = format!("{open}[{}]{}", "a,".repeat(90_000), "}".repeat(20));
    host.manifest("vm", &format!("placement: {nested}"));
    let (mebibytes, said) = peak_memory(&host, "ch-odorobo check vm.yaml");
    assert_has!(said, "unknown field");
    assert!(mebibytes < 64, "{mebibytes} MiB");
}

fn many_nics_give_short_messages() {
    let host = Host::idle();
    let mut network_config = "version: 2\nethernets:\n".to_owned();
    for number in 0..100 {
        let matcher = format!("{{macaddress: '02:00:00:00:00:{number:02}'}}");
        network_config.push_str(&format!("  e{number}: {{match: {matcher}}}\n"));
    }
    host.write("network", network_config);
    let nics = "{id: a},".repeat(10_000);
    host.manifest(
        "vm",
        &format!("networks: [{nics}]\ncloud_init: {{network_config: {{file: network}}}}"),
    );
    let said = host.cli("check vm.yaml").fails();
    assert_has!(said, ", and more", "the VMM has room for 30");
    assert!(said.len() < 50_000, "{} bytes", said.len());
}

fn a_payload_in_the_place_of_a_path_is_not_quoted() {
    let host = Host::idle();
    for text in [
        "#cloud-config\\npassword: hunter2",
        "#!/bin/login hunter2",
        "password: hunter2",
        "I2Nsb3VkLWNvbmZpZwhunter2",
        &"hunter2".repeat(40),
    ] {
        for field in ["file", "credential"] {
            host.manifest(
                "vm",
                &format!("cloud_init: {{user_data: {{{field}: \"{text}\"}}}}"),
            );
            for command in ["check --allow-missing vm.yaml", "run vm.yaml"] {
                let said = host.cli(command).fails();
                assert_has!(said, "cloud_init.user_data: this looks like a payload");
                assert!(!said.contains("hunter2"), "{said}");
            }
        }
    }
    host.manifest("vm", "cloud_init: {user_data: {file: my data.yaml}}");
    assert_has!(host.cli("check vm.yaml").fails(), "/my data.yaml: No such");
}

fn json_holds_no_control_characters() {
    let host = Host::idle();
    host.manifest(
        "vm",
        r#"cloud_init: {meta_data: "instance-id: \"a\\x9b\\x7f\\u202e\\u200f\\u00e9\""}"#,
    );
    host.register("vm").ok();
    let json = host.cli("info --json vm").ok();
    assert_has!(json, r"a\u009b\u007f\u202e\u200fé");
    let info: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        info["observed"]["instance_id"],
        "a\u{9b}\u{7f}\u{202e}\u{200f}é"
    );
}

fn what_info_prints_is_a_manifest() {
    let host = Host::idle();
    host.manifest("vm", "vsock: {}");
    let _vmm = host.start("vm", "");
    let info = host.cli("info --json vm").ok();
    assert_eq!(
        host.cli("check --strict -").input(info.as_str()).ok(),
        "-: ok\n"
    );
    assert_has!(host.cli("apply -").input(info).ok(), "up to date");
}

fn check_warns_of_what_two_manifests_share() {
    let host = Host::idle();
    std::os::unix::fs::symlink(".", host.path("here")).unwrap();
    let port = |options: &str| {
        format!("networks: [{{id: a, user: true, forward: [{{host: 80, guest: 1, {options}}}]}}]")
    };
    let disk = "storage: [{id: a, uri: disk}]";
    let mac = "networks: [{id: a, mac_address: '02:00:00:00:00:01'}]";
    let tap = "networks: [{id: a, tap: t}]";
    let cid = "vsock: {guest_cid: 9}";
    for (first, second, expected) in [
        (disk, "storage: [{id: a, uri: here/bin/../disk}]", "/disk"),
        (disk, "storage: [{id: a, uri: new, base: disk}]", "/disk"),
        (disk, "vmm_args: [--disk, 'path=disk,readonly=on']", "/disk"),
        (mac, mac, "the MAC address 02:00:00:00:00:01"),
        (tap, tap, "the tap t"),
        (cid, cid, "CID 9"),
        (&port(""), &port(""), "the TCP port 80"),
        (&port(""), &port("address: 0.0.0.0"), "the TCP port 80"),
    ] {
        host.manifest("a", first);
        host.manifest("b", second);
        assert_has!(
            host.cli("check a.yaml b.yaml").exits(0).stderr,
            "warning: b.yaml:6:",
            format!("{expected} is also used at a.yaml:6:")
        );
        host.cli("check --strict a.yaml b.yaml").exits(1);
    }

    host.manifest("a", "");
    host.write("b.yaml", host.read("a.yaml"));
    let said = host.cli("check a.yaml b.yaml").exits(0).stderr;
    assert_has!(said, "the id ", "the name a is also used at a.yaml");
    host.manifest("a", "storage: [{id: a, uri: disk}, {id: b, uri: ./disk}]");
    assert_has!(host.cli("check a.yaml").exits(0).stderr, "is also used");
}

fn check_is_silent_about_what_can_be_shared() {
    let host = Host::idle();
    for (vm, address) in [("a", "127.0.0.1"), ("b", "127.0.0.2")] {
        host.manifest(
            vm,
            &format!(
                "storage: [{{id: a, uri: {vm}, base: base}}, {{id: b, uri: iso, read_only: true}}]
networks: [{{id: a, user: true, forward: [{{host: 80, guest: 1, address: {address}}}]}}]
vsock: {{}}"
            ),
        );
    }
    host.cli("check --strict a.yaml b.yaml ./a.yaml").ok();
}

fn no_report_waits_for_a_pipe_or_takes_the_callers_input() {
    let host = Host::idle();
    host.manifest("stdin", "cloud_init: {user_data: {file: /dev/stdin}}");
    host.register("stdin").input("#!/a").ok();
    host.write("pipe", "#!/a");
    host.manifest("fifo", "cloud_init: {user_data: {file: pipe}}");
    host.register("fifo").ok();
    host.command("sh -c").arg("rm pipe; mkfifo pipe").ok();

    for command in [
        "list",
        "info stdin",
        "info fifo",
        "doctor stdin",
        "doctor fifo",
    ] {
        let script = format!("ch-odorobo {command} >/dev/null; cat");
        assert_eq!(host.command("sh -c").arg(script).input("#!/b").ok(), "#!/b");
    }
    for vm in ["stdin", "fifo"] {
        assert_eq!(host.observed(vm)["seed"]["desired_is_current"], false);
    }
}

fn list_holds_one_payload_at_a_time_and_reads_only_those_that_changed() {
    const VMS: usize = 8;
    let host = Host::idle();
    let write_payload = |text: &str| host.write("payload", format!("#!/{}", text.repeat(20 << 20)));
    write_payload("a");
    for vm in 0..VMS {
        host.manifest(
            &format!("vm{vm}"),
            "cloud_init: {user_data: {file: payload}, unchecked: [user_data]}",
        );
        host.cli(&format!("run -d vm{vm}.yaml")).ok();
    }
    let opened = host
        .command("strace -f -e trace=open,openat ch-odorobo list")
        .exits(0)
        .stderr;
    assert_has!(opened, "record.json");
    assert!(!opened.contains("payload"), "{opened}");

    write_payload("b");
    let (mebibytes, json) = peak_memory(&host, "ch-odorobo list --json");
    assert!(mebibytes < 64, "{mebibytes} MiB");
    let listed: Value = serde_json::from_str(&json).unwrap();
    for vm in 0..VMS {
        let seed = &listed[vm]["observed"]["seed"];
        assert_eq!(seed["desired_is_current"], true);
        assert_ne!(seed["desired"], seed["booted"]);
    }
}
