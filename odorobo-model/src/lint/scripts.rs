//! Checks that the guest can run a script or a boothook, which it executes as a file.

use super::findings::{PAYLOAD_START, PartFindings};
use crate::diagnostic::Position;

/// cloud-init finds a header after blank space, but a script or a template then fails to run.
pub fn check_header_comes_first(bytes: &[u8], findings: &mut PartFindings<'_, '_>) {
    if !bytes.starts_with(b"#") && bytes.trim_ascii_start().starts_with(b"#") {
        findings.error(
            PAYLOAD_START,
            "has blank space above its header, so it would not run",
            "remove the space",
        );
    }
}

/// Checks that a script starts with `#!`. It may lack that line if only its MIME type makes it a
/// script.
pub fn check_script(bytes: &[u8], findings: &mut PartFindings<'_, '_>) {
    if bytes.trim_ascii_start().starts_with(b"#!") {
        check_header_comes_first(bytes, findings);
    } else if !bytes.starts_with(b"\x7fELF") {
        findings.warning(
            PAYLOAD_START,
            "this script has no `#!` line, so the guest cannot run it",
            "make `#!/bin/sh` its first line",
        );
    }
}

/// Checks that a boothook starts with `#!` once cloud-init has removed the header and any white
/// space. cloud-init removes the header only if it is spelt exactly so.
pub fn check_boothook(bytes: &[u8], findings: &mut PartFindings<'_, '_>) {
    let below_header = bytes.strip_prefix(b"#cloud-boothook");
    if below_header
        .unwrap_or(bytes)
        .trim_ascii_start()
        .starts_with(b"#!")
    {
        return;
    }
    let line = if below_header.is_some() { 2 } else { 1 };
    findings.warning(
        Position { line, column: 1 },
        "this boothook has no `#!` line right below its header, so the guest cannot run it",
        "start it with the two lines `#cloud-boothook` and `#!/bin/sh`",
    );
}
