//! Checks user-data and vendor-data: each part by its kind, and the parts against one another.

use std::collections::BTreeMap;

use super::keys::{self, CloudConfigKeys, CloudInitTasks};
use super::{MAX_FINDINGS, Report, START, is_not_text};
use crate::manifest::{Desired, Filesystem, SeedFile};
use crate::seed::MAX_PAYLOAD;
use crate::seed::kind::{self, Kind};
use crate::text::closest;
use crate::yaml::{Dialect, Node};

/// What the parts seen so far amount to. User-data's come first.
pub struct Configs<'a> {
    desired: &'a Desired,
    work: BTreeMap<SeedFile, CloudInitTasks>,
    lists: Vec<(SeedFile, &'static str)>,
    /// What is left of the limit on unpacked bytes, for each file.
    room: BTreeMap<SeedFile, usize>,
}

impl<'a> Configs<'a> {
    pub fn new(desired: &'a Desired) -> Self {
        Self {
            desired,
            work: BTreeMap::new(),
            lists: Vec::new(),
            room: BTreeMap::new(),
        }
    }

    pub fn work(&mut self, file: SeedFile) -> &mut CloudInitTasks {
        self.work.entry(file).or_default()
    }

    pub fn into_work(self) -> BTreeMap<SeedFile, CloudInitTasks> {
        self.work
    }

    pub fn check(&mut self, report: &mut Report<'_>) {
        let part = report.part;
        let room = self.room.entry(part.file).or_insert(MAX_PAYLOAD);
        let bytes = match kind::gunzip(&part.bytes, *room) {
            Ok(bytes) => bytes,
            Err(fault) => return report.note(START, fault),
        };
        *room = room.saturating_sub(bytes.len());
        let Some(kind) = kind::classify(&bytes) else {
            return report.note(START, kind::explain_unknown(&bytes));
        };
        if kind != Kind::Mime && !part.in_list && kind::mentions_mime(&bytes) && !bytes.is_ascii() {
            let cause = "mentions MIME-Version, so cloud-init parses it as e-mail and corrupts its non-ASCII text";
            report.warn(START, cause, "give it as a list of one part");
        }
        if matches!(kind, Kind::Script | Kind::Jinja) && !bytes.starts_with(b"#") {
            report.refuse(
                START,
                "has blank space above its header, so it would not run",
                "remove the space",
            );
        }
        match kind {
            Kind::CloudConfig => self.cloud_config(report, &bytes),
            Kind::Script => self.work(part.file).add("scripts"),
            Kind::Boothook => self.work(part.file).add("boothooks"),
            Kind::Ignition => self.ignition(report),
            _ => self.work(part.file).opaque = true,
        }
        match kind {
            Kind::Archive => archive(report, &bytes),
            Kind::Mime => multipart(report, &bytes),
            _ => {}
        }
    }

    fn ignition(&mut self, report: &mut Report<'_>) {
        self.work(report.part.file).ignition = true;
        if self
            .desired
            .cloud_init
            .as_ref()
            .is_some_and(|cloud_init| cloud_init.filesystem == Filesystem::Vfat)
        {
            report.warn(
                START,
                "Afterburn, which Ignition images run, mounts only ISO 9660",
                "remove `filesystem: vfat`",
            );
        }
    }

    fn cloud_config(&mut self, report: &mut Report<'_>, bytes: &[u8]) {
        let Some(root) = report.parse(bytes, Dialect::GuestOutline) else {
            return;
        };
        let Some(entries) = root.entries() else {
            let fix = if root.is_null() {
                "write `{}` below the header"
            } else {
                "write `key: value` lines"
            };
            return report.warn(
                START,
                "the body is not a mapping, so cloud-init does nothing with it",
                fix,
            );
        };
        let (file, mut lists, mut known) = (report.part.file, Vec::new(), Vec::new());
        for (key, value) in entries {
            let name = key.text().unwrap_or_default();
            let Some(name) = keys::all().find(|known| *known == name) else {
                unknown_key(report, key);
                continue;
            };
            self.work(file).add(name);
            known.push(name);
            match name {
                "ssh_deletekeys" => self.work(file).deletes_host_keys = value.boolean(),
                "hostname" | "fqdn" | "password" if is_not_text(value) => {
                    report.warn(
                        value.at,
                        "the guest does not read this as text",
                        "put it in quotes",
                    );
                }
                "vendor_data"
                    if self.sets_up_agent()
                        && value.get("enabled").and_then(Node::boolean) == Some(false) =>
                {
                    report.warn(
                        key.at,
                        "turns off vendor-data, and with it `vsock.agent.setup`",
                        "remove one of the two",
                    );
                }
                _ if value.items().is_some() => lists.push((name, key.at)),
                _ => {}
            }
        }
        let merges = root.get("merge_how").or(root.get("merge_type")).is_some();
        for &(name, at) in &lists {
            if file == SeedFile::VendorData && self.lists.contains(&(SeedFile::UserData, name)) {
                report.warn(
                    at,
                    &format!("user-data's `{name}` replaces this list"),
                    "use a script or a boothook here",
                );
            } else if !merges && self.lists.contains(&(file, name)) {
                let fix = "keep the list in one part, or add `merge_how: list(append)+dict(recurse_array)+str()`";
                report.warn(
                    at,
                    &format!("this list replaces the `{name}` of an earlier part"),
                    fix,
                );
            }
        }
        self.lists
            .extend(lists.into_iter().map(|(name, _)| (file, name)));
        let bytes = if std::ptr::eq(bytes, &*report.part.bytes) {
            report.part.bytes.clone()
        } else {
            bytes.to_vec().into()
        };
        self.work(file).configs.push(CloudConfigKeys {
            place: report.part.place(START),
            bytes,
            keys: known,
        });
    }

    fn sets_up_agent(&self) -> bool {
        self.desired
            .vsock
            .as_ref()
            .and_then(|vsock| vsock.agent)
            .is_some_and(|agent| agent.setup)
    }
}

fn unknown_key(report: &mut Report<'_>, key: &Node) {
    // A suggestion costs a search, and a payload may be all unknown keys.
    if report.found.len() >= MAX_FINDINGS {
        return;
    }
    let fix = match key.text().unwrap_or_default() {
        "network" => "put network settings in `network_config`".to_owned(),
        name => closest(name, keys::all()).map_or(
            "check its spelling and its indentation".to_owned(),
            |near| format!("did you mean `{near}`?"),
        ),
    };
    report.warn(
        key.at,
        "cloud-init has no such top-level key, and ignores it",
        &fix,
    );
}

fn archive(report: &mut Report<'_>, bytes: &[u8]) {
    if report
        .parse(bytes, Dialect::GuestOutline)
        .is_some_and(|root| root.items().is_none())
    {
        report.refuse(
            START,
            "an archive is a list of parts, and this is not",
            "start each part with `- type:`",
        );
    }
}

fn multipart(report: &mut Report<'_>, bytes: &[u8]) {
    let headers = kind::mime_headers(bytes);
    let folded = headers.to_ascii_lowercase();
    let boundary = folded.find("boundary=").and_then(|at| {
        let value = &headers[at + "boundary=".len()..];
        value.strip_prefix('"').map_or_else(
            || value.split([';', '\r', '\n']).next(),
            |quoted| quoted.split('"').next(),
        )
    });
    let opens_a_part = |boundary: &str| {
        let delimiter = format!("--{}", boundary.trim_end());
        bytes
            .split(|&byte| byte == b'\n')
            .any(|line| line.trim_ascii_end() == delimiter.as_bytes())
    };
    if folded.contains("multipart/") && !boundary.is_some_and(opens_a_part) {
        let cause = "no part starts with this message's boundary, so cloud-init would find none";
        report.refuse(
            START,
            cause,
            "give the parts as a list, and they are joined for you",
        );
    }
}
