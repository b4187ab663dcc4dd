//! Asks for CIDs, and finds out which VM has which.

use std::collections::HashMap;

use serde_json::Value;

use crate::cli::inspect::listed_vms;
use crate::rig::Host;

/// Writes the manifest of a VM that has a seed and asks for `cid`.
pub fn manifest_with_cid(host: &Host, vm: &str, cid: usize) {
    host.manifest(
        vm,
        &format!("cloud_init: {{}}\nvsock: {{guest_cid: {cid}}}"),
    );
}

/// Each VM's CID, by name. Fails if a record is damaged, if the link that claims a CID names
/// another VM, or if two VMs share a CID.
pub fn checked_assignments(host: &Host) -> HashMap<String, u64> {
    let mut assignments = HashMap::new();
    for vm in listed_vms(host) {
        assert_eq!(vm["observed"].get("error"), Some(&Value::Null));
        let id = vm["id"].as_str().unwrap();
        let name = vm["desired"]["metadata"]["name"].as_str().unwrap();
        let cid = vm["observed"]["vsock_guest_cid"].as_u64().unwrap();

        let claim = host.path(format!("state/registry/cids/{cid}"));
        assert_eq!(claim.read_link().unwrap().as_os_str(), id);
        assert!(
            !assignments.values().any(|held| *held == cid),
            "CID {cid} is held twice"
        );
        assignments.insert(name.to_owned(), cid);
    }
    assignments
}

/// Whether a new VM can start with `cid`. That VM is then removed again.
pub fn is_free(host: &Host, cid: usize) -> bool {
    manifest_with_cid(host, "rival", cid);
    let start = host.register("rival").run();
    if !start.succeeded() {
        assert_has!(start.stderr, format!("CID {cid} is taken by"));
        return false;
    }
    host.cli("rm rival").ok();
    true
}
