//! The settings that a guest ends up with, once all cloud-configs of its seed are merged.

use std::collections::BTreeMap;

use super::findings::Locator;
use crate::manifest::SeedFile;
use crate::yaml::Node;

/// The top-level keys that rules across parts look at.
const KEYS: [&str; 12] = [
    "allow_public_ssh_keys",
    "bootcmd",
    "chpasswd",
    "disable_root",
    "groups",
    "packages",
    "password",
    "ssh_authorized_keys",
    "ssh_import_id",
    "user",
    "users",
    "write_files",
];

/// What a cloud-config does to the values that earlier parts of its file have set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merging {
    /// It replaces them, which is cloud-init's default.
    Replaces,
    /// It has merge settings, from itself or from `merge: append`. Those are assumed to add to the
    /// earlier values.
    Adds,
}

/// The value that one part gives a top-level key.
pub struct Setting<'part> {
    pub key: Node,
    pub value: Node,
    pub locator: Locator<'part>,
    file: SeedFile,
}

#[derive(Default)]
pub struct Merged<'part> {
    settings: BTreeMap<&'static str, Vec<Setting<'part>>>,
    /// Whether a part that we cannot look into may have further settings.
    pub is_incomplete: bool,
}

impl<'part> Merged<'part> {
    /// Adds the next cloud-config. Those of user-data come first, and outrank vendor-data's.
    pub fn add(&mut self, root: &Node, file: SeedFile, merging: Merging, locator: Locator<'part>) {
        for (key, value) in root.entries().unwrap_or_default() {
            let Some(name) = KEYS.into_iter().find(|name| key.text() == Some(name)) else {
                continue;
            };
            let settings = self.settings.entry(name).or_default();
            let is_outranked = settings.first().is_some_and(|first| first.file != file);
            // Between user-data and vendor-data, cloud-init merges only mappings. For any other
            // value, user-data's wins.
            if is_outranked && value.entries().is_none() {
                continue;
            }
            if !is_outranked && merging == Merging::Replaces {
                settings.clear();
            }
            settings.push(Setting {
                key: key.clone(),
                value: value.clone(),
                locator,
                file,
            });
        }
    }

    /// The values of `key` that the guest ends up with. There are several if parts add to each
    /// other.
    pub fn all(&self, key: &str) -> &[Setting<'part>] {
        self.settings.get(key).map_or(&[], Vec::as_slice)
    }

    /// The last value of `key`, unless it is null. Use this for keys whose values do not add up.
    pub fn last(&self, key: &str) -> Option<&Setting<'part>> {
        self.all(key)
            .last()
            .filter(|setting| !setting.value.is_null())
    }

    pub fn is_false(&self, key: &str) -> bool {
        self.last(key).and_then(|setting| setting.value.boolean()) == Some(false)
    }

    /// The items of the lists under `key`.
    pub fn items(&self, key: &str) -> impl Iterator<Item = (&Node, Locator<'part>)> {
        self.all(key).iter().flat_map(|setting| {
            let items = setting.value.items().unwrap_or_default();
            items.iter().map(|item| (item, setting.locator))
        })
    }

    /// Every user in `users` and `user`, in any of the forms that cloud-init takes.
    pub fn users(&self) -> Vec<User<'_, 'part>> {
        let mut users = Vec::new();
        for setting in self.all("users") {
            let locator = setting.locator;
            if let Some(entries) = setting.value.entries() {
                for (name, entry) in entries {
                    let name = name.text().unwrap_or_default();
                    users.push(User {
                        name,
                        entry,
                        locator,
                    });
                }
            } else {
                add_users(&setting.value, locator, &mut users);
            }
        }
        if let Some(setting) = self.last("user") {
            add_users(&setting.value, setting.locator, &mut users);
        }
        users
    }
}

/// A user that cloud-init makes, unless the image has it.
pub struct User<'a, 'part> {
    /// It is `default` for the image's default user.
    pub name: &'a str,
    /// Its settings, if this is a mapping.
    pub entry: &'a Node,
    pub locator: Locator<'part>,
}

fn add_users<'a, 'part>(
    entry: &'a Node,
    locator: Locator<'part>,
    users: &mut Vec<User<'a, 'part>>,
) {
    if let Some(items) = entry.items() {
        for item in items {
            add_users(item, locator, users);
        }
    } else if let Some(names) = entry.text() {
        for name in names.split(',').map(str::trim) {
            users.push(User {
                name,
                entry,
                locator,
            });
        }
    } else {
        let name = entry.get("name").and_then(Node::text).unwrap_or("default");
        users.push(User {
            name,
            entry,
            locator,
        });
    }
}
