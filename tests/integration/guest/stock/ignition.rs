//! Debian's Ignition reads our seed from its own initramfs.

use serde_json::json;

use crate::rig::{Host, Test, eventually, guests};

pub fn tests() -> Vec<Test> {
    tests![[Slow, Native] ignition_applies_and_validates_the_seed]
}

/// Ignition installs this. It prints the file that Ignition has written, and what
/// `ignition-validate` says of the seed's user-data, and of a text that is no configuration.
const REPORT: &str = r#"#!/bin/sh
mount -o ro /dev/disk/by-label/cidata /mnt
ignition-validate /mnt/user-data
seed=$?
ignition-validate /mnt/meta-data
other=$?
echo "report: $(cat /etc/greeting), seed $seed, other $other." >/dev/kmsg
"#;

/// The kernel's command line starts this. To enable it would take systemd's presets, which an image
/// with an empty machine id does not apply.
const UNIT: &str = "[Service]\nExecStart=/bin/sh /etc/report\n";

fn ignition_applies_and_validates_the_seed() {
    let file = |path: &str, text: &str| {
        let encoded: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
        json!({"path": path, "contents": {"source": format!("data:,{encoded}")}})
    };
    let config = json!({
        "ignition": {"version": "3.3.0"},
        "storage": {"files": [file("/etc/greeting", "hello"), file("/etc/report", REPORT)]},
        "systemd": {"units": [{"name": "report.service", "contents": UNIT}]},
    });
    let host = Host::qemu();
    host.write("config.ign", config.to_string());
    let image = guests::stock(
        "stock-ignition",
        "ignition.firstboot ignition.platform.id=ibmcloud systemd.wants=report.service loglevel=5",
    );
    host.manifest(
        "vm",
        &format!("{image}cloud_init: {{user_data: {{file: config.ign}}}}"),
    );
    host.cli("check --strict vm.yaml").ok();
    host.cli("run --detach vm.yaml").ok();

    eventually("the guest has reported", || {
        host.read("console.log").contains("report: ")
    });
    assert_has!(host.read("console.log"), "report: hello, seed 0, other 1.");
}
