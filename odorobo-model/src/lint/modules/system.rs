//! Commands, files, disks, and the settings of the guest's system.

use super::module::{Module, When};
use crate::lint::rules::{commands, files, forms};
use crate::lint::shape::Shape::{
    self, Boolean, Deprecated, Either, False, Integer, List, Mapping, Named, NotEmpty, Null,
    OffSchema, Ruled, Text, Word,
};
use crate::lint::shape::{
    ANY_LIST, ANY_MAPPING, SOME_TEXTS, TEXTS, deprecated, key, mistaken, required,
};

const DISTINCT_TEXTS: Shape = Ruled(forms::check_distinct_items, &TEXTS);
const HOST: Shape = Ruled(forms::check_host_name, &Text);

const WORDS: Shape = List(&Ruled(commands::check_word, &Text));
const COMMAND: Shape = Ruled(commands::check_command, &Either(&[Text, WORDS, Null]));
const COMMANDS: Shape = NotEmpty(&List(&COMMAND));

const FILE: Shape = Mapping(&[
    required("path", Text),
    key("content", Text),
    key("permissions", Ruled(files::check_permissions, &Text)),
    key("owner", Ruled(files::check_owner, &Text)),
    key("append defer", Boolean),
    key(
        "encoding",
        Word("b64 base64 gz gzip gz+b64 gz+base64 gzip+b64 gzip+base64 text/plain"),
    ),
    key(
        "source",
        Mapping(&[required("uri", Text), key("headers", Named(&Text))]),
    ),
    mistaken("mode chmod", "did you mean `permissions`?"),
    mistaken("group user", "write `owner: USER:GROUP`"),
]);

const SHARE_WITH_TYPE: Shape = Ruled(forms::check_pair, &List(&Either(&[Integer, Text])));
const DISK: Shape = Mapping(&[
    key("table_type", Word("mbr gpt")),
    key(
        "layout",
        Either(&[
            Boolean,
            List(&Either(&[Integer, SHARE_WITH_TYPE])),
            Word("remove"),
        ]),
    ),
    key("overwrite", Boolean),
]);
const FILESYSTEM: Shape = Mapping(&[
    key("device filesystem label replace_fs", Text),
    key(
        "partition",
        Either(&[
            Word("auto any none"),
            OffSchema(&Integer, "put the number in `device`"),
        ]),
    ),
    key("overwrite", Boolean),
    key("extra_opts cmd", Either(&[Text, TEXTS])),
]);
const MOUNT_FIELD: Shape = Either(&[Text, OffSchema(&Integer, "put it in quotes")]);
const SIZE: Shape = Ruled(forms::check_size, &Text);
const SWAP: Shape = Mapping(&[
    key("filename", Text),
    key("size", Either(&[Word("auto"), Integer, SIZE])),
    key("maxsize", Either(&[Integer, SIZE])),
]);
const GROWPART: Shape = Mapping(&[
    key(
        "mode",
        Either(&[
            Word("auto growpart gpart off"),
            Deprecated(&False, "write \"off\", in quotes"),
        ]),
    ),
    key("devices", TEXTS),
    key("ignore_growroot_disabled", Boolean),
]);

const NTP_CLIENT: Shape = Mapping(&[
    key("confpath check_exe service_name template", Text),
    key("packages", DISTINCT_TEXTS),
]);
const NTP: Shape = Mapping(&[
    key(
        "servers pools peers",
        Ruled(forms::check_distinct_items, &List(&HOST)),
    ),
    key("allow", DISTINCT_TEXTS),
    key("enabled", Boolean),
    key("ntp_client", Text),
    key("config", NotEmpty(&NTP_CLIENT)),
]);
const KEYBOARD: Shape = Mapping(&[required("layout", Text), key("model variant options", Text)]);
const RESOLV_CONF: Shape = Mapping(&[
    key("nameservers searchdomains sortlist", ANY_LIST),
    key("domain", Text),
    key("options", ANY_MAPPING),
]);
const CA_CERTS: Shape = NotEmpty(&Mapping(&[
    key("trusted", SOME_TEXTS),
    key("remove_defaults", Boolean),
    deprecated("remove-defaults", Boolean, "write `remove_defaults`"),
]));
const RSYSLOG_FILE: Shape = Mapping(&[required("content", Text), key("filename", Text)]);
const RSYSLOG: Shape = Mapping(&[
    key("configs", List(&Either(&[Text, RSYSLOG_FILE]))),
    key("remotes", ANY_MAPPING),
    key("config_dir config_filename check_exe", Text),
    key("service_reload_command", Either(&[TEXTS, Word("auto")])),
    key("install_rsyslog", Boolean),
    key("packages", DISTINCT_TEXTS),
]);
const RANDOM_SEED: Shape = Mapping(&[
    key("file data", Text),
    key("encoding", Word("raw b64 base64 gz gzip")),
    key("command", TEXTS),
    key("command_required", Boolean),
]);

const DELAY: Shape = Either(&[
    Integer,
    Word("now"),
    Deprecated(&Text, "write the number alone"),
]);
const POWER_STATE: Shape = Mapping(&[
    required("mode", Word("reboot poweroff halt")),
    key("delay", Ruled(forms::check_delay, &DELAY)),
    key("message", Text),
    key("timeout", Integer),
    key("condition", Either(&[Boolean, Text, ANY_LIST])),
]);
const POSTED: Shape = Word("instance_id hostname fqdn pub_key_ed25519 pub_key_ecdsa pub_key_rsa");
const PHONE_HOME: Shape = Mapping(&[
    required("url", Text),
    key("post", Either(&[List(&POSTED), Word("all")])),
    key("tries", Integer),
]);

pub const MODULES: &[Module] = &[
    Module {
        when: When::FirstBoot,
        risk: "no command in it runs",
        keys: &[key("runcmd", COMMANDS)],
    },
    Module {
        when: When::EveryBoot,
        risk: "no command in it runs",
        keys: &[key("bootcmd", COMMANDS)],
    },
    Module {
        when: When::FirstBoot,
        risk: "files may be missing, or other than they are written",
        keys: &[key(
            "write_files",
            NotEmpty(&List(&Ruled(files::check_encoded_content, &FILE))),
        )],
    },
    Module {
        when: When::FirstBoot,
        risk: "disks may not be set up or mounted as they are written",
        keys: &[
            key("disk_setup", Named(&DISK)),
            key("fs_setup", List(&FILESYSTEM)),
            key("device_aliases", Named(&Text)),
            key(
                "mounts",
                NotEmpty(&List(&Ruled(forms::check_mount, &List(&MOUNT_FIELD)))),
            ),
            key(
                "mount_default_fields",
                Ruled(forms::check_six_fields, &List(&Either(&[Text, Null]))),
            ),
            key("swap", SWAP),
        ],
    },
    Module {
        when: When::EveryBoot,
        risk: "the root filesystem may not be grown as it is written",
        keys: &[
            key("growpart", GROWPART),
            key("resize_rootfs", Either(&[Boolean, Word("noblock")])),
        ],
    },
    Module {
        when: When::Varies,
        risk: "the guest may get another host name",
        keys: &[
            key("hostname fqdn", HOST),
            key(
                "preserve_hostname prefer_fqdn_over_hostname create_hostname_file",
                Boolean,
            ),
        ],
    },
    Module {
        when: When::EveryBoot,
        risk: "the setting may not be applied",
        keys: &[
            key(
                "manage_etc_hosts",
                Either(&[
                    Boolean,
                    Word("localhost"),
                    Deprecated(&Word("template"), "write true"),
                ]),
            ),
            key("final_message", Text),
            key("disable_ec2_metadata", Boolean),
        ],
    },
    Module {
        when: When::FirstBoot,
        risk: "the setting may not be applied",
        keys: &[
            key("timezone locale_configfile", Text),
            key("locale", Either(&[Text, Boolean])),
            key("keyboard", KEYBOARD),
            key("ntp", Either(&[NTP, Null])),
            key("resolv_conf", RESOLV_CONF),
            key("manage_resolv_conf", Boolean),
            key("ca_certs", CA_CERTS),
            deprecated("ca-certs", CA_CERTS, "write `ca_certs`"),
            key(
                "rsyslog",
                Either(&[RSYSLOG, Deprecated(&ANY_LIST, "move it to `configs`")]),
            ),
            key("random_seed", RANDOM_SEED),
            key("power_state", POWER_STATE),
            key("phone_home", PHONE_HOME),
        ],
    },
];
