//! The main job: a guest reads its seed, and answers over vsock at its CID.

use super::{four_files, resync};
use crate::rig::{Host, Test, guests};

pub fn tests() -> Vec<Test> {
    tests![
        [Debian, Root] cloud_init_applies_all_four_files_from_iso9660;
        [Debian, Root, Native] cloud_init_applies_all_four_files_from_vfat_and_resyncs;
        [] busybox_reads_each_seed_and_answers;
    ]
}

/// A script for the busybox guest that prints its user-data, the seed's file system and its CID.
/// socat provides the CID, with leading zeros that `expr` removes.
const DESCRIBE_SEED: &str =
    "cat /seed/user-data; echo; blkid /dev/vda | grep -o 'TYPE=.*'; expr $SOCAT_SOCKADDR + 0";

fn cloud_init_applies_all_four_files_from_iso9660() {
    four_files::boot_and_check(&Host::qemu(), "iso9660");
}

fn cloud_init_applies_all_four_files_from_vfat_and_resyncs() {
    let host = Host::qemu();
    four_files::boot_and_check(&host, "vfat");
    resync::an_edit_keeps_the_instance(&host);
    resync::reprovisioning_makes_a_new_instance(&host);
}

fn busybox_reads_each_seed_and_answers() {
    reads_each_seed_and_answers(&Host::qemu());
}

/// Boots on an ISO seed, and then reboots on a staged VFAT one.
pub fn reads_each_seed_and_answers(host: &Host) {
    let busybox = guests::busybox();
    let cloud_init = "cloud_init: {filesystem: iso9660, user_data: '#!/first'}";
    host.manifest("vm", &format!("{busybox}{cloud_init}\nvsock: {{}}"));
    let _vmm = host.start("vm", "");
    let cid = host.observed("vm")["vsock_guest_cid"].as_u64().unwrap();
    assert_eq!(
        host.shell("vm", DESCRIBE_SEED),
        format!("#!/first\nTYPE=\"iso9660\"\n{cid}")
    );

    host.edit("vm.yaml", "filesystem: iso9660", "filesystem: vfat");
    host.edit("vm.yaml", "#!/first", "#!/second");
    host.cli("apply vm.yaml --reboot=hard").ok();
    assert_eq!(
        host.shell("vm", DESCRIBE_SEED),
        format!("#!/second\nTYPE=\"vfat\"\n{cid}")
    );
}
