//! `extends`, key files and `merge: append`, as the commands show them.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::folder::{SHARED, write_fleet, write_vm};
use crate::cli::set_up::in_utf16;
use crate::rig::{Cmd, Host, Test, readers};

pub fn tests() -> Vec<Test> {
    tests![
        []
        a_merged_manifest_gives_the_vm_of_the_flat_one,
        plan_shows_the_merged_manifest_and_no_payload,
        a_cycle_through_a_link_is_refused,
        a_key_file_counts_however_it_is_saved,
        appended_parts_are_told_how_to_merge,
        check_takes_folders,
        a_fault_of_the_host_is_placed_in_the_file_that_wrote_the_value,
        init_writes_a_vm_that_extends_a_fragment;
        // This needs hotplug, which the VMM limits on other architectures.
        [Native] an_edit_of_a_fragment_or_a_key_file_shows_as_pending;
    ]
}

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn merged(host: &Host, file: &str) -> Value {
    host.cli("plan --manifest").arg(file).json()["desired"].clone()
}

/// This shows that a running VM's manifest can be split into fragments without any change to the
/// VM.
fn a_merged_manifest_gives_the_vm_of_the_flat_one() {
    let host = Host::idle();
    host.write("fleet/shared/user-data", "#!/a");
    host.write("fleet/shared/team.pub", format!("{KEY} ann\n"));
    host.manifest(
        "a",
        &format!(
            "compute: {{vcpus: 1, max_vcpus: 4, memory_bytes: 64MiB}}
storage: [{{id: root, uri: fleet/root, size: 1MiB}}]
cloud_init: {{user_data: '#!/a', ssh_authorized_keys: [{KEY} ann]}}"
        ),
    );
    host.cli("run --detach a.yaml").ok();

    let shared = "storage: [{id: root, size: 1MiB}]
cloud_init: {user_data: {file: user-data}, ssh_authorized_keys: [{file: team.pub}]}";
    write_fleet(&host, shared, &[]);
    write_vm(&host, "a", "storage: [{id: root, uri: root}]");
    assert_eq!(host.cli("apply fleet/a.yaml").ok(), "a is up to date\n");
}

fn plan_shows_the_merged_manifest_and_no_payload() {
    let host = Host::idle();
    let digest = "ab".repeat(32);
    let shared = format!(
        "cloud_init: {{user_data: '#!/hunter2'}}
storage: [{{id: root, base: {{url: 'https://me:hunter2@example.org/a?hunter2', sha256: {digest}}}}}]"
    );
    write_fleet(&host, &shared, &[]);
    write_vm(&host, "a", "compute: {vcpus: 2}");
    let desired = merged(&host, "fleet/a.yaml");
    assert_eq!(
        desired["compute"],
        json!({"vcpus": 2, "max_vcpus": 4, "memory_bytes": 64 << 20})
    );
    assert_eq!(
        desired["storage"][0]["base"],
        json!({"url": "https://example.org/a", "sha256": digest})
    );
    assert_eq!(desired["cloud_init"]["user_data"]["size"], 10);
    assert!(!desired.to_string().contains("hunter2"));
}

fn a_cycle_through_a_link_is_refused() {
    let host = Host::idle();
    write_fleet(&host, "", &["a"]);
    symlink(".", host.path("fleet/shared/again")).unwrap();
    host.edit(SHARED, "desired:", "extends: again/base.yaml\ndesired:");
    assert_has!(
        host.cli("check fleet").fails(),
        "base.yaml:1:10: extends: `extends` runs in a cycle"
    );
}

fn a_key_file_counts_however_it_is_saved() {
    let host = Host::idle();
    write_fleet(
        &host,
        "cloud_init: {ssh_authorized_keys: [{file: team.pub}]}",
        &["a"],
    );
    let text = format!("# The team\r\n{KEY} ann  \r\n\r\n{KEY} bob");
    let utf16 = in_utf16(&text);
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "").into_bytes(),
        text.into_bytes(),
        utf16,
    ] {
        host.write("fleet/shared/team.pub", bytes);
        let keys = &merged(&host, "fleet/a.yaml")["cloud_init"]["ssh_authorized_keys"];
        assert_eq!(*keys, json!([format!("{KEY} ann"), format!("{KEY} bob")]));
    }

    for (content, message) in [
        (
            format!("{KEY}\nhunter2"),
            "team.pub:2:1: desired.cloud_init.ssh_authorized_keys[0]: not an OpenSSH",
        ),
        (
            "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2".into(),
            "team.pub is a private key",
        ),
        (
            KEY[..60].into(),
            "team.pub:1:1: desired.cloud_init.ssh_authorized_keys[0]: this SSH key is cut short",
        ),
        ("# hunter2".into(), "team.pub has no key"),
    ] {
        host.write("fleet/shared/team.pub", content);
        let output = host.cli("check fleet/a.yaml").fails();
        assert_has!(output, message);
        assert!(!output.contains("hunter2"), "{output}");
    }
    host.command("rm fleet/shared/team.pub").ok();
    assert_has!(
        host.cli("check fleet/a.yaml").fails(),
        "base.yaml:4:",
        "cannot read"
    );
    assert_has!(
        host.cli("check --allow-missing fleet/a.yaml").ok(),
        "was not checked"
    );
}

fn an_edit_of_a_fragment_or_a_key_file_shows_as_pending() {
    let host = Host::idle();
    write_fleet(
        &host,
        "cloud_init: {ssh_authorized_keys: [{file: team.pub}]}",
        &["a"],
    );
    host.write("fleet/shared/team.pub", KEY);
    host.cli("run --detach fleet/a.yaml").ok();
    assert_eq!(host.cli("list").exits(0).stderr, "");
    host.write("fleet/shared/team.pub", KEY.replace("AAAAIAAA", "AAAAIAAB"));
    assert_has!(host.cli("list").exits(0).stderr, "ssh_authorized_keys");
    host.edit(SHARED, "vcpus: 1", "vcpus: 2");
    assert_has!(host.cli("list").exits(0).stderr, "live (cpus)");

    // A broken key file must not keep the VM from being stopped.
    host.command("rm fleet/shared/team.pub").ok();
    host.cli("stop fleet/a.yaml").ok();
}

/// Python's `email` reads the message, as it does in the guest. `guest::fleet` shows the merge
/// itself.
fn appended_parts_are_told_how_to_merge() {
    const LIST_PARTS: &str = "import email, sys
for part in email.message_from_file(sys.stdin).get_payload():
    print(part.get_filename(), part['Merge-Type'], part.get_payload(decode=True).split()[-1].decode())";
    let host = Host::idle();
    write_fleet(
        &host,
        r##"cloud_init: {user_data: ["#cloud-config\nruncmd: [a]", '#!/b']}"##,
        &[],
    );
    write_vm(
        &host,
        "a",
        r##"cloud_init: {user_data: "#cloud-config\nruncmd: [c]"}"##,
    );
    assert_has!(
        host.cli("check --strict fleet").fails(),
        "a.yaml:6:",
        "merge: append"
    );

    host.edit(SHARED, "cloud_init: {", "cloud_init: {merge: append, ");
    host.cli("check --strict fleet").ok();
    host.cli("seed fleet/a.yaml -o seed").ok();
    let parts = Cmd::new("/usr/bin/python3")
        .arg("-c")
        .arg(LIST_PARTS)
        .input(readers::user_data(&host.path("seed")))
        .ok();
    let how = "list(prepend)+dict(no_replace,recurse_list)";
    assert_eq!(
        parts,
        format!("part-002 None #!/b\npart-003 {how} [c]\npart-001 {how} [a]\n")
    );

    host.edit("fleet/a.yaml", "runcmd: [c]", "merge_how: list()");
    assert_has!(
        host.cli("check fleet").fails(),
        "would undo `merge: append`"
    );
    host.edit(
        "fleet/a.yaml",
        r"#cloud-config\nmerge_how: list()",
        r"#include\nhttp://a.example/",
    );
    assert_has!(
        host.cli("check fleet").fails(),
        "part 3 is a MIME message, an archive, an include"
    );
}

fn a_fault_of_the_host_is_placed_in_the_file_that_wrote_the_value() {
    let host = Host::idle();
    write_fleet(
        &host,
        "storage: [{id: a, base: absent}]\nnetworks: [{id: lan, bridge: absent}]",
        &[],
    );
    write_vm(
        &host,
        "a",
        "storage: [{id: a, size: 1GiB}]\nnetworks: [{id: lan, mtu: 1400}]",
    );
    let output = host.cli("apply fleet/a.yaml").ok();
    assert_has!(
        output,
        "base.yaml:4:27: desired.storage[0].base",
        "base.yaml:5:32: desired.networks[0].bridge"
    );
}

fn check_takes_folders() {
    let host = Host::idle();
    write_fleet(&host, "", &["a", "b"]);
    let json = r#"{"api_version": 1, "extends": "../../shared/base.yaml", "desired": {"metadata": {"name": "c"}}}"#;
    host.write("fleet/deep/er/c.json", json);
    host.write("fleet/.git/broken.yaml", "api_version: [");
    host.write("fleet/.gitlab-ci.yml", "stages: []");
    host.write("fleet/README.md", "api_version: 1");
    symlink("nowhere", host.path("fleet/.#a.yaml")).unwrap();
    symlink("a.yaml", host.path("fleet/same.yaml")).unwrap();
    let all_ok = "fleet/a.yaml: ok\nfleet/b.yaml: ok\nfleet/deep/er/c.json: ok\n";
    assert_eq!(host.cli("check --strict fleet").exits(0).text(), all_ok);

    host.write("fleet/d.yaml", "apiversion: 1");
    assert_has!(
        host.cli("check --strict fleet").fails(),
        "fleet/d.yaml: this is no manifest"
    );
    host.edit(SHARED, "max_vcpus", "max_vpcus");
    let output = host.cli("check fleet").fails();
    assert_eq!(output.matches("error:").count(), 1, "{output}");
    assert_has!(output, "unknown field (for fleet/a.yaml and 2 more)");
    assert_has!(host.cli("check fleet/shared").fails(), "has no manifests");
}

fn init_writes_a_vm_that_extends_a_fragment() {
    let host = Host::idle();
    write_fleet(
        &host,
        "networks: [{id: lan, bridge: br0}]\ncloud_init: {}",
        &[],
    );
    host.command("mkdir fleet/vms").ok();
    let init = |file: &str| host.cli(&format!("init fleet/vms/{file} --extends {SHARED}"));
    init("a.yaml")
        .words("--address 192.0.2.5/24 --address 2001:db8::5/64")
        .ok();
    assert_has!(
        host.read("fleet/vms/a.yaml"),
        "extends: [\"../shared/base.yaml\"]"
    );
    let nic = &merged(&host, "fleet/vms/a.yaml")["networks"][0];
    assert_eq!(
        nic["ip"]["addresses"],
        json!(["192.0.2.5/24", "2001:db8::5/64"])
    );
    assert_eq!(nic["bridge"], "br0");

    assert_has!(
        init("b.yaml").words("--address 192.0.2.5").exits(2).stderr,
        "no prefix length"
    );
    host.edit(SHARED, "compute", "compote");
    assert_has!(init("b.yaml").fails(), "base.yaml:2:3");
    assert!(!host.path("fleet/vms/b.yaml").exists());
}
