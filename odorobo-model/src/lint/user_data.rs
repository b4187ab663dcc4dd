//! Checks each part of user-data and vendor-data, by its kind.

use std::collections::BTreeMap;

use super::cloud_config::{self, CloudConfigChecker};
use super::findings::{PAYLOAD_START, PartFindings};
use super::guest_yaml;
use super::ignored::explain_unknown_kind;
use super::tasks::{CloudConfigKeys, CloudInitTasks};
use crate::diagnostic::Diagnostic;
use crate::manifest::{Desired, Filesystem, Secret, SeedFile};
use crate::seed::{self, Kind, MAX_PAYLOAD, Part};
use crate::yaml::Dialect;

/// Checks the parts of one seed in order, and gathers what they ask cloud-init to do.
pub struct UserDataChecker<'a> {
    desired: &'a Desired,
    cloud_configs: CloudConfigChecker,
    tasks: BTreeMap<SeedFile, CloudInitTasks>,
    /// How many more bytes the parts of each file may unpack to.
    bytes_left: BTreeMap<SeedFile, usize>,
}

impl<'a> UserDataChecker<'a> {
    pub fn new(desired: &'a Desired) -> Self {
        Self {
            desired,
            cloud_configs: CloudConfigChecker::new(desired),
            tasks: BTreeMap::new(),
            bytes_left: BTreeMap::new(),
        }
    }

    pub fn tasks_of(&mut self, file: SeedFile) -> &mut CloudInitTasks {
        self.tasks.entry(file).or_default()
    }

    pub fn into_tasks(self) -> BTreeMap<SeedFile, CloudInitTasks> {
        self.tasks
    }

    pub fn check(&mut self, part: &Part<'_>, findings: &mut PartFindings<'_>) {
        let bytes = match self.unpack(part) {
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
        if kind != Kind::Mime && !part.in_list {
            check_not_taken_for_mime(&bytes, findings);
        }
        match kind {
            Kind::CloudConfig => self.check_cloud_config(part, bytes, findings),
            Kind::Script => {
                check_header_comes_first(&bytes, findings);
                self.tasks_of(part.file)
                    .add_first_boot("scripts", crc32fast::hash(&bytes));
            }
            Kind::Boothook => self.tasks_of(part.file).add_every_boot("boothooks"),
            Kind::Ignition => {
                check_ignition_can_mount_seed(self.desired, findings);
                check_ignition_needs_no_responder(self.desired, findings);
                self.tasks_of(part.file).ignition = true;
            }
            Kind::Jinja => {
                check_header_comes_first(&bytes, findings);
                self.tasks_of(part.file).opaque = true;
            }
            Kind::Archive => {
                check_archive(&bytes, findings);
                self.tasks_of(part.file).opaque = true;
            }
            Kind::Mime => {
                check_multipart(&bytes, findings);
                self.tasks_of(part.file).opaque = true;
            }
            Kind::JsonPatch | Kind::Include | Kind::IncludeOnce | Kind::PartHandler => {
                self.tasks_of(part.file).opaque = true;
            }
        }
    }

    fn unpack(&mut self, part: &Part<'_>) -> Result<Secret, Diagnostic> {
        let bytes_left = self.bytes_left.entry(part.file).or_insert(MAX_PAYLOAD);
        let bytes = seed::unpack(&part.bytes, *bytes_left)?;
        *bytes_left = bytes_left.saturating_sub(bytes.len());
        Ok(bytes)
    }

    fn check_cloud_config(
        &mut self,
        part: &Part<'_>,
        bytes: Secret,
        findings: &mut PartFindings<'_>,
    ) {
        let Some(root) = cloud_config::parse(&bytes, findings) else {
            return;
        };
        let tasks = self.tasks.entry(part.file).or_default();
        let keys = self.cloud_configs.check(&root, part.file, tasks, findings);
        tasks.configs.push(CloudConfigKeys {
            place: part.place(PAYLOAD_START),
            bytes,
            keys,
        });
    }
}

fn check_not_taken_for_mime(bytes: &[u8], findings: &mut PartFindings<'_>) {
    if seed::mentions_mime(bytes) && !bytes.is_ascii() {
        findings.warning(
            PAYLOAD_START,
            "mentions MIME-Version, \
             so cloud-init parses it as e-mail and corrupts its non-ASCII text",
            "give it as a list of one part",
        );
    }
}

/// cloud-init finds a header after blank space, but a script or a template then fails to run.
fn check_header_comes_first(bytes: &[u8], findings: &mut PartFindings<'_>) {
    if !bytes.starts_with(b"#") {
        findings.error(
            PAYLOAD_START,
            "has blank space above its header, so it would not run",
            "remove the space",
        );
    }
}

fn check_ignition_can_mount_seed(desired: &Desired, findings: &mut PartFindings<'_>) {
    if let Some(cloud_init) = &desired.cloud_init
        && cloud_init.filesystem == Filesystem::Vfat
    {
        findings.warning(
            PAYLOAD_START,
            "Afterburn, which Ignition images run, mounts only ISO 9660",
            "remove `filesystem: vfat`",
        );
    }
}

fn check_ignition_needs_no_responder(desired: &Desired, findings: &mut PartFindings<'_>) {
    if desired.agent().is_some_and(|agent| agent.builtin) {
        findings.warning(
            PAYLOAD_START,
            "is for Ignition, and only cloud-init starts `vsock.agent.builtin`",
            "remove `builtin`, and have Ignition start qemu-guest-agent on vsock",
        );
    }
}

fn check_archive(bytes: &[u8], findings: &mut PartFindings<'_>) {
    if let Some(root) = guest_yaml::parse(bytes, Dialect::GuestOutline, findings)
        && root.items().is_none()
    {
        findings.error(
            PAYLOAD_START,
            "an archive is a list of parts, and this is not",
            "start each part with `- type:`",
        );
    }
}

fn check_multipart(message: &[u8], findings: &mut PartFindings<'_>) {
    let headers = seed::mime_headers(message);
    if !headers.to_ascii_lowercase().contains("multipart/") {
        return;
    }
    if let Some(boundary) = boundary_in(&headers)
        && has_part(message, boundary)
    {
        return;
    }
    findings.error(
        PAYLOAD_START,
        "no part starts with this message's boundary, so cloud-init would find none",
        "give the parts as a list, and they are joined for you",
    );
}

/// The value of the `boundary` parameter, which may be in quotes.
fn boundary_in(headers: &str) -> Option<&str> {
    const PARAMETER: &str = "boundary=";
    let start = headers.to_ascii_lowercase().find(PARAMETER)? + PARAMETER.len();
    let value = &headers[start..];
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([';', '\r', '\n']).next(),
    }
}

fn has_part(message: &[u8], boundary: &str) -> bool {
    let delimiter = format!("--{}", boundary.trim_end());
    let mut lines = message.split(|&byte| byte == b'\n');
    lines.any(|line| line.trim_ascii_end() == delimiter.as_bytes())
}
