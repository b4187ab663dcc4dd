//! Translates `args`, which holds extra arguments for QEMU. Only a vsock device is understood.

use odorobo_model::values::Cid;

use crate::config::Section;
use crate::drop_flag::OTHER_ARGS;
use crate::report::{ImportReport, Subject};

/// Reports on `args`, and returns the CID of its vsock device. `drop` holds the names in `--drop`.
pub fn translate(keys: &Section, drop: &[String], report: &mut ImportReport) -> Option<Cid> {
    let setting = keys.get("args")?;
    let mut words = report.value_or_block(setting, split_words(&setting.value))?;
    let Some(device) = take_vsock_device(&mut words) else {
        block_unknown_words(setting.into(), &words, report);
        return None;
    };
    let cid = report.value_or_block(setting, parse_guest_cid(&device))?;
    report.translated(setting, &format!("vsock.guest_cid: {cid}"));
    report.warn(
        setting,
        "the host's end of vsock becomes a Unix socket, so its programs can no longer use AF_VSOCK",
        "have them use `ch-odorobo connect`, or the socket that `ch-odorobo info` shows",
    );

    if !words.is_empty() {
        let other_words = Subject::new(OTHER_ARGS, Some(setting.line));
        if drop.iter().any(|name| name == OTHER_ARGS) {
            report.dropped(other_words, "by --drop");
        } else {
            block_unknown_words(other_words, &words, report);
        }
    }
    Some(cid)
}

/// Splits the arguments into words, with the quoting rules of a shell.
fn split_words(text: &str) -> Result<Vec<String>, String> {
    // `shlex` would take `#` as the start of a comment, and Proxmox does not.
    let text = text.replace('#', "_");
    shlex::split(&text).ok_or_else(|| "has a quote that is not closed".into())
}

/// Removes the first `-device` option that adds a vsock device, and returns its value.
fn take_vsock_device(words: &mut Vec<String>) -> Option<String> {
    let position = words
        .windows(2)
        .position(|pair| is_vsock_option(&pair[0], &pair[1]))?;
    let value = words.remove(position + 1);
    words.remove(position);
    Some(value)
}

fn is_vsock_option(option: &str, value: &str) -> bool {
    let driver = value.trim_start_matches("driver=");
    matches!(option, "-device" | "--device") && driver.starts_with("vhost-vsock-")
}

/// Reads the CID in a value such as `vhost-vsock-pci,guest-cid=42`.
fn parse_guest_cid(device: &str) -> Result<Cid, String> {
    let digits = device
        .split(',')
        .find_map(|part| part.strip_prefix("guest-cid="));
    if let Some(digits) = digits
        && let Ok(cid) = digits.parse()
    {
        return Ok(cid);
    }
    Err("its vsock device has no `guest-cid` from 3 to 4294967294".into())
}

/// Records a blocker that shows only the names of the options, since their values may be secrets.
fn block_unknown_words(subject: Subject, words: &[String], report: &mut ImportReport) {
    let mut names = Vec::new();
    for word in words {
        if word.starts_with('-') && !word.contains(['=', ',', ' ']) {
            names.push(word.as_str());
        }
    }
    let names = names.join(" ");
    report.block_droppable(
        subject,
        &format!("gives QEMU options whose effect is unknown ({names})"),
        "remove them in Proxmox",
    );
}
