//! The top-level keys of a cloud-config, by when cloud-init acts on them.
//!
//! Each list is one string, with spaces between its keys.

/// cloud-init acts on these at every boot, whatever the instance-id.
const EVERY_BOOT: &str = "bootcmd final_message growpart manage_etc_hosts resize_rootfs";

/// cloud-init acts on these once for each instance-id.
const FIRST_BOOT: &str = "\
    allow_public_ssh_keys ansible apk_repos apt apt_pipelining apt_reboot_if_required apt_update \
    apt_upgrade authkey_hash byobu_by_default ca-certs ca_certs chef chpasswd device_aliases \
    disable_root disable_root_opts disk_setup drivers fan fs_setup groups grub-dpkg grub_dpkg \
    keyboard landscape locale locale_configfile lxd manage_resolv_conf mcollective \
    mount_default_fields mounts no_ssh_fingerprints ntp package_reboot_if_required package_update \
    package_upgrade packages password phone_home power_state puppet random_seed resolv_conf \
    rh_subscription rpi rsyslog runcmd salt_minion snap spacewalk ssh ssh_authorized_keys \
    ssh_deletekeys ssh_fp_console_blacklist ssh_genkeytypes ssh_import_id \
    ssh_key_console_blacklist ssh_keys ssh_publish_hostkeys ssh_pwauth ssh_quiet_keygen swap \
    timezone ubuntu_advantage ubuntu_pro user users wireguard write_files yum_repo_dir yum_repos \
    zypper";

/// These are settings of cloud-init itself, and keys that several of its modules share.
const OTHER: &str = "\
    autoinstall cloud_config_modules cloud_final_modules cloud_init_modules create_hostname_file \
    datasource datasource_list def_log_file disable_ec2_metadata fqdn hostname launch-index \
    log_cfgs manual_cache_clean merge_how merge_type migrate output prefer_fqdn_over_hostname \
    preserve_hostname reporting syslog_fix_perms system_info unverified_modules updates \
    vendor_data vendor_data2 version";

/// Every key that cloud-init knows.
pub fn all() -> impl Iterator<Item = &'static str> {
    [EVERY_BOOT, FIRST_BOOT, OTHER]
        .into_iter()
        .flat_map(str::split_ascii_whitespace)
}

/// Our own copy of the key `name`, if cloud-init knows it. Unlike a payload's text, it may be
/// shown.
pub fn find(name: &str) -> Option<&'static str> {
    all().find(|key| *key == name)
}

pub fn acts_at_every_boot(name: &str) -> bool {
    EVERY_BOOT.split_ascii_whitespace().any(|key| key == name)
}

pub fn acts_at_first_boot(name: &str) -> bool {
    FIRST_BOOT.split_ascii_whitespace().any(|key| key == name)
}
