//! A kill or an I/O error at any system call leaves the state from before or from after the
//! command, and the next command works without repair.

use std::fs;

use super::cids::{checked_assignments, is_free, manifest_with_cid};
use super::strace::{START, fail_each_call};
use crate::cli::inspect::{assert_no_vm_files, staged_user_data};
use crate::rig::Host;

fn assert_next_start_and_rm_work(host: &Host) {
    host.register("vm").ok();
    assert!(checked_assignments(host).contains_key("vm"));
    host.cli("rm vm").ok();
    assert_no_vm_files(host);
}

pub fn a_first_start_fails_at_each_call() {
    let host = Host::idle();
    manifest_with_cid(&host, "vm", 42);
    let prepare = || {
        if host.path("state").exists() {
            fs::remove_dir_all(host.path("state")).unwrap();
        }
        // With anything left in the runtime folder, a start makes fewer calls than were counted.
        fs::remove_dir_all(host.runtime()).unwrap();
        fs::create_dir(host.runtime()).unwrap();
    };
    fail_each_call(&host, START, prepare, |succeeded| {
        let is_assigned = checked_assignments(&host).get("vm") == Some(&42);
        if succeeded {
            assert!(is_assigned, "the start succeeded, and its CID is lost");
        }
        assert_eq!(is_free(&host, 42), !is_assigned);
        assert_next_start_and_rm_work(&host);
    });
}

pub fn a_change_of_cid_fails_at_each_call() {
    let host = Host::idle();
    let prepare = || {
        manifest_with_cid(&host, "vm", 42);
        host.register("vm").ok();
        manifest_with_cid(&host, "vm", 43);
    };
    fail_each_call(&host, START, prepare, |succeeded| {
        let cid = checked_assignments(&host)["vm"];
        assert!([42, 43].contains(&cid), "the CID is {cid}");
        if succeeded {
            assert_eq!(cid, 43);
        }
        assert_eq!(is_free(&host, 42), cid == 43);
        assert_eq!(is_free(&host, 43), cid == 42);
        assert_next_start_and_rm_work(&host);
    });
}

pub fn rm_fails_at_each_call() {
    let host = Host::idle();
    manifest_with_cid(&host, "vm", 42);
    let prepare = || {
        host.register("vm").ok();
    };
    fail_each_call(&host, "ch-odorobo rm vm.yaml", prepare, |succeeded| {
        let is_removed = checked_assignments(&host).is_empty();
        if succeeded {
            assert!(is_removed, "`rm` succeeded, and the VM is still listed");
        }
        assert_eq!(is_free(&host, 42), is_removed);
        assert_next_start_and_rm_work(&host);
    });
}

pub fn apply_fails_at_each_call() {
    let host = Host::idle();
    host.manifest("vm", "cloud_init: {user_data: '#!/new'}\nvsock: {}");
    host.write("old.yaml", host.read("vm.yaml").replace("new", "old"));
    let _vmm = host.start("vm", "");
    let prepare = || {
        host.cli("apply old.yaml --reboot=hard").ok();
    };
    fail_each_call(&host, "ch-odorobo apply vm.yaml", prepare, |succeeded| {
        let staged = staged_user_data(&host, "vm");
        assert!(["#!/old", "#!/new"].contains(&staged.as_str()), "{staged}");
        if succeeded {
            assert_eq!(staged, "#!/new");
        }

        // A guest that reboots on the old seed needs another reboot after the next `apply`.
        host.order("vm", "vm.reboot");
        let expected_code = if staged == "#!/new" { 0 } else { 3 };
        host.cli("apply vm.yaml").exits(expected_code);
        assert_eq!(staged_user_data(&host, "vm"), "#!/new");
    });
}
