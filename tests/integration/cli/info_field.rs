//! `info --field`, which the unit's helper and other scripts read in place of the table.

use serde_json::Value;

use crate::rig::{Host, Test};

pub fn tests() -> Vec<Test> {
    tests![[]
        a_field_is_printed_as_the_json_has_it,
        a_wrong_field_is_refused_with_the_right_ones,
    ]
}

fn a_field_is_printed_as_the_json_has_it() {
    let host = Host::idle();
    host.write("a.raw", vec![0; 4096]);
    host.manifest(
        "vm",
        "vsock: {guest_cid: 42}\nstorage: [{id: first, uri: a.raw}]",
    );
    let field = |path: &str| host.cli("info vm --field").arg(path).ok();
    let _vmm = host.start("vm", "");
    let json = host.cli("info --json vm").json();

    assert_eq!(field("id"), format!("{}\n", json["id"].as_str().unwrap()));
    assert_eq!(field("observed.cloud_hypervisor_state"), "Running\n");
    assert_eq!(field("observed.vsock_guest_cid"), "42\n");
    assert_eq!(field("observed.reboot_required"), "false\n");
    assert_eq!(field("desired.storage.0.id"), "first\n");
    let seed: Value = serde_json::from_str(&field("observed.seed")).unwrap();
    assert_eq!(seed, json["observed"]["seed"]);

    host.cli("stop --force vm").ok();
    assert_eq!(field("observed.status"), "stopped\n");
    assert_eq!(field("observed.cloud_hypervisor_state"), "\n");
}

fn a_wrong_field_is_refused_with_the_right_ones() {
    let host = Host::idle();
    host.write("a.raw", vec![0; 4096]);
    host.manifest("vm", "storage: [{id: first, uri: a.raw}]");
    host.register("vm").ok();
    let cases = [
        ("", "write one of: api_version, desired, id, observed"),
        ("observed.state", "in place of `state`, write one of: addr"),
        ("desired.storage.1", "an index below the list's length, 1"),
        ("id.text", "end the path before `text`"),
    ];
    for (path, fix) in cases {
        let output = host.cli("info vm --field").arg(path).exits(1);
        assert_eq!(output.stdout, b"");
        assert_has!(output.stderr, format!("there is no field `{path}`"), fix);
    }
    host.cli("info vm --json --field id").exits(2);
}
