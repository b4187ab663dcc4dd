//! Rules for `users` and its entries.

use super::forms::text_of;
use crate::lint::shape::Fault;
use crate::yaml::{GuestType, Node};

const USERS_NOT_MADE: &str = "cloud-init makes neither this user nor those after it";

/// A mapping with one of these keys is one user's entry, and not users by their names.
const ENTRY_KEYS: [&str; 7] = [
    "name",
    "groups",
    "shell",
    "sudo",
    "passwd",
    "lock_passwd",
    "ssh_authorized_keys",
];

/// For `users` itself.
pub fn check_not_single_entry(users: &Node) -> Option<Fault> {
    if !ENTRY_KEYS.iter().any(|key| users.get(key).is_some()) {
        return None;
    }
    let cause = "`users` takes a list, and is a mapping";
    let fault = Fault::new(users, cause, "start each user with `- name:`");
    Some(fault.so("cloud-init takes its keys for the names of users, and this user is not made"))
}

/// For `users` as a mapping from names to settings.
pub fn check_users_by_name(users: &Node) -> Option<Fault> {
    let is_unusable = |value: &Node| value.is_null() || value.items().is_some();
    let (name, _) = users
        .entries()?
        .iter()
        .find(|(_, value)| is_unusable(value))?;
    let cause = "`users` takes a list, and is a mapping in which this key has no settings";
    let fault = Fault::new(name, cause, "start each user with `- name:`");
    Some(fault.so("cloud-init makes no user, and installs no SSH key"))
}

/// For an item of `users`.
pub fn check_has_name(entry: &Node) -> Option<Fault> {
    entry.entries()?;
    if entry.get("name").is_some() || entry.get("snapuser").is_some() {
        return None;
    }
    let fix = "start it with `- name:`, and put no `-` before its other keys";
    let fault = Fault::new(entry, "this entry of `users` has no `name`", fix);
    Some(fault.so("its settings go to the image's default user"))
}

/// For one user's entry.
pub fn check_home_for_keys(entry: &Node) -> Option<Fault> {
    let is_true = |value: &&Node| GuestType::of(value) == GuestType::Boolean(true);
    let no_home = setting(entry, "system").filter(is_true);
    let no_home = no_home.or(setting(entry, "no_create_home").filter(is_true))?;
    let keys = setting(entry, "ssh_authorized_keys").or(setting(entry, "ssh_import_id"))?;
    if keys.items()?.is_empty() {
        return None;
    }
    let cause = "this leaves the user without the home that SSH keys need";
    let fault = Fault::new(no_home, cause, "remove it, or the keys");
    Some(fault.so(USERS_NOT_MADE))
}

/// For a user's `shell`. `useradd` also takes `*`, for a login into a chroot.
pub fn check_shell(shell: &Node) -> Option<Fault> {
    let text = text_of(shell)?;
    if text.is_empty() || text.starts_with(['/', '*']) {
        return None;
    }
    let cause = "`useradd` takes only a shell's whole path";
    Some(Fault::new(shell, cause, "write the path, from `/` on").so(USERS_NOT_MADE))
}

/// For a user's `groups`, or one item of it.
pub fn check_group_names(groups: &Node) -> Option<Fault> {
    let mut names = text_of(groups)?.split(',');
    if !names.any(|name| name.trim().contains(' ')) {
        return None;
    }
    let cause = "no group's name can have a space in it";
    Some(Fault::new(groups, cause, "put commas between the names").so(USERS_NOT_MADE))
}

/// For a user's `sudo`, or one item of it. cloud-init writes it into sudoers after the user's name.
pub fn check_sudo_rule(rule: &Node) -> Option<Fault> {
    let fix = "write a rule without the user's name, such as `ALL=(ALL) NOPASSWD:ALL`";
    let fault = Fault::new(rule, "this is not a rule that sudoers takes", fix);
    match GuestType::of(rule) {
        GuestType::Boolean(true) => {
            Some(fault.so("this user cannot use sudo, and may get no SSH key"))
        }
        GuestType::Text if !is_sudo_rule(rule.text()?) => {
            Some(fault.so("this user cannot use sudo"))
        }
        _ => None,
    }
}

/// A rule has the form `HOSTS=COMMANDS`, and a tag among its commands ends in a colon.
fn is_sudo_rule(text: &str) -> bool {
    let Some((hosts, commands)) = text.split_once('=') else {
        return text.is_empty();
    };
    let has_plain_hosts = hosts.split(',').all(|host| !host.trim().contains(' '));
    let mut after_tags = commands.split("NOPASSWD").skip(1);
    has_plain_hosts && after_tags.all(|rest| rest.trim_start().starts_with(':'))
}

/// A setting in a user's entry, where cloud-init takes `-` for `_`.
pub fn setting<'a>(entry: &'a Node, name: &str) -> Option<&'a Node> {
    entry
        .get(name)
        .or_else(|| entry.get(&name.replace('_', "-")))
}
