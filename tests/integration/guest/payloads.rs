//! Our reading of payloads, against that of the cloud-init in a guest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_model::seed::{Kind, classify};

use crate::rig::{Cmd, Host};

/// Prints the type that cloud-init gives each payload, and whether it can load one that is a cloud-config.
const JUDGE: &str = r#"
import base64, logging, sys, yaml
from cloudinit import helpers, user_data, util
logging.disable()
class Processor(user_data.UserDataProcessor):
    def _do_include(self, content, message): self.seen = "text/x-include-once-url" if "-once" in content else "text/x-include-url"
    def _explode_archive(self, archive, message): self.seen = "text/cloud-config-archive"
for line in sys.stdin:
    processor = Processor(helpers.Paths({}))
    processor.seen = None
    parts = [part for part in processor.process(base64.b64decode(line)).walk() if not part.is_multipart()]
    kind = processor.seen or parts[0].get_content_type()
    try:
        if kind == "text/cloud-config": yaml.safe_load(util.decode_binary(util.fully_decoded_payload(parts[0])))
        print(kind, "loads")
    except Exception:
        print(kind, "fails")
"#;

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

pub fn compare_with_cloud_init(host: &Host, vm: &str) {
    // Each as what it holds, and as it is given.
    let mut table: Vec<(Vec<u8>, Vec<u8>)> = TEXTS
        .iter()
        .map(|text| (text.as_bytes().into(), text.as_bytes().into()))
        .collect();
    let utf16 = "\u{feff}#cloud-config\n{}"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let broken = [
        MULTIPART.replace("MIME-Version: 1.0\n", "").into(),
        format!("\n{MULTIPART}").into(),
        utf16,
    ];
    table.extend(broken.map(|bytes: Vec<u8>| (bytes.clone(), bytes)));
    table.extend(
        [&b"#!/bin/sh\n# \xe9"[..], b"#cloud-config\nlocale: \xe9"]
            .map(|latin| (latin.into(), latin.into())),
    );
    let packed = [
        "#cloud-config\n{}",
        "#!/a",
        "\u{feff}#cloud-config\n{}",
        MULTIPART,
    ];
    table.extend(packed.map(|text| (text.into(), Cmd::new("gzip").input(text).exits(0).stdout)));

    let lines: String = table
        .iter()
        .map(|(_, given)| STANDARD.encode(given) + "\n")
        .collect();
    let verdicts = host
        .cli("exec --stdin")
        .arg(vm)
        .words("-- python3 -c")
        .arg(JUDGE)
        .input(lines)
        .ok();
    assert_eq!(verdicts.lines().count(), table.len());
    host.manifest("payload", "cloud_init: {user_data: {file: payload}}");
    let mut disagreements = Vec::new();
    for ((plain, given), verdict) in table.iter().zip(verdicts.lines()) {
        let (theirs, loads) = verdict.split_once(' ').unwrap();
        let ignored = [
            "text/x-not-multipart",
            "text/plain",
            "application/octet-stream",
        ]
        .contains(&theirs);
        let kind = classify(plain);
        let same_kind = match kind {
            None | Some(Kind::Ignition) => ignored,
            Some(Kind::Mime) => theirs == "text/x-shellscript-per-boot",
            Some(kind) => kind.content_type() == Some(theirs),
        };
        host.write("payload", given);
        let works = (!ignored && loads == "loads") || kind == Some(Kind::Ignition);
        if !same_kind || host.cli("check payload.yaml").run().succeeded() != works {
            disagreements.push(format!(
                "{}: ours {kind:?}, theirs {verdict}",
                plain.escape_ascii()
            ));
        }
    }
    assert_eq!(disagreements, [""; 0]);
}
