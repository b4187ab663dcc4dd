//! Checks each part of user-data and vendor-data, by its kind.

use std::collections::BTreeMap;

use super::cloud_config::{self, CloudConfigChecker};
use super::findings::{PAYLOAD_START, PartFindings};
use super::ignored::explain_unknown_kind;
use super::merged::{Merged, Merging};
use super::tasks::{CloudConfigKeys, CloudInitTasks, OtherReader};
use super::{containers, jinja, other_readers, scripts};
use crate::manifest::{Desired, Merge, Payload, Secret, SeedFile};
use crate::seed::{self, InnerPart, InnerPosition, Kind, Part, Unpacker};
use crate::yaml::Node;

/// Checks the parts of one seed in order, and gathers what they ask cloud-init to do.
pub struct UserDataChecker<'part> {
    desired: &'part Desired,
    cloud_configs: CloudConfigChecker,
    pub merged: Merged<'part>,
    pub tasks: BTreeMap<SeedFile, CloudInitTasks>,
    /// The payloads of each file share one size limit.
    unpackers: BTreeMap<SeedFile, Unpacker>,
    /// All parts within MIME messages share another. This is `None` once one of them has failed.
    inner_unpacker: Option<Unpacker>,
    /// Whether there has been a part that teaches cloud-init further MIME types.
    has_part_handler: bool,
}

/// A payload or a part within one, once it is unpacked.
#[derive(Clone, Copy)]
struct Content<'a> {
    bytes: &'a [u8],
    kind: Kind,
    file: SeedFile,
    /// Whether a MIME header says how it is merged with the parts before it.
    says_how_to_merge: bool,
    /// Whether it is a MIME message whose parts we rename if their names clash.
    gets_unique_names: bool,
}

impl<'part> UserDataChecker<'part> {
    pub fn new(desired: &'part Desired) -> Self {
        Self {
            desired,
            cloud_configs: CloudConfigChecker::new(desired),
            merged: Merged::default(),
            tasks: BTreeMap::new(),
            unpackers: BTreeMap::new(),
            inner_unpacker: Some(Unpacker::default()),
            has_part_handler: false,
        }
    }

    pub fn tasks_of(&mut self, file: SeedFile) -> &mut CloudInitTasks {
        self.tasks.entry(file).or_default()
    }

    pub fn check(&mut self, part: &Part<'_>, findings: &mut PartFindings<'part, '_>) {
        if part.bytes.is_empty() {
            return;
        }
        let unpacker = self.unpackers.entry(part.file).or_default();
        let bytes = match unpacker.unpack(&part.bytes) {
            Ok(bytes) => bytes,
            Err(error) => {
                findings.add_error(PAYLOAD_START, error);
                return;
            }
        };
        let Some(kind) = seed::classify(&bytes) else {
            findings.add_error(PAYLOAD_START, explain_unknown_kind(&bytes));
            return;
        };
        if kind != Kind::Mime && kind != Kind::Talos && !part.in_list {
            check_not_taken_for_mime(&bytes, findings);
        }
        let content = Content {
            bytes: &bytes,
            kind,
            file: part.file,
            says_how_to_merge: false,
            gets_unique_names: kind == Kind::Mime && part.in_list,
        };
        let mut root = None;
        match kind {
            Kind::Ignition => other_readers::check_ignition(self.desired, findings),
            Kind::Talos => other_readers::check_talos(part, self.desired, findings),
            Kind::Mime | Kind::Archive => self.check_container(content, findings),
            _ => root = self.check_content(content, findings),
        }
        self.add_tasks(part, bytes, kind, root.as_ref());
    }

    /// Records what a part asks cloud-init to do. `root` is its tree, if it is a cloud-config that
    /// parsed.
    fn add_tasks(&mut self, part: &Part<'_>, bytes: Secret, kind: Kind, root: Option<&Node>) {
        let tasks = self.tasks_of(part.file);
        match kind {
            Kind::CloudConfig => {
                if let Some(root) = root {
                    let keys = cloud_config::add_tasks(root, tasks);
                    let place = part.place(PAYLOAD_START);
                    tasks.configs.push(CloudConfigKeys { place, bytes, keys });
                }
            }
            Kind::Script => tasks.add_first_boot("scripts", crc32fast::hash(&bytes)),
            Kind::Boothook => tasks.add_every_boot("boothooks"),
            Kind::Ignition => tasks.other_reader = Some(OtherReader::Ignition),
            Kind::Talos => tasks.other_reader = Some(OtherReader::Talos),
            _ => tasks.opaque = true,
        }
    }

    /// Unpacks a part within a MIME message. After one has failed, no more are unpacked, because
    /// each could expand up to the limit again.
    fn unpack_inner(
        &mut self,
        packed: &[u8],
        findings: &mut PartFindings<'_, '_>,
    ) -> Option<Secret> {
        let unpacker = self.inner_unpacker.as_mut()?;
        match unpacker.unpack(&packed.to_vec().into()) {
            Ok(bytes) => Some(bytes),
            Err(error) => {
                self.inner_unpacker = None;
                findings.add_error(PAYLOAD_START, error);
                None
            }
        }
    }

    /// Checks content that has no parts within it. Returns its tree, if it is a cloud-config that
    /// parsed.
    fn check_content(
        &mut self,
        content: Content<'_>,
        findings: &mut PartFindings<'part, '_>,
    ) -> Option<Node> {
        let bytes = content.bytes;
        match content.kind {
            Kind::CloudConfig => return self.check_cloud_config(content, findings),
            Kind::Script => {
                scripts::check_script(bytes, findings);
                jinja::check_text(bytes, findings);
            }
            Kind::Boothook => {
                scripts::check_boothook(bytes, findings);
                jinja::check_text(bytes, findings);
            }
            Kind::Jinja => {
                scripts::check_header_comes_first(bytes, findings);
                jinja::check_second_header(bytes, findings);
                // A template can produce settings, unless it is a script.
                let mut lines = bytes.split(|&byte| byte == b'\n');
                let is_script = lines.nth(1).is_some_and(|line| line.starts_with(b"#!"));
                self.merged.is_incomplete |= !is_script;
            }
            Kind::PartHandler => self.has_part_handler = true,
            _ => self.merged.is_incomplete = true,
        }
        None
    }

    fn check_cloud_config(
        &mut self,
        content: Content<'_>,
        findings: &mut PartFindings<'part, '_>,
    ) -> Option<Node> {
        let has_jinja = jinja::check_text(content.bytes, findings);
        let root = cloud_config::parse(content.bytes, findings)?;
        if root.get("machine").is_some() && seed::is_talos(content.bytes) {
            other_readers::warn_of_talos_with_header(findings);
            return None;
        }
        if !has_jinja {
            jinja::check_values(&root, findings);
        }
        let has_merge_keys = cloud_config::says_how_to_merge(&root);
        let adds_up = self.adds_up(content.file);
        if has_merge_keys && adds_up {
            findings.error(
                PAYLOAD_START,
                "this part has `merge_how` or `merge_type`, which would undo `merge: append`",
                "remove one of the two",
            );
        }
        let merging = if content.says_how_to_merge || has_merge_keys || adds_up {
            Merging::Adds
        } else {
            Merging::Replaces
        };
        self.cloud_configs
            .check(&root, content.file, merging, findings);
        self.merged
            .add(&root, content.file, merging, findings.locator);
        self.tasks_of(content.file).turns_off_vendor_data |=
            cloud_config::turns_off_vendor_data(&root);
        Some(root)
    }

    /// Whether `merge: append` joins the parts of this file.
    fn adds_up(&self, file: SeedFile) -> bool {
        let Some(cloud_init) = &self.desired.cloud_init else {
            return false;
        };
        let Some(Payload::Parts(parts)) = cloud_init.payload(file) else {
            return false;
        };
        cloud_init.merge == Merge::Append && parts.len() > 1
    }

    /// Checks a MIME message or an archive, and each of its parts.
    fn check_container(&mut self, content: Content<'_>, findings: &mut PartFindings<'part, '_>) {
        let Some(parts) = containers::open(content.bytes, content.kind, findings) else {
            self.merged.is_incomplete = true;
            return;
        };
        if !content.gets_unique_names {
            containers::check_names(&parts, findings);
        }
        for part in &parts {
            self.check_inner_part(part, content, findings);
        }
    }

    fn check_inner_part(
        &mut self,
        part: &InnerPart<'_>,
        container: Content<'_>,
        findings: &mut PartFindings<'part, '_>,
    ) {
        let mut position = part.position;
        let mut unpacked = None;
        if part.is_compressed() {
            let (InnerPosition::Verbatim(start) | InnerPosition::Encoded(start)) = position;
            position = InnerPosition::Encoded(start);
            unpacked = self.unpack_inner(&part.body, &mut findings.enter(position));
            if unpacked.is_none() {
                return;
            }
        }
        let bytes = unpacked.as_deref().unwrap_or(&part.body);
        let findings = &mut findings.enter(position);

        let Some(kind) = part.kind(bytes) else {
            if !self.has_part_handler && !bytes.trim_ascii().is_empty() {
                warn_of_unknown_type(findings);
            }
            return;
        };
        let content = Content {
            bytes,
            kind,
            file: container.file,
            says_how_to_merge: part.says_how_to_merge,
            gets_unique_names: false,
        };
        // cloud-init opens an archive within a message, and none within an archive.
        if kind == Kind::Archive && container.kind == Kind::Mime {
            self.check_container(content, findings);
        } else {
            self.check_content(content, findings);
        }
    }
}

fn warn_of_unknown_type(findings: &mut PartFindings<'_, '_>) {
    findings.warning(
        PAYLOAD_START,
        "this part has neither a type nor a header that cloud-init knows, so it is ignored",
        "give it the type `text/cloud-config` or `text/x-shellscript`",
    );
}

fn check_not_taken_for_mime(bytes: &[u8], findings: &mut PartFindings<'_, '_>) {
    if seed::mentions_mime(bytes) && !bytes.is_ascii() {
        findings.warning(
            PAYLOAD_START,
            "mentions MIME-Version, \
             so cloud-init parses it as e-mail and corrupts its non-ASCII text",
            "give it as a list of one part",
        );
    }
}
