//! The top-level keys of a cloud-config, by when cloud-init acts on them.

use crate::diagnostic::Place;
use crate::manifest::Secret;

/// Acted on at every boot, whatever the instance-id.
const EVERY_BOOT: &str = "bootcmd final_message growpart manage_etc_hosts resize_rootfs";

/// Acted on once for each instance-id.
const FIRST_BOOT: &str = "\
    allow_public_ssh_keys ansible apk_repos apt apt_pipelining apt_reboot_if_required apt_update apt_upgrade \
    authkey_hash byobu_by_default ca-certs ca_certs chef chpasswd device_aliases disable_root disable_root_opts \
    disk_setup drivers fan fs_setup groups grub-dpkg grub_dpkg keyboard landscape locale locale_configfile lxd \
    manage_resolv_conf mcollective mount_default_fields mounts no_ssh_fingerprints ntp package_reboot_if_required \
    package_update package_upgrade packages password phone_home power_state puppet random_seed resolv_conf \
    rh_subscription rpi rsyslog runcmd salt_minion snap spacewalk ssh ssh_authorized_keys ssh_deletekeys \
    ssh_fp_console_blacklist ssh_genkeytypes ssh_import_id ssh_key_console_blacklist ssh_keys ssh_publish_hostkeys \
    ssh_pwauth ssh_quiet_keygen swap timezone ubuntu_advantage ubuntu_pro user users wireguard write_files \
    yum_repo_dir yum_repos zypper";

/// Settings of cloud-init itself, and keys that several modules share.
const OTHER: &str = "\
    autoinstall cloud_config_modules cloud_final_modules cloud_init_modules create_hostname_file datasource \
    datasource_list def_log_file disable_ec2_metadata fqdn hostname launch-index log_cfgs manual_cache_clean \
    merge_how merge_type migrate output prefer_fqdn_over_hostname preserve_hostname reporting syslog_fix_perms \
    system_info unverified_modules updates vendor_data vendor_data2 version";

pub fn all() -> impl Iterator<Item = &'static str> {
    [EVERY_BOOT, FIRST_BOOT, OTHER]
        .into_iter()
        .flat_map(str::split_ascii_whitespace)
}

/// What a seed file asks of cloud-init. The names are cloud-init's own, never the user's text.
#[derive(Debug, Default)]
pub struct CloudInitTasks {
    pub every_boot: Vec<&'static str>,
    pub first_boot: Vec<&'static str>,
    /// `ssh_deletekeys`, where it is set.
    pub deletes_host_keys: Option<bool>,
    /// Whether there are parts that we do not look into, such as templates.
    pub opaque: bool,
    pub ignition: bool,
    pub configs: Vec<CloudConfigKeys>,
}

/// A cloud-config that parsed, for a second opinion.
#[derive(Debug)]
pub struct CloudConfigKeys {
    pub place: Place,
    pub bytes: Secret,
    pub keys: Vec<&'static str>,
}

impl CloudInitTasks {
    pub(super) fn add(&mut self, name: &'static str) {
        let among = |keys: &str| keys.split_ascii_whitespace().any(|key| key == name);
        let list = match name {
            _ if name == "boothooks" || among(EVERY_BOOT) => &mut self.every_boot,
            _ if name == "scripts" || among(FIRST_BOOT) => &mut self.first_boot,
            _ => return,
        };
        if !list.contains(&name) {
            list.push(name);
        }
    }
}
