//! Tests of the files that a seed holds, and of the digests that identify it.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Seed;
use crate::manifest::SeedFile;
use crate::testing::{ID, vm_from, vm_with};

fn seed_of(cloud_init: &str) -> Seed {
    let vm = vm_with(&format!("cloud_init: {cloud_init}")).unwrap();
    vm.seed.unwrap()
}

fn instance_id_of(cloud_init: &str) -> String {
    seed_of(cloud_init).summary.instance_id.unwrap()
}

fn text_of(seed: &Seed, file: SeedFile) -> &str {
    str::from_utf8(&seed.files[&file]).unwrap()
}

#[test]
fn absent_user_data_and_meta_data_are_generated() {
    let seed = seed_of(r#"{ssh_authorized_keys: ['ssh-ed25519 AAAA a: "b" #é']}"#);
    let meta_data = format!(
        r#"instance-id: "{ID}"
local-hostname: "web01"
public-keys:
  - "ssh-ed25519 AAAA a: \"b\" #é"
"#
    );
    assert_eq!(text_of(&seed, SeedFile::UserData), "#cloud-config\n{}\n");
    assert_eq!(text_of(&seed, SeedFile::MetaData), meta_data);
    assert_eq!(seed.files.len(), 2);
}

#[test]
fn keys_reach_the_guest_whatever_user_data_holds() {
    let seed =
        seed_of("{ssh_authorized_keys: [k AAAA], user_data: 'broken: [', unchecked: [user_data]}");
    assert_eq!(text_of(&seed, SeedFile::UserData), "broken: [");
    assert!(text_of(&seed, SeedFile::MetaData).ends_with("public-keys:\n  - \"k AAAA\"\n"));
}

#[test]
fn names_stay_text_and_become_host_names() {
    let named_after_id = format!("vm-{}", ID.to_lowercase());
    for (name, host_name) in [
        ("no", "no"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("Web 01_é", "Web-01"),
        ("ウェブ", &named_after_id),
    ] {
        let manifest = format!(
            "api_version: 1
id: {ID}
desired:
  metadata: {{name: {name}}}
  compute: {{vcpus: 1, memory_bytes: 1G}}
  cloud_init: {{}}"
        );
        let vm = vm_from(&manifest).unwrap();
        assert_eq!(&*vm.desired.metadata.name, name);

        let seed = vm.seed.unwrap();
        let meta_data = text_of(&seed, SeedFile::MetaData);
        let expected = format!("local-hostname: \"{host_name}\"\n");
        assert!(meta_data.ends_with(&expected), "{meta_data}");
    }
}

#[test]
fn the_digest_follows_every_file_and_the_filesystem() {
    let mut digests = HashSet::new();
    for cloud_init in [
        "{}",
        "{filesystem: vfat}",
        "{user_data: '#!/a'}",
        "{vendor_data: '#!/a'}",
        "{vendor_data: '#!/b'}",
        "{network_config: 'version: 2'}",
        "{network_config: 'network: {version: 2}'}",
        "{instance_id: a}",
    ] {
        let digest = seed_of(cloud_init).summary.digest;
        assert!(digests.insert(digest.hex()), "{cloud_init}");
    }
}

#[test]
fn the_digest_never_changes_and_ignores_what_is_not_in_the_seed() {
    for cloud_init in ["{}", "{apply_mode: reboot}"] {
        assert_eq!(seed_of(cloud_init).summary.digest.short(), "0ff257f5ffee");
    }
}

#[test]
fn by_default_the_instance_id_does_not_depend_on_the_payloads() {
    assert_eq!(instance_id_of("{user_data: '#!/a'}"), ID);
    assert_eq!(instance_id_of("{meta_data: 'instance-id: 007'}"), "007");
}

#[test]
fn reprovision_ties_the_instance_id_to_what_the_user_wrote() {
    let id_with = |fields: &str, other_sections: &str| {
        instance_id_of(&format!(
            "{{instance_id: a, on_change: reprovision, {fields}}}\n{other_sections}"
        ))
    };
    let original = "a-9254e72b4369";
    assert_eq!(id_with("user_data: '#!/a'", ""), original);
    assert_ne!(id_with("user_data: '#!/b'", ""), original);

    let with_key = "user_data: '#!/a', ssh_authorized_keys: [k AAAA]";
    assert_ne!(id_with(with_key, ""), original);

    let on_vfat = "user_data: '#!/a', filesystem: vfat";
    assert_eq!(id_with(on_vfat, "vsock: {agent: {setup: true}}"), original);
    assert_eq!(
        id_with(on_vfat, "vsock: {agent: {builtin: true}}"),
        original
    );
}

/// A release that changes these digests makes a reboot pending for every VM that has an agent. Those
/// of `setup` are the first release's.
#[test]
fn the_digest_leaves_out_the_version_of_our_own_part() {
    for (agent, digest, script) in [
        (
            "setup: true",
            "bb88ef068a28",
            "env sh /run/odorobo-agent/start",
        ),
        ("setup: true, port: 9", "563d40fe9af0", "4294967295:9 "),
        ("builtin: true", "f521124a2e16", "def accept_forever"),
        ("builtin: true, port: 9", "43882b8224e5", "responder.py 9\n"),
    ] {
        let seed = seed_of(&format!("{{}}\nvsock: {{agent: {{{agent}}}}}"));
        assert_eq!(seed.summary.digest.short(), digest, "{agent}");

        let vendor_data = text_of(&seed, SeedFile::VendorData);
        let (_, body) = vendor_data.split_once("odorobo-agent\"\n").unwrap();
        let (body, _) = body.split_once("--").unwrap();
        let body = BASE64.decode(body.replace('\n', "")).unwrap();
        assert!(str::from_utf8(&body).unwrap().contains(script), "{agent}");
    }
}

#[test]
fn debug_output_holds_no_payload() {
    let vm = vm_with(r##"cloud_init: {user_data: "#cloud-config\npassword: CANARY"}"##).unwrap();
    let shown = format!("{vm:?}");
    let canary_as_bytes = "67, 65, 78, 65, 82, 89";
    assert!(shown.contains("Secret(30 bytes)"), "{shown}");
    assert!(!shown.contains("CANARY"), "{shown}");
    assert!(!shown.contains(canary_as_bytes), "{shown}");
}
