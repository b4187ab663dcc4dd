//! How fragments are merged, where their faults are reported, and their limits.

use std::io::ErrorKind;
use std::path::Path;

use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::manifest::{Origin, SeedFile};
use crate::seed::PayloadReader;
use crate::spec::{Checks, Spec, desired_json};

const SIZE: &str = "compute: {vcpus: 1, memory_bytes: 1G}";

/// The spec of `/vms/vm.yaml`, which extends `extends` and has `lines` in its `desired`, from line 5.
fn load(
    extends: &str,
    lines: &str,
    files: &[(impl AsRef<str> + Sync, impl AsRef<str> + Sync)],
) -> Result<Spec> {
    let read_file = |path: &Path, _| {
        let found = files
            .iter()
            .find(|(name, _)| Path::new(name.as_ref()) == path);
        Ok(found.ok_or(ErrorKind::NotFound)?.1.as_ref().into())
    };
    let reader = PayloadReader {
        read_file: &read_file,
        credentials: None,
    };
    let lines = lines.replace('\n', "\n  ");
    let text = format!(
        "api_version: 1\nextends: {extends}\ndesired:\n  metadata: {{name: vm}}\n  {lines}"
    );
    let origin = Origin::new("vm.yaml".into(), Some("/vms/vm.yaml".into()), "/vms".into());
    Spec::from_bytes(text.into(), origin, Checks::All, &reader)
}

/// `shared` is in the `desired` of `/shared/a.yaml`, from line 3.
fn over(shared: &str, lines: &str) -> Result<Spec> {
    let fragment = format!("desired:\n  {SIZE}\n  {}", shared.replace('\n', "\n  "));
    let files = [
        ("/shared/a.yaml", fragment.as_str()),
        ("/shared/part", "#!/shared"),
        ("/vms/part", "#!/own"),
    ];
    load("../shared/a.yaml", lines, &files)
}

fn merged(shared: &str, lines: &str) -> Value {
    desired_json(&over(shared, lines).unwrap().desired)
}

#[test]
fn mappings_merge_by_key_and_other_values_are_replaced() {
    let desired = merged(
        "boot: {kernel: k, cmdline: a}\nplacement: {required_labels: {a: b, c: d}}\ncloud_init: {unchecked: [user_data]}",
        "boot: {cmdline: b}\nplacement: {required_labels: {c: e}}\ncloud_init: {unchecked: [meta_data]}",
    );
    assert_eq!(
        desired["boot"],
        json!({"kernel": "/shared/k", "cmdline": "b", "start": true})
    );
    assert_eq!(
        desired["placement"]["required_labels"],
        json!({"a": "b", "c": "e"})
    );
    assert_eq!(desired["cloud_init"]["unchecked"], json!(["meta_data"]));
}

#[test]
fn disks_and_nics_merge_by_id_and_keep_their_order() {
    let desired = merged(
        "storage: [{id: a, base: image}, {id: b, uri: b}]\nnetworks: [{id: lan, mtu: 1000}, {id: lan, mtu: 2000}]",
        "storage: [{id: c, uri: c}, {id: a, uri: a}]\nnetworks: [{id: 'net://lan'}, {id: lan, mtu: 3000}, {id: lan}]",
    );
    let disks = desired["storage"].as_array().unwrap();
    let uris: Vec<_> = disks
        .iter()
        .map(|disk| disk["uri"].as_str().unwrap())
        .collect();
    assert_eq!(uris, ["file:///vms/a", "file:///shared/b", "file:///vms/c"]);
    assert_eq!(disks[0]["base"], "/shared/image");
    let mtus: Vec<_> = desired["networks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|nic| nic["mtu"].as_u64())
        .collect();
    assert_eq!(mtus, [Some(1000), Some(3000), None]);
}

#[test]
fn keys_flags_and_parts_add_up_each_with_its_own_folder() {
    let spec = over(
        "vmm_args: [--disk, path=d]\ncloud_init: {ssh_authorized_keys: [a AAAA], user_data: {file: part}, meta_data: null}",
        "vmm_args: [--disk, path=e]\ncloud_init: {ssh_authorized_keys: [b AAAA], user_data: [{file: part}]}",
    )
    .unwrap();
    assert_eq!(
        spec.desired.vmm_args,
        ["--disk", "path=/shared/d", "--disk", "path=e"]
    );
    assert_eq!(spec.desired.authorized_keys(), ["a AAAA", "b AAAA"]);
    let message =
        mailparse::parse_mail(&spec.seed.as_ref().unwrap().files[&SeedFile::UserData]).unwrap();
    let bodies: Vec<_> = message
        .subparts
        .iter()
        .map(|part| part.get_body().unwrap())
        .collect();
    assert_eq!(bodies, ["#!/shared", "#!/own"]);
}

#[test]
fn a_payload_that_takes_no_parts_is_replaced_whole() {
    let spec = over(
        "cloud_init: {network_config: {credential: a}}",
        "cloud_init: {network_config: 'version: 2'}",
    );
    assert_eq!(
        &*spec.unwrap().seed.unwrap().files[&SeedFile::NetworkConfig],
        b"version: 2"
    );
    let error = over(
        "cloud_init: {meta_data: {credential: a}}",
        "cloud_init: {meta_data: {file: absent}}",
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("cannot read /vms/absent")
    );
}

#[test]
fn null_removes_and_a_bare_key_does_not() {
    let shared = "vsock: {guest_cid: 9}\nstorage: [{id: a, uri: a, read_only: true}]\nvmm_args: [--watchdog]";
    let desired = merged(
        shared,
        "vsock: null\nstorage: [{id: a, read_only: ~}]\nvmm_args: null\nplacement: {required_labels: {never-there: null}}",
    );
    assert_eq!(desired.get("vsock"), None);
    assert_eq!(desired["storage"][0]["read_only"], false);
    assert_eq!(desired["vmm_args"], json!([]));
    assert_eq!(
        merged(shared, "vsock:\nstorage:\nvmm_args:"),
        merged(shared, "")
    );
}

#[test]
fn a_fragment_that_is_reached_twice_counts_once_and_the_later_wins() {
    let base = format!("desired: {{{SIZE}, vsock: {{}}, vmm_args: [-v], boot: {{cmdline: base}}}}");
    let files = [
        ("/vms/base", base.as_str()),
        (
            "/vms/a",
            "{extends: base, desired: {boot: {cmdline: a}, compute: {vcpus: 2}}}",
        ),
        (
            "/vms/b",
            "{extends: [base], desired: {vsock: null, compute: {vcpus: 3}}}",
        ),
    ];
    let desired = load("[a, b]", "", &files).unwrap().desired;
    assert_eq!(desired.vmm_args, ["-v"]);
    assert_eq!(desired.boot.cmdline.as_deref(), Some("a"));
    assert_eq!((desired.compute.vcpus.get(), desired.vsock), (3, None));
}

#[test]
fn an_error_names_the_file_that_wrote_the_value() {
    for (shared, own, start) in [
        (
            "vsock: {guest_cid: 1}",
            "vsock: {}",
            "/shared/a.yaml:3:22: desired.vsock.guest_cid",
        ),
        (
            "vsock: {guest_cid: 9}",
            "vsock: {guest_cid: 1}",
            "vm.yaml:5:22: desired.vsock.guest_cid",
        ),
        (
            "vsok: {}",
            "",
            "/shared/a.yaml:3:3: desired.vsok: unknown field",
        ),
        (
            "vsock: {}",
            "vsok: null",
            "vm.yaml:5:3: desired.vsok: unknown field",
        ),
        (
            "storage: [{id: a, size: 1}]",
            "storage: [{id: a, uri: a}]",
            "/shared/a.yaml:3:27: desired.storage[0].size",
        ),
        (
            "storage: a",
            "storage: []",
            "/shared/a.yaml:3:12: desired.storage: expected a list",
        ),
        (
            "storage: [{id: a, base: {url: 'http://a/'}}]",
            "",
            "/shared/a.yaml:3:27: desired.storage[0].base: `sha256` is missing",
        ),
        (
            "cloud_init:\n  user_data: |\n    #cloud-config\n    a: [",
            "cloud_init: {user_data: '#!/a'}",
            "/shared/a.yaml:6:",
        ),
        (
            "cloud_init: {ssh_authorized_keys: [a]}",
            "cloud_init: {ssh_authorized_keys: [b AAAA]}",
            "/shared/a.yaml:3:38",
        ),
        (
            "vmm_args: [path=a]",
            "vmm_args: [-v]",
            "/shared/a.yaml:3:14: desired.vmm_args[0]",
        ),
        (
            "metadata: {name: a}",
            "",
            "/shared/a.yaml:3:20: desired.metadata.name: a fragment has no",
        ),
        ("vsock: [", "", "/shared/a.yaml:3:"),
    ] {
        let error = over(shared, own).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("error: {start}")),
            "{shared}: {error}"
        );
    }
}

#[test]
fn what_is_no_fragment_is_refused() {
    for (extends, fragment, message) in [
        (
            "b",
            "",
            "vm.yaml:2:10: extends: cannot read the fragment /vms/b",
        ),
        ("{a: b}", "", "vm.yaml:2:10: extends: this is not a path"),
        ("a", "", "/vms/a:1:1: this fragment is empty"),
        (
            "a",
            "api_version: 1",
            "/vms/a:1:14: api_version: a fragment has no",
        ),
        (
            "a",
            "extends: vm.yaml",
            "/vms/a:1:10: extends: `extends` runs in a cycle: /vms/vm.yaml -> /vms/a -> /vms/vm.yaml",
        ),
    ] {
        let error = load(extends, SIZE, &[("/vms/a", fragment)])
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn nesting_and_size_have_limits() {
    // Each names the next twice, which must not double the work at each step.
    let chain = |length: usize| {
        let link = |index| {
            (
                format!("/vms/{index}"),
                format!("extends: [{0}, {0}]", index + 1),
            )
        };
        let mut files: Vec<_> = (1..length).map(link).collect();
        files.push((format!("/vms/{length}"), "{}".to_owned()));
        load("'1'", SIZE, &files)
    };
    chain(16).unwrap();
    assert!(
        chain(17)
            .unwrap_err()
            .to_string()
            .contains("deeper than the limit of 16")
    );

    let many = |count: usize, text: &str| {
        let names: Vec<_> = (0..count).map(|index| format!("/{index}")).collect();
        let files: Vec<_> = names.iter().map(|name| (name, text)).collect();
        load(&format!("[{}]", names.join(", ")), SIZE, &files)
    };
    many(256, "{}").unwrap();
    assert!(
        many(257, "{}")
            .unwrap_err()
            .to_string()
            .contains("256 files")
    );
    let wide = format!("desired: {{vmm_args: [{}]}}", "-v,".repeat(60_000));
    assert!(
        many(2, &wide)
            .unwrap_err()
            .to_string()
            .contains("100000 YAML nodes")
    );
}
