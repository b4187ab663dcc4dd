//! Finds a payload that is written as a template, and lacks one of the two headers that it needs.
//!
//! Braces alone prove nothing, since a payload may carry templates for Ansible, Go or Prometheus. So
//! only cloud-init's own variables count.

use super::findings::PartFindings;
use crate::diagnostic::Position;
use crate::seed::classify;
use crate::yaml::Node;

const HEADER: &str = "## template: jinja";
const EFFECT: &str = "so the braces reach the guest as they are";
const FIX: &str = "make `## template: jinja` the first line, above the present header";

/// The variables that cloud-init gives a template, and that few other programs have.
const VARIABLES: &str = "ds v1 merged_cfg merged_system_cfg sys_info local_hostname instance_id \
    cloud_name cloud_id availability_zone distro distro_release distro_version kernel_release \
    public_ssh_keys";

/// Warns of the first use of such a variable, and returns whether there is one.
pub fn check_text(bytes: &[u8], findings: &mut PartFindings<'_, '_>) -> bool {
    let text = str::from_utf8(bytes).unwrap_or_default();
    if !text.contains("{{") && !text.contains("{%") {
        return false;
    }
    for (index, line) in text.lines().enumerate() {
        let position = |column| Position {
            line: index + 1,
            column,
        };
        if line.trim_end() == HEADER && index < 3 {
            let cause = format!("this header counts only on the first line, {EFFECT}");
            findings.warning(position(1), &cause, "move it there");
            return true;
        }
        // A value may be a template of its own, as `final_message` or a written file's content can
        // be. We cannot tell where that template ends, so the search stops here.
        if line.contains("## template:") {
            return false;
        }
        // `cloud-init query --format` takes the same variables.
        if !line.trim_start().starts_with('#')
            && !line.contains("cloud-init query")
            && let Some(offset) = find_variable(line)
        {
            let cause = format!("this is jinja, and the payload is no template, {EFFECT}");
            findings.warning(position(line[..offset].chars().count() + 1), &cause, FIX);
            return true;
        }
    }
    false
}

/// The offset of the first tag that starts with one of [`VARIABLES`], after any keywords.
fn find_variable(line: &str) -> Option<usize> {
    let mut braces = line.match_indices('{').map(|(offset, _)| offset);
    braces.find(|&offset| starts_tag_with_variable(&line[offset..]))
}

fn starts_tag_with_variable(text: &str) -> bool {
    let (rest, words_to_try) = if let Some(rest) = text.strip_prefix("{{") {
        (rest, 1)
    } else if let Some(rest) = text.strip_prefix("{%") {
        // Four words reach the list in `for key in v1.public_ssh_keys`.
        (rest, 4)
    } else {
        return false;
    };
    let tag = rest.split(['{', '}', '%']).next().unwrap_or_default();
    let words = tag.trim_start_matches('-').split_whitespace();
    words.take(words_to_try).any(is_variable)
}

fn is_variable(expression: &str) -> bool {
    let is_past_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let name = expression.split(is_past_name).next().unwrap_or_default();
    VARIABLES
        .split_ascii_whitespace()
        .any(|variable| variable == name)
}

/// Warns of a top-level value that is nothing but a tag, whatever its variable.
pub fn check_values(root: &Node, findings: &mut PartFindings<'_, '_>) {
    for (_, value) in root.entries().unwrap_or_default() {
        if value
            .text()
            .is_some_and(|text| text.starts_with("{{") && text.ends_with("}}"))
        {
            let cause = format!("this is jinja, and the payload is no template, {EFFECT}");
            findings.warning(value.at, &cause, &format!("fill it in, or {FIX}"));
        }
    }
}

/// Warns of a template with no header such as `#cloud-config` below its first line. One that has a
/// jinja tag there passes, since the tag may produce the header.
pub fn check_second_header(template: &[u8], findings: &mut PartFindings<'_, '_>) {
    let mut halves = template.trim_ascii_start().splitn(2, |&byte| byte == b'\n');
    let body = halves.nth(1).unwrap_or_default().trim_ascii_start();
    if !body.is_empty() && !body.starts_with(b"{") && classify(body).is_none() {
        findings.warning(
            Position { line: 2, column: 1 },
            "this template has no header of its own, so cloud-init ignores all that it gives",
            "make `#cloud-config` or `#!/bin/sh` its second line",
        );
    }
}
