//! `check`, `schema`, `init` and `doctor`, and manifests as people save them.

use std::fs;

use serde_json::Value;

use super::manual::manifests::example_manifests;
use crate::rig::{Host, Test, programs, readers, repository};

pub fn tests() -> Vec<Test> {
    tests![
        []
        warnings_fail_only_a_strict_check_and_errors_a_start_too,
        an_error_never_blocks_a_seed_that_the_vm_has_started_with,
        only_a_restart_passes_over_unchanged_user_data,
        empty_files_go_into_the_seed_as_they_are,
        missing_secrets_are_allowed_on_request,
        every_way_of_saving_a_manifest_gives_the_same_seed,
        an_installed_cloud_init_is_asked_and_not_quoted,
        the_committed_schema_is_fresh_and_takes_the_examples,
        init_writes_a_working_manifest_and_overwrites_nothing,
        doctor_gives_a_fix_for_each_fault_of_the_host;
        [Native] what_is_past_a_limit_is_refused_within_256_mib
    ]
}

fn warnings_fail_only_a_strict_check_and_errors_a_start_too() {
    let host = Host::idle();
    host.manifest(
        "warns",
        "cloud_init: {}\nboot: {kernel: /absent, cmdline: ds=nocloud;i=a}\nstorage: [{id: a, uri: /absent}]",
    );
    host.manifest("fails", "cloud_init: {user_data: 'runcmd: [a]'}");
    assert_has!(
        host.cli("check warns.yaml").exits(0).text(),
        "warns.yaml: ok",
        "desired.boot.cmdline: `ds=` sets the instance-id"
    );
    assert_has!(
        host.cli("check --strict warns.yaml").fails(),
        "`ds=` sets the instance-id"
    );
    assert_has!(
        host.cli("check fails.yaml warns.yaml").fails(),
        "warns.yaml: ok",
        "fails.yaml:6:27"
    );
    let report: Value =
        serde_json::from_slice(&host.cli("check --json fails.yaml").exits(1).stdout).unwrap();
    let finding = &report[0]["findings"][0];
    assert_eq!(report[0]["ok"], false);
    assert_eq!(finding["line"], 6);
    assert_eq!(finding["field"], "desired.cloud_init.user_data");
    assert_has!(host.register("fails").fails(), "has no header");
    host.edit(
        "fails.yaml",
        "{user_data",
        "{unchecked: [user_data], user_data",
    );
    host.register("fails").ok();

    host.manifest("ignition", r#"cloud_init: {user_data: '{"ignition": {}}'}"#);
    assert_has!(
        host.cli("check --strict ignition.yaml").ok(),
        "note: this is an Ignition config",
        "proxmoxve"
    );
    host.cli("check").exits(2);
}

/// The first start uses `unchecked`, to play an earlier release that did not have the check yet.
fn an_error_never_blocks_a_seed_that_the_vm_has_started_with() {
    let host = Host::idle();
    host.write("network", "version: 2\nethernet: {}\n");
    host.manifest("vm", "cloud_init: {network_config: {file: network}}");
    assert_has!(host.register("vm").fails(), "did you mean `ethernets`?");
    host.edit("vm.yaml", "}}", "}, unchecked: [network_config]}");
    host.register("vm").ok();

    host.edit("vm.yaml", ", unchecked: [network_config]", "");
    let warning = "this passes only because the VM has started with it";
    assert_has!(host.cli("run -d vm.yaml").exits(0).stderr, warning);
    assert_has!(host.cli("apply vm.yaml").exits(0).text(), "up to date");

    host.edit("network", "{}", "{a: {}}");
    assert_has!(host.cli("apply vm.yaml").fails(), "network:2:1");
    host.cli("stop --force vm").ok();
    assert_has!(host.register("vm").fails(), "network:2:1");
}

fn only_a_restart_passes_over_unchanged_user_data() {
    let host = Host::idle();
    host.write("user-data", "#cloud-config\npackages: a\n");
    host.manifest("vm", "cloud_init: {user_data: {file: user-data}}");
    let warning = "`packages` takes a list";
    assert_has!(host.register("vm").exits(0).stderr, warning);
    assert_eq!(host.register("vm").exits(0).stderr, "");
    assert_has!(host.cli("check vm.yaml").exits(0).stderr, warning);
    assert_has!(host.cli("apply vm.yaml").exits(0).stderr, warning);

    host.edit("user-data", ": a", ": b");
    assert_has!(host.register("vm").exits(0).stderr, warning);
}

fn empty_files_go_into_the_seed_as_they_are() {
    let host = Host::idle();
    host.write("empty", "");
    for filesystem in ["iso9660", "vfat"] {
        let payloads = "meta_data: {file: empty}, network_config: {file: empty}";
        host.manifest(
            "vm",
            &format!("cloud_init: {{filesystem: {filesystem}, {payloads}}}"),
        );
        host.cli("seed vm.yaml -o seed").ok();
        let files = readers::extract(&host.path("seed"));
        assert_eq!(files["meta-data"], b"");
        assert_eq!(files["network-config"], b"");
        assert_eq!(files["user-data"], b"#cloud-config\n{}\n");
    }
}

fn missing_secrets_are_allowed_on_request() {
    let host = Host::idle();
    host.manifest(
        "vm",
        "cloud_init: {user_data: ['#!/a', {credential: password}, {file: secret}]}",
    );
    assert_has!(
        host.cli("check vm.yaml").fails(),
        "user_data[1]: there is no credential `password`",
        "user_data[2]: cannot read"
    );
    assert_has!(
        host.cli("check --strict --allow-missing vm.yaml").ok(),
        "user_data[1] is not here, and was not checked"
    );
    host.write("secret", "no header");
    assert_has!(
        host.cli("check --allow-missing vm.yaml").fails(),
        "secret:1:1"
    );
}

fn every_way_of_saving_a_manifest_gives_the_same_seed() {
    let host = Host::idle();
    host.write("vendor", "#!/a");
    host.manifest(
        "wéb",
        "cloud_init:\n  vendor_data: {file: vendor}\n  user_data: |\n    #cloud-config\n    locale: é🦀",
    );
    let text = host.read("wéb.yaml");
    let expected = host.cli("seed wéb.yaml -o -").exits(0).stdout;
    host.write("expected.iso", &expected);
    assert_has!(
        readers::user_data(&host.path("expected.iso")),
        "locale: é🦀"
    );
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let saved: [Vec<u8>; 6] = [
        format!("%YAML 1.2\n---\n{text}...\n").into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ];
    for bytes in saved {
        host.write("saved", &bytes);
        for file in ["saved", "-", "/dev/stdin"] {
            let seed = host.cli("seed -o -").arg(file).input(bytes.clone());
            assert!(
                seed.exits(0).stdout == expected,
                "the seed differs for {file}: {}",
                bytes.escape_ascii()
            );
        }
    }
    host.write("latin", b"api_version: 1\nid: \xe9");
    assert_has!(
        host.cli("check latin").fails(),
        "latin:2:1",
        "save the file as UTF-8"
    );
}

/// `check` runs with 256 MiB of address space, so it must refuse each input before it has loaded it
/// all.
fn what_is_past_a_limit_is_refused_within_256_mib() {
    let host = Host::idle();
    host.write(
        "nodes",
        format!("#cloud-config\nruncmd:\n{}", "- a\n".repeat(1_600_000)),
    );
    host.write(
        "keys",
        format!("#cloud-config\n{}", "a: b\n".repeat(1_000_000)),
    );
    host.command("sh -c")
        .arg("head -c 8M /dev/zero | gzip >one; for n in $(seq 200); do cat one; done >bomb")
        .ok();
    let check = |file: &str| {
        host.command("prlimit --as=268435456 ch-odorobo check")
            .arg(file)
            .fails()
    };
    for (payload, expected) in [
        ("{file: /dev/zero}", "larger than the limit of 32 MiB"),
        (
            "[{file: /dev/zero},{file: nodes},{file: nodes},{file: nodes},{file: nodes},]",
            "larger than the limit of 32 MiB",
        ),
        ("{file: bomb}", "expands past the limit of 32 MiB"),
        ("{file: nodes}", "past the limit of 1500000 YAML nodes"),
        ("{file: keys}", "past the limit of 100000 YAML nodes"),
    ] {
        host.manifest("vm", &format!("cloud_init: {{user_data: {payload}}}"));
        assert_has!(check("vm.yaml"), expected);
    }
    assert_has!(check("/dev/zero"), "larger than the limit of 40 MiB");
    assert_has!(check("nodes"), "past the limit of 100000 YAML nodes");
}

/// The messages of `cloud-init schema` can quote secrets, so `check` passes on only the keys'
/// names.
fn an_installed_cloud_init_is_asked_and_not_quoted() {
    let host = Host::idle();
    let mock = r#"
        [ "$1 $2" = "schema --config-file" ] || exit 9
        if grep CANARY "$3" >&2; then
            echo "errors: runcmd.0: bad"
            exit 1
        fi"#;
    host.script("cloud-init", mock);
    host.manifest(
        "vm",
        "cloud_init: {user_data: \"#cloud-config\\nruncmd: [CANARY]\\nlocale: C\"}",
    );
    let said = host.cli("check --strict vm.yaml").fails();
    assert_has!(said, "`cloud-init schema` finds faults, in runcmd\n");
    assert!(!said.contains("CANARY"), "{said}");
    host.edit("vm.yaml", "CANARY", "a");
    host.cli("check --strict vm.yaml").ok();
}

fn the_committed_schema_is_fresh_and_takes_the_examples() {
    let host = Host::idle();
    let schema = repository().join("docs/manifest.schema.json");
    assert!(
        host.cli("schema").ok() == fs::read_to_string(&schema).unwrap(),
        "run: ch-odorobo schema >{}",
        schema.display()
    );
    let script = "import json, jsonschema, sys, yaml
jsonschema.validate(yaml.safe_load(sys.stdin), json.load(open(sys.argv[1])))";
    let validate = |text: &str| {
        host.command("/usr/bin/python3 -X utf8 -c")
            .arg(script)
            .arg(&schema)
            .input(text)
    };
    for manifest in example_manifests() {
        validate(&fs::read_to_string(manifest).unwrap()).ok();
    }
    let starter = host.cli("init").ok();
    validate(&starter).ok();
    assert_has!(
        validate(&starter.replace("vcpus", "vcpu")).fails(),
        "ValidationError"
    );
    let without_compute = "{api_version: 1, desired: {metadata: {name: a}, compute: {vcpus: 1}}}";
    assert_has!(
        validate(without_compute).fails(),
        "'memory_bytes' is a required property"
    );
}

fn init_writes_a_working_manifest_and_overwrites_nothing() {
    let host = Host::idle();
    assert_has!(
        host.cli("init").exits(0).stderr,
        "nobody can log in",
        "ssh-keygen"
    );
    let key = host.ssh_key();
    host.command("qemu-img create -f qcow2")
        .arg("./an: image")
        .arg("30G")
        .ok();
    host.cli("init no.yaml --image")
        .arg("an: image")
        .env("USER", "ada")
        .ok();
    assert_has!(
        host.read("no.yaml"),
        key,
        "name: \"no\"",
        "size: 30GiB",
        "name: \"ada\"",
        "an: image\""
    );
    host.cli("check --strict no.yaml").ok();
    let written = host.read("no.yaml");
    assert_has!(host.cli("init no.yaml").fails(), "File exists");
    assert_eq!(host.read("no.yaml"), written);
    assert_has!(
        host.cli("init --key .ssh/id_ed25519").fails(),
        "is not an OpenSSH public key"
    );
    assert_has!(
        host.cli("init --image absent").fails(),
        "cannot open the base image absent"
    );
    // Each new manifest has an id of its own.
    assert_ne!(host.cli("init").ok(), host.cli("init").ok());
}

fn doctor_gives_a_fix_for_each_fault_of_the_host() {
    let host = Host::idle();
    host.script("old", "echo cloud-hypervisor v40.0");
    host.script("passt", "echo Usage: passt");
    let path = format!("{}:bin", programs().display());
    let doctor = host
        .cli("doctor --json")
        .env("PATH", path)
        .env("ODOROBO_VMM", "bin/old")
        .env("ODOROBO_STATE_DIR", "tiny.elf/a");
    let checks: Vec<Value> = serde_json::from_slice(&doctor.exits(1).stdout).unwrap();
    let check_named = |name: &str| checks.iter().find(|check| check["name"] == name).unwrap();
    for (name, status, fix) in [
        ("vmm", "error", "install v53 or later"),
        ("state folder", "error", "set ODOROBO_STATE_DIR"),
        ("qemu-img", "warning", "install qemu-utils"),
        ("passt", "warning", "from 2025 or later"),
    ] {
        let check = check_named(name);
        assert_eq!(check["status"], status, "{check}");
        assert_has!(check["fix"], fix);
    }
    let healthy = check_named("runtime folder");
    assert_eq!(healthy["status"], "ok");
    assert_eq!(healthy.get("fix"), Some(&Value::Null));

    // The exit code depends on whether this machine has KVM, so it is not checked.
    assert_has!(
        host.cli("doctor").run().text(),
        "is v53.0-stand-in",
        "kvm",
        "firmware"
    );
}
