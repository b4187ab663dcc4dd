//! Works out the format of user-data or vendor-data, by the rules that cloud-init uses.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// How far into a payload cloud-init looks for `MIME-Version:`.
const MIME_SEARCH_BYTES: usize = 4096;
/// How far into a payload we look for the end of its MIME headers.
const MAX_MIME_HEADER_BYTES: usize = 64 * 1024;
/// This is more than the longest of [`HEADERS`].
const MAX_HEADER_BYTES: usize = 32;

/// The MIME types of scripts that say how often they run.
const SCHEDULED_SCRIPT_TYPES: [&str; 3] = [
    "text/x-shellscript-per-boot",
    "text/x-shellscript-per-instance",
    "text/x-shellscript-per-once",
];

/// The format of user-data or vendor-data, or of one part of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Settings in YAML.
    CloudConfig,
    /// A YAML list of further parts.
    Archive,
    /// A JSON Patch for the cloud-config so far.
    JsonPatch,
    /// A script that runs at the first boot.
    Script,
    /// A script that runs early in every boot.
    Boothook,
    /// URLs of further parts.
    Include,
    /// URLs of further parts, which are fetched only once.
    IncludeOnce,
    /// Python code that handles parts of other types.
    PartHandler,
    /// A Jinja template for another kind of part.
    Jinja,
    /// A MIME message that holds further parts.
    Mime,
    /// The JSON of Ignition, which some images run in place of cloud-init, on the same disk.
    Ignition,
    /// A machine config of Talos Linux, which reads the same disk too.
    Talos,
}

/// The text that a payload starts with, and the kind that this makes it. The first match counts,
/// so a header stands before any shorter one that it starts with.
pub const HEADERS: [(&str, Kind); 9] = [
    ("#cloud-config-archive", Kind::Archive),
    ("#cloud-config-jsonp", Kind::JsonPatch),
    ("#cloud-config", Kind::CloudConfig),
    ("#cloud-boothook", Kind::Boothook),
    ("#include-once", Kind::IncludeOnce),
    ("#include", Kind::Include),
    ("#part-handler", Kind::PartHandler),
    ("## template: jinja", Kind::Jinja),
    ("#!", Kind::Script),
];

impl Kind {
    /// The MIME type that tells cloud-init that a part is of this kind, if there is one.
    pub fn content_type(self) -> Option<&'static str> {
        match self {
            Self::CloudConfig => Some("text/cloud-config"),
            Self::Archive => Some("text/cloud-config-archive"),
            Self::JsonPatch => Some("text/cloud-config-jsonp"),
            Self::Script => Some("text/x-shellscript"),
            Self::Boothook => Some("text/cloud-boothook"),
            Self::Include => Some("text/x-include-url"),
            Self::IncludeOnce => Some("text/x-include-once-url"),
            Self::PartHandler => Some("text/part-handler"),
            Self::Jinja => Some("text/jinja2"),
            Self::Mime | Self::Ignition | Self::Talos => None,
        }
    }

    /// The kind that cloud-init takes a part of this MIME type for, if it knows the type.
    pub fn of_content_type(content_type: &str) -> Option<Self> {
        if SCHEDULED_SCRIPT_TYPES.contains(&content_type) {
            return Some(Self::Script);
        }
        let mut kinds = HEADERS.into_iter().map(|(_, kind)| kind);
        kinds.find(|kind| kind.content_type() == Some(content_type))
    }
}

/// The kind of an unpacked payload, or `None` if the guest would ignore it.
pub fn classify(bytes: &[u8]) -> Option<Kind> {
    if mentions_mime(bytes) && has_content_type(bytes) {
        return Some(Kind::Mime);
    }
    let start = lowercase_start(bytes.trim_ascii_start(), MAX_HEADER_BYTES);
    for (header, kind) in HEADERS {
        if start.starts_with(header) {
            return Some(kind);
        }
    }
    if is_ignition(bytes) {
        return Some(Kind::Ignition);
    }
    if is_talos(bytes) {
        return Some(Kind::Talos);
    }
    None
}

/// The first `length` bytes of a payload as lower-case text, which is how cloud-init compares them.
pub fn lowercase_start(bytes: &[u8], length: usize) -> String {
    let start = bytes.get(..length).unwrap_or(bytes);
    String::from_utf8_lossy(start).to_lowercase()
}

/// Whether `MIME-Version:` occurs near the start. cloud-init then parses the payload as e-mail.
pub fn mentions_mime(bytes: &[u8]) -> bool {
    lowercase_start(bytes, MIME_SEARCH_BYTES).contains("mime-version:")
}

/// The first lines of a payload, for as long as an e-mail parser takes them for headers.
pub fn mime_headers(bytes: &[u8]) -> String {
    let start = bytes.get(..MAX_MIME_HEADER_BYTES).unwrap_or(bytes);
    String::from_utf8_lossy(start)
        .split_inclusive('\n')
        .take_while(|line| is_mime_header_line(line))
        .collect()
}

fn is_mime_header_line(line: &str) -> bool {
    let continues_a_header = line.starts_with([' ', '\t']);
    if continues_a_header || line.starts_with("From ") {
        return true;
    }
    match line.split_once(':') {
        Some((name, _)) => name.chars().all(|c| c.is_ascii_graphic()),
        None => false,
    }
}

fn has_content_type(bytes: &[u8]) -> bool {
    let headers = mime_headers(bytes).to_lowercase();
    headers
        .lines()
        .any(|line| line.starts_with("content-type:"))
}

/// Whether the payload is a JSON object with the key `ignition`.
fn is_ignition(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct IgnitionConfig {
        #[serde(rename = "ignition")]
        _ignition: IgnoredAny,
    }
    bytes.trim_ascii_start().starts_with(b"{")
        && serde_json::from_slice::<IgnitionConfig>(bytes).is_ok()
}

/// Whether the payload has the top-level keys of one of Talos's documents. It may hold several
/// documents, which our YAML reader refuses, so YAML is judged by its lines.
pub fn is_talos(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct MachineConfig {
        version: String,
        #[serde(rename = "machine")]
        _machine: IgnoredAny,
    }
    if let Ok(config) = serde_json::from_slice::<MachineConfig>(bytes) {
        return config.version == "v1alpha1";
    }

    let text = str::from_utf8(bytes).unwrap_or_default();
    let value_of = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
    let is_v1alpha1 = |key: &str| {
        let word = value_of(key).and_then(|value| value.split_whitespace().next());
        word.is_some_and(|word| word.trim_matches(['"', '\'']) == "v1alpha1")
    };
    let is_machine_config = is_v1alpha1("version:") && value_of("machine:").is_some();
    let is_other_document = is_v1alpha1("apiVersion:") && value_of("kind:").is_some();
    is_machine_config || is_other_document
}
