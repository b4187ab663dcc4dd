//! The settings of cloud-init itself, and the modules that few guests use.

use super::module::{Module, When};
use crate::lint::shape::Shape::{
    self, Any, Boolean, Deprecated, Either, Integer, List, Mapping, NotEmpty, Null, Text, Word,
};
use crate::lint::shape::{ANY_LIST, ANY_MAPPING, deprecated, key, required};

const MERGER: Shape = Mapping(&[
    required("name", Word("list dict str")),
    required(
        "settings",
        List(&Word(
            "append prepend replace no_replace allow_delete \
             recurse_array recurse_list recurse_dict recurse_str",
        )),
    ),
]);
const VENDOR_DATA: Shape = Mapping(&[
    key(
        "enabled",
        Either(&[Boolean, Deprecated(&Text, "write true or false")]),
    ),
    key("prefix", Either(&[Text, ANY_LIST])),
    key("disabled_handlers", ANY_LIST),
]);
const NETWORK_UPDATES: Shape = Mapping(&[required(
    "when",
    List(&Word("boot-new-instance boot boot-legacy hotplug")),
)]);

pub const MODULES: &[Module] = &[
    Module {
        when: When::FirstBoot,
        risk: "its module may fail",
        keys: &[
            key(
                "ansible drivers fan landscape lxd mcollective puppet rpi",
                ANY_MAPPING,
            ),
            key(
                "rh_subscription salt_minion snap spacewalk ubuntu_pro",
                ANY_MAPPING,
            ),
            key("wireguard", Either(&[ANY_MAPPING, Null])),
            key("byobu_by_default", Text),
            deprecated("ubuntu_advantage", ANY_MAPPING, "write `ubuntu_pro`"),
        ],
    },
    Module {
        when: When::EveryBoot,
        risk: "its module may fail",
        keys: &[key("chef zypper", ANY_MAPPING)],
    },
    Module {
        when: When::Varies,
        risk: "cloud-init may not use the setting",
        keys: &[
            key(
                "merge_how merge_type",
                Either(&[Text, NotEmpty(&List(&MERGER))]),
            ),
            key("vendor_data vendor_data2", VENDOR_DATA),
            key("updates", Mapping(&[key("network", NETWORK_UPDATES)])),
            key(
                "cloud_init_modules cloud_config_modules cloud_final_modules",
                ANY_LIST,
            ),
            key("autoinstall datasource output reporting", ANY_MAPPING),
            key("launch-index", Integer),
            key(
                "datasource_list def_log_file log_cfgs manual_cache_clean migrate",
                Any,
            ),
            key("syslog_fix_perms unverified_modules version", Any),
            deprecated(
                "system_info",
                ANY_MAPPING,
                "use `user` for the default user, and leave the rest to the image",
            ),
            deprecated(
                "rsyslog_dir rsyslog_filename",
                Text,
                "move it below `rsyslog`",
            ),
        ],
    },
];
