//! Users, groups, passwords and SSH.

use super::module::{Module, When};
use crate::lint::rules::{accounts, forms, passwords, ssh_keys};
use crate::lint::shape::Shape::{
    self, Boolean, Deprecated, Either, False, Integer, List, Mapping, Named, NotEmpty, Null,
    OffSchema, Ruled, Text, Word,
};
use crate::lint::shape::{
    ANY_MAPPING, Key, SOME_TEXTS, TEXTS, USE_LIST, deprecated, key, mistaken, required,
};

const USE_UNDERSCORES: &str = "write it with `_` for `-`";

const SSH_KEY: Shape = Ruled(ssh_keys::check_key, &Text);
const SSH_KEYS: Shape = NotEmpty(&List(&SSH_KEY));
const USERS_SSH_KEYS: Shape = Either(&[SSH_KEYS, OffSchema(&SSH_KEY, USE_LIST)]);
const HASH: Shape = Ruled(passwords::check_hash, &Text);
const PLAIN_PASSWORD: Shape = Ruled(passwords::check_plain_text, &Text);
const GROUP_NAMES: Shape = Ruled(accounts::check_group_names, &Text);
const SUDO: Shape = Either(&[
    Text,
    List(&Ruled(accounts::check_sudo_rule, &Either(&[Text, Null]))),
    Null,
    Deprecated(&False, "write `null`, or remove the key"),
]);

const USER_KEYS: &[Key] = &[
    key(
        "name snapuser gecos homedir inactive primary_group selinux_user",
        Text,
    ),
    key(
        "lock_passwd system create_groups ssh_redirect_user",
        Boolean,
    ),
    key("no_create_home no_log_init no_user_group", Boolean),
    key("passwd hashed_passwd", HASH),
    key("plain_text_passwd", PLAIN_PASSWORD),
    key("ssh_authorized_keys", USERS_SSH_KEYS),
    key("ssh_import_id doas", SOME_TEXTS),
    key("sudo", Ruled(accounts::check_sudo_rule, &SUDO)),
    key("shell", Ruled(accounts::check_shell, &Text)),
    key(
        "groups",
        Either(&[
            GROUP_NAMES,
            NotEmpty(&List(&GROUP_NAMES)),
            Deprecated(&ANY_MAPPING, USE_LIST),
        ]),
    ),
    key(
        "uid",
        Either(&[Integer, Deprecated(&Text, "remove the quotes")]),
    ),
    key("expiredate", Ruled(forms::check_date, &Text)),
    deprecated("primary-group selinux-user", Text, USE_UNDERSCORES),
    deprecated(
        "lock-passwd create-groups ssh-redirect-user",
        Boolean,
        USE_UNDERSCORES,
    ),
    deprecated(
        "no-create-home no-log-init no-user-group",
        Boolean,
        USE_UNDERSCORES,
    ),
    deprecated("hashed-passwd", HASH, USE_UNDERSCORES),
    deprecated("plain-text-passwd", PLAIN_PASSWORD, USE_UNDERSCORES),
    deprecated("ssh-authorized-keys", USERS_SSH_KEYS, USE_UNDERSCORES),
    deprecated("ssh-import-id", SOME_TEXTS, USE_UNDERSCORES),
    mistaken("password", "use `hashed_passwd` or `plain_text_passwd`"),
    mistaken("ssh_keys ssh_key", "did you mean `ssh_authorized_keys`?"),
    mistaken("ssh_pwauth chpasswd", "move it to the top level"),
];
const USER: Shape = Ruled(accounts::check_home_for_keys, &Mapping(USER_KEYS));
const USERS: Shape = Either(&[
    List(&Either(&[
        Text,
        Ruled(accounts::check_has_name, &USER),
        TEXTS,
    ])),
    Ruled(
        accounts::check_users_by_name,
        &Deprecated(
            &Named(&Either(&[USER, Shape::Scalar])),
            "start each user with `- name:`",
        ),
    ),
    Deprecated(&Text, USE_LIST),
]);

const MEMBERS: Shape = Ruled(
    forms::check_no_empty_key,
    &Named(&Either(&[Text, SOME_TEXTS])),
);
const GROUPS: Shape = Either(&[NotEmpty(&List(&Either(&[Text, MEMBERS]))), Text, MEMBERS]);

const PASSWORD_ENTRY: Shape = Mapping(&[
    required("name", Text),
    key("password", Text),
    key("type", Word("hash text RANDOM")),
]);
const PASSWORD_LINES: Shape = Either(&[
    Text,
    NotEmpty(&List(&Ruled(passwords::check_user_and_password, &Text))),
]);
const CHPASSWD: Shape = Mapping(&[
    key("expire", Boolean),
    key(
        "users",
        List(&Ruled(passwords::check_matches_type, &PASSWORD_ENTRY)),
    ),
    deprecated(
        "list",
        PASSWORD_LINES,
        "use `users`, with a `name`, `password` and `type` each",
    ),
]);

const HOST_KEYS: Shape = Mapping(&[
    key("ed25519_private ed25519_public ed25519_certificate", Text),
    key("ecdsa_private ecdsa_public ecdsa_certificate", Text),
    key("rsa_private rsa_public rsa_certificate", Text),
]);

pub const MODULES: &[Module] = &[
    Module {
        when: When::FirstBoot,
        risk: "users and groups may not be made as they are written",
        keys: &[
            key("users", Ruled(accounts::check_not_single_entry, &USERS)),
            key("user", Either(&[USER, Text])),
            key("groups", GROUPS),
        ],
    },
    Module {
        when: When::FirstBoot,
        risk: "a login by password may not work",
        keys: &[
            key(
                "password",
                Ruled(passwords::check_hash_or_plain_text, &Text),
            ),
            key("chpasswd", CHPASSWD),
            key(
                "ssh_pwauth",
                Either(&[Boolean, Deprecated(&Text, "write true or false")]),
            ),
        ],
    },
    Module {
        when: When::FirstBoot,
        risk: "SSH may not be set up as it is written",
        keys: &[
            key(
                "ssh_authorized_keys",
                Ruled(ssh_keys::check_is_list, &SSH_KEYS),
            ),
            key("ssh_keys", HOST_KEYS),
            key(
                "ssh_genkeytypes",
                NotEmpty(&List(&Word("ed25519 ecdsa rsa"))),
            ),
            key(
                "disable_root allow_public_ssh_keys no_ssh_fingerprints",
                Boolean,
            ),
            key("ssh_deletekeys ssh_quiet_keygen", Boolean),
            key("disable_root_opts authkey_hash", Text),
            key("ssh_import_id", TEXTS),
            key(
                "ssh_key_console_blacklist ssh_fp_console_blacklist",
                Ruled(forms::check_distinct_items, &TEXTS),
            ),
            key("ssh", Mapping(&[required("emit_keys_to_console", Boolean)])),
            key(
                "ssh_publish_hostkeys",
                Mapping(&[key("enabled", Boolean), key("blacklist", TEXTS)]),
            ),
        ],
    },
];
