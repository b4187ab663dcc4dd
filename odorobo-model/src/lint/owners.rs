//! Finds files that are written before their owner exists.
//!
//! cloud-init runs `write_files` before it makes users and installs packages. Only an entry with
//! `defer: true` waits until after both.

use std::collections::HashSet;

use super::findings::Findings;
use super::merged::Merged;
use super::rules::files::NO_LATER_FILE;
use crate::yaml::Node;

/// The default users of well-known images. cloud-init makes those too.
const DEFAULT_USERS: &str = "almalinux alpine arch centos cloud-user debian ec2-user fedora \
    opensuse rocky sles ubuntu ultramarine";

/// Users and groups that images have before cloud-init runs.
const PRESENT_NAMES: &str = "root adm audio backup bin daemon dialout disk games mail nobody \
    nogroup operator plugdev staff sudo sys syslog users video wheel www-data";

/// Packages that create a user with a different name, each with that name.
const PACKAGE_USERS: [(&str, &str); 4] = [
    ("postgresql", "postgres"),
    ("mariadb", "mysql"),
    ("httpd", "apache"),
    ("bind9", "bind"),
];

const FIX: &str = "add `defer: true` to this entry";

pub fn check(merged: &Merged<'_>, findings: &mut Findings) {
    if merged.all("write_files").is_empty() || makes_users_at_boot(merged) {
        return;
    }
    let mut new_users: HashSet<&str> = DEFAULT_USERS.split_ascii_whitespace().collect();
    new_users.extend(merged.users().iter().map(|user| user.name));
    let mut new_names = new_users.clone();
    add_groups(merged, &mut new_names);
    add_users_of_packages(merged, &mut new_names);
    for name in PRESENT_NAMES.split_ascii_whitespace().chain([""]) {
        new_users.remove(name);
        new_names.remove(name);
    }

    for (file, locator) in merged.items("write_files") {
        if file.get("defer").and_then(Node::boolean) == Some(true) {
            continue;
        }
        if let Some(owner) = file.get("owner")
            && let Some(names) = owner.text()
            && names.split(':').any(|name| new_names.contains(name.trim()))
        {
            let cause = format!(
                "this owner does not exist yet when the file is written, so {NO_LATER_FILE}"
            );
            findings.about(locator).warning(owner.at, &cause, FIX);
        } else if let Some(path) = file.get("path")
            && let Some(below_home) = path.text().and_then(|path| path.strip_prefix("/home/"))
            && let Some((user, _)) = below_home.split_once('/')
            && new_users.contains(user)
        {
            let cause =
                "this file is written before its user is made, so that user's home belongs to root";
            findings.about(locator).warning(path.at, cause, FIX);
        }
    }
}

/// Whether `bootcmd` creates users or groups. It runs before `write_files`, so those owners exist
/// in time.
fn makes_users_at_boot(merged: &Merged<'_>) -> bool {
    let commands = merged.items("bootcmd").map(|(command, _)| command);
    let words = commands.flat_map(Node::items_or_self);
    let programs = ["useradd", "adduser", "groupadd", "addgroup"];
    words
        .filter_map(Node::text)
        .any(|text| programs.iter().any(|program| text.contains(program)))
}

fn add_groups<'a>(merged: &'a Merged<'_>, names: &mut HashSet<&'a str>) {
    for setting in merged.all("groups") {
        add_names_in(&setting.value, names);
    }
    // A user's groups are made along with the user.
    for user in merged.users() {
        if let Some(groups) = user.entry.get("groups") {
            add_names_in(groups, names);
        }
    }
}

/// Groups are text with commas, the keys of a mapping, or a list of either.
fn add_names_in<'a>(groups: &'a Node, names: &mut HashSet<&'a str>) {
    for item in groups.items_or_self() {
        names.extend(item.text().unwrap_or_default().split(',').map(str::trim));
        for (name, _members) in item.entries().unwrap_or_default() {
            names.extend(name.text());
        }
    }
}

/// A package such as `nginx`, `redis-server` or `docker.io` makes a user or a group of its name.
fn add_users_of_packages<'a>(merged: &'a Merged<'_>, names: &mut HashSet<&'a str>) {
    for package in merged.items("packages").filter_map(|(item, _)| item.text()) {
        let stem = package.split(['-', '.', '=']).next().unwrap_or_default();
        let other_name = PACKAGE_USERS.iter().find(|(name, _)| *name == stem);
        names.insert(other_name.map_or(stem, |(_, user)| user));
    }
}
