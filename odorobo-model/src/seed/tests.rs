use super::*;
use crate::testing::{ID, vm_from, vm_with};

fn seed(cloud_init: &str) -> Seed {
    vm_with(&format!("cloud_init: {cloud_init}"))
        .unwrap()
        .seed
        .unwrap()
}

fn text(seed: &Seed, file: SeedFile) -> &str {
    str::from_utf8(&seed.files[&file]).unwrap()
}

/// Both files are always there, with an id, and keys travel in meta-data.
#[test]
fn what_is_absent_is_generated() {
    let seed = seed("{ssh_authorized_keys: ['ssh-ed25519 AAAA a: \"b\" #é']}");
    assert_eq!(text(&seed, SeedFile::UserData), "#cloud-config\n{}\n");
    assert_eq!(
        text(&seed, SeedFile::MetaData),
        format!(
            "instance-id: \"{ID}\"\nlocal-hostname: \"web01\"\npublic-keys:\n  - \"ssh-ed25519 AAAA a: \\\"b\\\" #é\"\n"
        )
    );
    assert_eq!(seed.files.len(), 2);
}

#[test]
fn names_stay_text_and_become_host_names() {
    let fallback = format!("vm-{}", ID.to_lowercase());
    for (name, host_name) in [
        ("no", "no"),
        ("007", "007"),
        ("1.10", "1.10"),
        ("Web 01_é", "Web-01"),
        ("ウェブ", &fallback),
    ] {
        let desired = format!(
            "metadata: {{name: {name}}}, compute: {{vcpus: 1, memory_bytes: 1G}}, cloud_init: {{}}"
        );
        let vm = vm_from(&format!(
            "{{api_version: 1, id: {ID}, desired: {{{desired}}}}}"
        ))
        .unwrap();
        assert_eq!(&*vm.desired.metadata.name, name);
        assert!(
            text(&vm.seed.unwrap(), SeedFile::MetaData)
                .ends_with(&format!("local-hostname: \"{host_name}\"\n"))
        );
    }
}

#[test]
fn the_digest_follows_every_file_and_the_filesystem() {
    let variants = [
        "{}",
        "{filesystem: vfat}",
        "{user_data: '#!/a'}",
        "{vendor_data: '#!/a'}",
        "{network_config: 'version: 2'}",
        "{instance_id: a}",
    ];
    let digests: std::collections::HashSet<_> = variants
        .iter()
        .map(|variant| seed(variant).summary.digest.hex())
        .collect();
    assert_eq!(digests.len(), variants.len());
    assert_eq!(
        seed("{apply_mode: reboot}").summary.digest.short(),
        "0ff257f5ffee"
    );
}

#[test]
fn only_reprovision_ties_the_instance_id_to_the_payloads() {
    let id = |cloud_init: &str| seed(cloud_init).summary.instance_id.unwrap();
    assert_eq!(id("{user_data: '#!/a'}"), ID);
    assert_eq!(id("{meta_data: 'instance-id: 007'}"), "007");
    let first = id("{instance_id: a, on_change: reprovision, user_data: '#!/a'}");
    assert_eq!(first, "a-9254e72b4369");
    assert_ne!(
        first,
        id("{instance_id: a, on_change: reprovision, user_data: '#!/b'}")
    );
    assert_ne!(
        first,
        id(
            "{instance_id: a, on_change: reprovision, user_data: '#!/a', ssh_authorized_keys: [k AAAA]}"
        )
    );
    assert_eq!(
        first,
        id(
            "{instance_id: a, on_change: reprovision, user_data: '#!/a', filesystem: vfat}\nvsock: {agent: {setup: true}}"
        )
    );
}

#[test]
fn debug_output_holds_no_payload() {
    let shown = format!(
        "{:?}",
        vm_with("cloud_init: {user_data: \"#cloud-config\\npassword: CANARY\"}").unwrap()
    );
    assert!(
        shown.contains("Secret(30 bytes)")
            && !shown.contains("CANARY")
            && !shown.contains("67, 65, 78")
    );
}
