//! The differences between a manifest and a live VM that only a restart of its VMM can remove.

use odorobo_model::config::items;
use odorobo_model::manifest::SEED_DISK_ID;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Drift {
    pub what: &'static str,
    pub change: String,
}

/// A VM as a manifest's `desired`, and as the VMM's `VmConfig`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub manifest: &'a Value,
    /// Absent while the VMM has no VM.
    pub config: Option<&'a Value>,
}

pub fn between(live: View<'_>, wanted: View<'_>) -> Vec<Drift> {
    let mut found = Vec::new();
    let mut note = |what, change| found.push(Drift { what, change });
    let differs = |key: &str| live.manifest[key] != wanted.manifest[key];
    match (
        live.manifest["cloud_init"].is_object(),
        wanted.manifest["cloud_init"].is_object(),
    ) {
        (false, true) => note("cloud_init", "added".into()),
        (true, false) => note("cloud_init", "removed".into()),
        _ => {}
    }
    if let Some((has, wants)) = live.config.zip(wanted.config) {
        for (what, name, pointer) in [
            ("cpus", "vCPUs", "/cpus/boot_vcpus"),
            ("cpus", "most vCPUs", "/cpus/max_vcpus"),
            ("memory", "bytes", "/memory/size"),
            ("vsock", "CID", "/vsock/cid"),
            ("vsock", "socket", "/vsock/socket"),
            ("boot", "kernel", "/payload/kernel"),
            ("boot", "firmware", "/payload/firmware"),
            ("boot", "initramfs", "/payload/initramfs"),
        ] {
            let [has, wants] =
                [has, wants].map(|config| config.pointer(pointer).filter(|value| !value.is_null()));
            let show = |value: Option<&Value>| value.map_or("none".into(), Value::to_string);
            if has != wants {
                note(what, format!("{name}: {} -> {}", show(has), show(wants)));
            }
        }
        // Not shown, because people put credentials on it.
        if has["payload"]["cmdline"] != wants["payload"]["cmdline"] {
            note("boot", "the kernel's command line changed".into());
        }
        for (what, list, keys) in [
            ("disks", "disks", ["path", "readonly", "image_type"]),
            ("nics", "net", ["mac", "tap", "vhost_socket"]),
        ] {
            devices(has, wants, list, keys)
                .into_iter()
                .for_each(|change| note(what, change));
        }
    } else {
        let sections = [
            ("cpus", "compute"),
            ("disks", "storage"),
            ("vsock", "vsock"),
            ("boot", "boot"),
        ];
        sections
            .into_iter()
            .filter(|(_, key)| differs(key))
            .for_each(|(what, key)| note(what, format!("`{key}` changed")));
    }
    // The VMM does not know of bridges, VLANs or forwarded ports.
    if differs("networks") && found.iter().all(|drift| drift.what != "nics") {
        found.push(Drift {
            what: "nics",
            change: "a NIC's bridge, VLAN, MTU or ports changed".into(),
        });
    }
    if differs("vmm_args") {
        found.push(Drift {
            what: "vmm_args",
            change: "changed".into(),
        });
    }
    found
}

fn devices(has: &Value, wants: &Value, list: &str, keys: [&str; 3]) -> Vec<String> {
    let [has, wants] = [has, wants].map(|config| {
        Vec::from_iter(
            items(config, list)
                .iter()
                .filter(|d| d["id"] != SEED_DISK_ID),
        )
    });
    let name = |device: &Value| {
        device["id"]
            .as_str()
            .unwrap_or("a device from a stock flag")
            .to_owned()
    };
    // The VMM fills in what a flag leaves out, so only what is asked for counts. Not asking for `readonly` is asking.
    let fits = |live: &Value, wanted: &Value, key: &str| match key {
        "readonly" => (live[key] == json!(true)) == (wanted[key] == json!(true)),
        _ => wanted[key].is_null() || live[key] == wanted[key],
    };
    let is_same = |live: &Value, wanted: &Value| match &wanted["id"] {
        Value::Null => keys.iter().all(|key| fits(live, wanted, key)),
        id => live["id"] == *id,
    };

    let (mut changes, mut matched) = (Vec::new(), Vec::new());
    for wanted in wants {
        match (0..has.len()).find(|at| !matched.contains(at) && is_same(has[*at], wanted)) {
            None => changes.push(format!("{} added", name(wanted))),
            Some(at) => {
                let changed = keys.iter().filter(|key| !fits(has[at], wanted, key));
                changes.extend(changed.map(|key| format!("{}: {key} changed", name(wanted))));
                matched.push(at);
            }
        }
    }
    changes.extend(
        (0..has.len())
            .filter(|at| !matched.contains(at))
            .map(|at| format!("{} removed", name(has[at]))),
    );
    changes.extend((!matched.is_sorted()).then(|| "their order changed".to_owned()));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(has: &Value, wants: &Value) -> Vec<String> {
        let view = |config| View {
            manifest: &Value::Null,
            config: Some(config),
        };
        between(view(has), view(wants))
            .into_iter()
            .map(|drift| format!("{}: {}", drift.what, drift.change))
            .collect()
    }

    #[test]
    fn what_the_vmm_fills_in_is_no_drift() {
        let has = json!({"disks": [{"id": "_disk0", "path": "/a", "readonly": false, "image_type": "Raw"}], "vsock": null});
        assert_eq!(changes(&has, &json!({"disks": [{"path": "/a"}]})), [""; 0]);
    }

    #[test]
    fn disks_are_compared_by_id_and_order() {
        let has = json!({"disks": [{"id": "a", "readonly": true}, {"id": "b"}, {"id": "c"}, {"id": "cloud-init"}]});
        let wants = json!({"disks": [{"id": "b"}, {"id": "a"}, {"id": "d"}]});
        assert_eq!(
            changes(&has, &wants),
            [
                "disks: a: readonly changed",
                "disks: d added",
                "disks: c removed",
                "disks: their order changed"
            ]
        );
    }
}
