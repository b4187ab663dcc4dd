//! Packages, and the repositories that they come from.

use super::module::{Module, When};
use crate::lint::rules::forms;
use crate::lint::shape::Shape::{
    self, Any, Boolean, Deprecated, Either, Integer, List, Mapping, Named, NotEmpty, Null, Ruled,
    Scalar, Text, Word,
};
use crate::lint::shape::{SOME_TEXTS, TEXTS, deprecated, key, required};

const PACKAGE_NAME: Shape = Ruled(forms::check_package_name, &Text);
const PACKAGE_WITH_VERSION: Shape = Ruled(forms::check_pair, &TEXTS);
const PACKAGE: Shape = Either(&[
    PACKAGE_NAME,
    PACKAGE_WITH_VERSION,
    Mapping(&[key(
        "apt snap",
        List(&Either(&[PACKAGE_NAME, PACKAGE_WITH_VERSION])),
    )]),
]);

const APT_MIRROR: Shape = Mapping(&[
    required("arches", SOME_TEXTS),
    key("uri key keyid keyserver", Text),
    key("search", SOME_TEXTS),
    key("search_dns", Boolean),
]);
const APT_SOURCE: Shape = Mapping(&[
    key("source filename key keyid keyserver", Text),
    key("append", Boolean),
]);
const APT: Shape = Mapping(&[
    key("primary security", NotEmpty(&List(&APT_MIRROR))),
    key("sources", Named(&NotEmpty(&APT_SOURCE))),
    key("sources_list conf add_apt_repo_match", Text),
    key("proxy http_proxy https_proxy ftp_proxy", Text),
    key("preserve_sources_list", Boolean),
    key(
        "disable_suites",
        Ruled(forms::check_distinct_items, &SOME_TEXTS),
    ),
    key("debconf_selections", NotEmpty(&Named(&Text))),
]);
const APT_PIPELINING: Shape = Either(&[
    Integer,
    Boolean,
    Word("os"),
    Deprecated(&Word("none unchanged"), "write `os`"),
]);

const YUM_REPOSITORY: Shape = Ruled(forms::check_repository_url, &Named(&Scalar));

const ALPINE_REPOSITORY: Shape = Mapping(&[
    required("version", Text),
    key("base_url", Text),
    key("community_enabled testing_enabled", Boolean),
]);
const APK: Shape = Mapping(&[
    key("alpine_repo", Either(&[ALPINE_REPOSITORY, Null])),
    key("preserve_repositories", Boolean),
    key("local_repo_base_url", Text),
]);

const GRUB: Shape = Mapping(&[
    key("enabled", Boolean),
    key("grub-pc/install_devices grub-efi/install_devices", Text),
    key(
        "grub-pc/install_devices_empty",
        Either(&[Boolean, Deprecated(&Text, "write true or false")]),
    ),
]);

/// The keys that `apt` has replaced. The first row has those for mirrors, and the second the rest.
pub const LEGACY_APT: [&str; 2] = [
    "apt_mirror apt_mirror_search apt_mirror_search_dns",
    "apt_sources apt_proxy apt_http_proxy apt_https_proxy apt_ftp_proxy \
     apt_preserve_sources_list apt_custom_sources_list add_apt_repo_match",
];

pub const MODULES: &[Module] = &[
    Module {
        when: When::FirstBoot,
        risk: "packages may not be installed or upgraded",
        keys: &[
            key("packages", NotEmpty(&List(&PACKAGE))),
            key(
                "package_update package_upgrade package_reboot_if_required",
                Boolean,
            ),
            deprecated(
                "apt_update apt_upgrade apt_reboot_if_required",
                Boolean,
                "write `package_` for `apt_`",
            ),
        ],
    },
    Module {
        when: When::FirstBoot,
        risk: "the package manager may not be set up as it is written",
        keys: &[
            key("apt", NotEmpty(&APT)),
            key("apt_pipelining", APT_PIPELINING),
            key("yum_repos", NotEmpty(&Named(&YUM_REPOSITORY))),
            key("yum_repo_dir", Text),
            key("apk_repos", NotEmpty(&APK)),
            key("grub_dpkg", GRUB),
            deprecated("grub-dpkg", GRUB, "write `grub_dpkg`"),
            deprecated(LEGACY_APT[0], Any, "move it to `apt.primary`"),
            deprecated(
                LEGACY_APT[1],
                Any,
                "move it below `apt`, without `apt_` in front",
            ),
        ],
    },
];
