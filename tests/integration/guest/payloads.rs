//! Compares how we read payloads with how the cloud-init in a guest does.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_model::seed::{Kind, classify};

use crate::cli::set_up::in_utf16;
use crate::rig::{Cmd, Host};

/// A Python program that reads one payload from each line, in base64. For each, it prints the
/// content type that cloud-init gives it, and then `fails` for a cloud-config that cloud-init
/// cannot load, or else `loads`.
const ASK_CLOUD_INIT: &str = r#"
import base64, logging, sys, yaml
from cloudinit import helpers, user_data, util

class Processor(user_data.UserDataProcessor):
    """Notes the type of an include or an archive, instead of expanding it."""
    noted_type = None

    def _do_include(self, content, message):
        self.noted_type = "text/x-include-once-url" if "-once" in content else "text/x-include-url"

    def _explode_archive(self, archive, message):
        self.noted_type = "text/cloud-config-archive"

logging.disable()
for line in sys.stdin:
    processor = Processor(helpers.Paths({}))
    message = processor.process(base64.b64decode(line))
    parts = [part for part in message.walk() if not part.is_multipart()]
    content_type = processor.noted_type or parts[0].get_content_type()
    try:
        if content_type == "text/cloud-config":
            yaml.safe_load(util.decode_binary(util.fully_decoded_payload(parts[0])))
        print(content_type, "loads")
    except (yaml.YAMLError, UnicodeError):
        print(content_type, "fails")
"#;

/// The content types of the payloads that cloud-init does nothing with.
const IGNORED_TYPES: [&str; 3] = [
    "text/x-not-multipart",
    "text/plain",
    "application/octet-stream",
];

/// The content type of the only part of `MULTIPART`.
const PART_TYPE: &str = "text/x-shellscript-per-boot";

const MULTIPART: &str = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n--b\nContent-Type: text/x-shellscript-per-boot\n\n#!/a\n--b--\n";

const TEXTS: [&str; 36] = [
    "#cloud-config\nruncmd: [a]\n",
    "#cloud-config\r\nruncmd: [a]\r\n",
    "\n \t\n#cloud-config\n{}",
    "\n  #CLOUD-CONFIG\n{}",
    "#cloud-configure\n{}",
    "#cloud-config\n---\nruncmd: [a]\n",
    "#cloud-config\nruncmd: [\na,\nb\n]\nfinal_message: \"a\nb\"\n",
    "#cloud-config\nbootcmd: &a [b]\nruncmd: *a\n",
    "#cloud-config\nfinal_message: |\n  \ta\n  b\tc # d\te\n",
    "#cloud-config\nfinal_message: !!binary aGk=\n",
    "#cloud-config\nruncmd: [http://a:1/b, a:b]\n",
    "#cloud-config\nfinal_message: a: b\n",
    "#cloud-config\nruncmd:\n\t- a\n",
    "#cloud-config\nfinal_message:\ta\n",
    "#cloud-config\npassword: !a\n",
    "#cloud-config\npassword: *a\n",
    "#cloud-config\npassword: @a\n",
    "#cloud-config\nhostname: {{ a }}\n",
    "#cloud-config\nfinal_message: \x1b[0m\n",
    "#cloud-config\nruncmd: [a]\n---\nruncmd: [b]\n",
    "#cloud-config-archive\n- {type: text/cloud-config, content: '{}'}\n",
    "#cloud-config-jsonp\n[]",
    "#!/bin/sh\ntrue\n",
    "#cloud-boothook\ntrue\n",
    "#include\nfile:///a\n",
    "#include-once\nfile:///a\n",
    "#part-handler\n",
    "## template: jinja\n#cloud-config\n{% if a %}",
    "## template:jinja\n#cloud-config\n{}",
    "# cloud-config\n{}",
    "---\n#cloud-config\n{}",
    "runcmd: [a]\n",
    "I2Nsb3VkLWNvbmZpZwp7fQo=",
    r#"{"ignition": {"version": "3.4.0"}}"#,
    "((system-file . \"x.scm\"))",
    MULTIPART,
];

struct Payload {
    /// What the payload says, without compression.
    content: Vec<u8>,
    /// The file that the user gives.
    file: Vec<u8>,
}

impl Payload {
    fn plain(content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        Self {
            file: content.clone(),
            content,
        }
    }

    fn gzipped(text: &str) -> Self {
        Self {
            content: text.into(),
            file: Cmd::new("gzip").input(text).exits(0).stdout,
        }
    }
}

/// What cloud-init makes of a payload.
#[derive(Debug)]
struct Verdict {
    content_type: String,
    loads: bool,
}

impl Verdict {
    fn is_ignored(&self) -> bool {
        IGNORED_TYPES.contains(&self.content_type.as_str())
    }

    fn agrees_with(&self, kind: Option<Kind>) -> bool {
        match kind {
            None | Some(Kind::Ignition | Kind::Talos) => self.is_ignored(),
            Some(Kind::Mime) => self.content_type == PART_TYPE,
            Some(kind) => kind.content_type() == Some(self.content_type.as_str()),
        }
    }
}

/// We must give each payload the same type as cloud-init does, and `check` must accept exactly
/// those that work.
pub fn compare_with_cloud_init(host: &Host, vm: &str) {
    let payloads = payloads();
    let verdicts = ask_cloud_init(host, vm, &payloads);
    assert_eq!(verdicts.len(), payloads.len());

    let mut disagreements = Vec::new();
    for (payload, verdict) in payloads.iter().zip(verdicts) {
        let kind = classify(&payload.content);
        // An Ignition config is meant for another program than cloud-init.
        let works = (verdict.loads && !verdict.is_ignored()) || kind == Some(Kind::Ignition);
        let is_accepted = check_accepts(host, payload);
        if !verdict.agrees_with(kind) || is_accepted != works {
            disagreements.push(format!(
                "{}: ours {kind:?} (accepted: {is_accepted}), theirs {verdict:?}",
                payload.content.escape_ascii()
            ));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

fn payloads() -> Vec<Payload> {
    let with_byte_order_mark = "\u{feff}#cloud-config\n{}";
    let mut payloads = Vec::from(TEXTS.map(Payload::plain));
    payloads.extend([
        Payload::plain(MULTIPART.replace("MIME-Version: 1.0\n", "")),
        Payload::plain(format!("\n{MULTIPART}")),
        Payload::plain(in_utf16("#cloud-config\n{}")),
        // These two are in Latin-1.
        Payload::plain(b"#!/bin/sh\n# \xe9"),
        Payload::plain(b"#cloud-config\nlocale: \xe9"),
        Payload::gzipped("#cloud-config\n{}"),
        Payload::gzipped("#!/a"),
        Payload::gzipped(with_byte_order_mark),
        Payload::gzipped(MULTIPART),
    ]);
    payloads
}

fn ask_cloud_init(host: &Host, vm: &str, payloads: &[Payload]) -> Vec<Verdict> {
    let mut input = String::new();
    for payload in payloads {
        input.push_str(&STANDARD.encode(&payload.file));
        input.push('\n');
    }
    let output = host
        .cli("exec --stdin")
        .arg(vm)
        .words("-- python3 -c")
        .arg(ASK_CLOUD_INIT)
        .input(input)
        .ok();

    let mut verdicts = Vec::new();
    for line in output.lines() {
        let (content_type, outcome) = line.split_once(' ').unwrap();
        verdicts.push(Verdict {
            content_type: content_type.into(),
            loads: outcome == "loads",
        });
    }
    verdicts
}

/// Whether `check` accepts the payload. Only an error about the user-data counts as a refusal.
fn check_accepts(host: &Host, payload: &Payload) -> bool {
    host.manifest("payload", "cloud_init: {user_data: {file: payload}}");
    host.write("payload", &payload.file);
    let output = host.cli("check payload.yaml").run();
    if output.succeeded() {
        return true;
    }
    assert_eq!(output.code, Some(1), "{}", output.text());
    assert_has!(output.stderr, "cloud_init.user_data");
    false
}
