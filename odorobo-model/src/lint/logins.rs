//! Finds the keys and passwords that let nobody in, because of another setting in the seed.

use std::collections::HashSet;

use super::findings::Findings;
use super::merged::{Merged, Setting, User};
use super::rules::accounts::setting;
use super::rules::{passwords, ssh_keys};
use crate::yaml::{GuestType, Node, OUTLINE_ITEMS};

/// The SSH keys in a seed's meta-data.
#[derive(Default)]
pub struct MetaDataKeys {
    pub lines: Vec<String>,
    /// What a message calls them.
    pub name: &'static str,
}

pub fn check(merged: &Merged<'_>, meta_data_keys: &MetaDataKeys, findings: &mut Findings) {
    let users = merged.users();
    let checker = Logins {
        merged,
        users: &users,
        meta_data_keys,
        in_chpasswd: names_in_chpasswd(merged),
    };
    checker.check_default_user(findings);
    for user in &users {
        checker.check_password(user, findings);
    }
    checker.check_settings_that_cancel_others(findings);
}

struct Logins<'a, 'part> {
    merged: &'a Merged<'part>,
    users: &'a [User<'a, 'part>],
    meta_data_keys: &'a MetaDataKeys,
    /// The users whose password `chpasswd` sets. That module runs after the users are made, and
    /// unlocks their passwords.
    in_chpasswd: HashSet<&'a str>,
}

impl Logins<'_, '_> {
    /// Warns if `users` lacks `default` while the seed has keys or a password for the default user.
    /// Without such settings, leaving that user out is often intended.
    fn check_default_user(&self, findings: &mut Findings) {
        let Some(list) = self.merged.all("users").last() else {
            return;
        };
        let has_default = self.merged.last("user").is_some()
            || self.users.iter().any(|user| user.name == "default");
        let is_cut_short = self.users.len() >= OUTLINE_ITEMS;
        let stranded = self.settings_for_default_user();
        if has_default || is_cut_short || stranded.is_empty() {
            return;
        }
        let cause = format!(
            "`users` lacks `default`, so the image's default user is not made, and nobody can log \
             in with {}",
            stranded.join(", or with ")
        );
        let fix = "add `- default` to `users`, or give each user keys and a password of their own";
        self.warn(list, &cause, fix, findings);
    }

    /// Names the settings that are meant for the default user, and that no other user gets.
    fn settings_for_default_user(&self) -> Vec<&'static str> {
        let mut users_keys = HashSet::new();
        for user in self.users {
            if let Some(keys) = setting(user.entry, "ssh_authorized_keys") {
                let lines = keys.items_or_self().iter().filter_map(Node::text);
                users_keys.extend(lines.flat_map(ssh_keys::data_in));
            }
        }
        let admits_root = self.merged.is_false("disable_root");
        let is_stranded = |line: &str| {
            !admits_root && !ssh_keys::data_in(line).any(|data| users_keys.contains(data))
        };

        let mut stranded = Vec::new();
        if self
            .meta_data_keys
            .lines
            .iter()
            .any(|line| is_stranded(line))
        {
            stranded.push(self.meta_data_keys.name);
        }
        let top_level_keys = self.merged.items("ssh_authorized_keys");
        if top_level_keys
            .filter_map(|(key, _)| key.text())
            .any(is_stranded)
        {
            stranded.push("the top-level `ssh_authorized_keys`");
        }
        if self.merged.items("ssh_import_id").next().is_some() {
            stranded.push("the top-level `ssh_import_id`");
        }
        if self.merged.last("password").is_some() && self.in_chpasswd.is_empty() {
            stranded.push("`password`");
        }
        stranded
    }

    fn check_password(&self, user: &User<'_, '_>, findings: &mut Findings) {
        let given = |key: &str| {
            setting(user.entry, key).filter(|value| passwords::is_meant_as_password(value))
        };
        let at_any_time = given("hashed_passwd").or(given("plain_text_passwd"));
        let Some(password) = at_any_time.or(given("passwd")) else {
            return;
        };
        if self.gets_password_later(user) {
            return;
        }
        let lock = setting(user.entry, "lock_passwd").map(GuestType::of);
        let (cause, fix) = if user.name == "root" && at_any_time.is_none() {
            (
                "`passwd` counts only for a user who is new, so root does not get this password",
                "use `hashed_passwd`, with `lock_passwd: false`",
            )
        } else if !matches!(lock, Some(GuestType::Boolean(false) | GuestType::Null)) {
            (
                "this password stays locked, so it logs nobody in, not even at the console",
                "write `lock_passwd: false` for this user",
            )
        } else {
            return;
        };
        let cause = self.with_caveat(cause);
        findings
            .about(user.locator)
            .warning(password.at, &cause, fix);
    }

    fn gets_password_later(&self, user: &User<'_, '_>) -> bool {
        let default_entry = self.merged.last("user").map(|setting| &setting.value);
        let is_default = user.name == "default"
            || default_entry.is_some_and(|entry| std::ptr::eq(entry, user.entry));
        self.in_chpasswd.contains(user.name)
            || (is_default && self.merged.last("password").is_some())
    }

    fn check_settings_that_cancel_others(&self, findings: &mut Findings) {
        if let Some(password) = self.merged.last("password")
            && !self.in_chpasswd.is_empty()
        {
            let cause = "`chpasswd` names users, so cloud-init does not use `password`";
            self.warn(
                password,
                cause,
                "give the default user an entry in `chpasswd.users`",
                findings,
            );
        }
        if let Some(allow) = self.merged.last("allow_public_ssh_keys")
            && allow.value.boolean() == Some(false)
            && !self.meta_data_keys.lines.is_empty()
        {
            let cause = format!(
                "this drops {}, so nobody can log in with those",
                self.meta_data_keys.name
            );
            self.warn(allow, &cause, "remove one of the two", findings);
        }
    }

    fn warn(&self, setting: &Setting<'_>, cause: &str, fix: &str, findings: &mut Findings) {
        let cause = self.with_caveat(cause);
        findings
            .about(setting.locator)
            .warning(setting.key.at, &cause, fix);
    }

    fn with_caveat(&self, cause: &str) -> String {
        if self.merged.is_incomplete {
            return format!("{cause}, unless a part that was not looked into mends that");
        }
        cause.to_owned()
    }
}

fn names_in_chpasswd<'a>(merged: &'a Merged<'_>) -> HashSet<&'a str> {
    let mut names = HashSet::new();
    for Setting { value, .. } in merged.all("chpasswd") {
        for entry in value.get("users").and_then(Node::items).unwrap_or_default() {
            names.extend(entry.get("name").and_then(Node::text));
        }
        if let Some(list) = value.get("list") {
            let items = list.items_or_self();
            let lines = items.iter().filter_map(Node::text).flat_map(str::lines);
            names.extend(lines.filter_map(|line| Some(line.split_once(':')?.0)));
        }
    }
    names
}
