//! Reads a snapshot's configuration, and refuses one that this manifest cannot bring back whole.

use std::path::{Path, PathBuf};

use odorobo_model::config::{items, oem_value};
use odorobo_model::diagnostic::{Context, Diagnostic, Error, Result};
use odorobo_model::manifest::SEED_DISK_ID;
use odorobo_model::plan::{HostFacts, Plan};
use odorobo_model::spec::Spec;
use odorobo_model::values::Cid;
use serde_json::Value;

use crate::files::read_bounded;

/// Returns the snapshot's CID, and points the plan at the snapshot's sockets, which are the ones that will be bound.
pub fn adopt(folder: &Path, vm: &Spec, facts: &HostFacts, plan: &mut Plan) -> Result<Option<Cid>> {
    let path = folder.join("config.json");
    let bytes = read_bounded(&path, 16 << 20).cannot_at("read the snapshot's", &path);
    let bytes =
        bytes.map_err(|error| error.fix("name the folder that `ch-remote snapshot` wrote"))?;
    let config: Value = serde_json::from_slice(&bytes).cannot_at("read the snapshot's", &path)?;
    let refuse = |cause: String, fix: &str| {
        Err(Error::host(format!("the snapshot in {} {cause}", folder.display())).fix(fix))
    };
    let path_at = |value: &Value| value.as_str().map(PathBuf::from);
    let same_manifest = "restore it with the manifest that the VM was started from";

    if let Some(other) = oem_value(&config, "id").filter(|id| *id != vm.id.to_string()) {
        return refuse(
            format!("is of the VM {other}, and the manifest is {}'s", vm.id),
            same_manifest,
        );
    }
    for disk in items(&config, "disks") {
        match (path_at(&disk["path"]), disk["id"] == SEED_DISK_ID) {
            (_, true) if vm.seed.is_none() => {
                return refuse(
                    "has a seed, and the manifest has no `cloud_init`".into(),
                    same_manifest,
                );
            }
            (Some(link), true) if link != facts.folder.seed_link() => {
                return refuse(
                    format!("has its seed at {}", link.display()),
                    "use the ODOROBO_RUNTIME_DIR that it was taken with",
                );
            }
            (Some(path), false) if !path.exists() => {
                return refuse(format!("needs the disk {}", path.display()), "put it there");
            }
            _ => {}
        }
    }
    let is_planned = |name: &str| {
        plan.flags
            .all("--net")
            .any(|nic| nic.get("tap").as_deref() == Some(name))
    };
    let mut taps = items(&config, "net")
        .iter()
        .filter_map(|nic| nic["tap"].as_str());
    if let Some(tap) = taps.find(|name| name.starts_with("odo") && !is_planned(name)) {
        return refuse(
            format!("has a NIC on {tap}, which the manifest lacks"),
            same_manifest,
        );
    }
    let cid = config["vsock"]["cid"]
        .as_i64()
        .map(Cid::try_from)
        .transpose()?;
    match (cid, vm.desired.vsock.as_ref().map(|vsock| vsock.guest_cid)) {
        (Some(cid), None) if !plan.flags.has("--vsock") => {
            return refuse(
                format!("has CID {cid}, and the manifest has no `vsock`"),
                same_manifest,
            );
        }
        (Some(cid), Some(Some(own))) if own != cid => {
            return refuse(
                format!("has CID {cid}, and the manifest asks for {own}"),
                "change or remove `guest_cid`",
            );
        }
        (None, Some(_)) => {
            return refuse(
                "has no vsock device, and the manifest has one".into(),
                same_manifest,
            );
        }
        _ => {}
    }

    let digest = vm.seed.as_ref().map(|seed| seed.summary.digest.to_string());
    if oem_value(&config, "seed-digest") != digest.as_deref() {
        let warning = Diagnostic::warning(
            "the VM in the snapshot was launched with another seed than the manifest's",
        );
        plan.warnings.push(
            warning
                .fix("nothing, if that is meant: the guest reads the manifest's at its next boot"),
        );
    }
    plan.sockets.vsock = path_at(&config["vsock"]["socket"]);
    plan.sockets.console = path_at(&config["serial"]["socket"]);
    Ok(cid)
}
