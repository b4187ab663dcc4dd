//! Rules for the entries of `write_files`.

use super::forms::text_of;
use crate::lint::shape::Fault;
use crate::yaml::{GuestType, Node};

/// A program that rewrites YAML turns `0644` into `420`. A number that is the decimal form of one
/// of these modes is assumed to come from such a program, and not from a mistake.
const USUAL_MODES: [u32; 9] = [
    0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o700, 0o750, 0o755,
];

const MODE_IS_SET_WITH_ERROR: &str = "cloud-init sets it, but reports a schema error";

pub fn check_permissions(permissions: &Node) -> Option<Fault> {
    let text = permissions.text()?;
    match GuestType::of(permissions) {
        GuestType::Integer if text.starts_with('0') => {
            let fault = Fault::new(permissions, "this mode is a number", "put it in quotes");
            Some(fault.so(MODE_IS_SET_WITH_ERROR))
        }
        GuestType::Integer if text.parse().is_ok_and(|mode| USUAL_MODES.contains(&mode)) => {
            let fix = "convert it to octal, as `printf %o` does, and put that in quotes";
            let fault = Fault::new(permissions, "this mode is a decimal number", fix);
            Some(fault.so(MODE_IS_SET_WITH_ERROR))
        }
        GuestType::Integer => {
            let cause = "a mode without quotes or a leading zero is a decimal number";
            let fault = Fault::new(permissions, cause, "write it in octal, in quotes");
            Some(fault.so("the file gets another mode than these digits mean to chmod"))
        }
        GuestType::Text if !is_octal(text) => {
            let fix = "write the digits that chmod takes, in quotes";
            let fault = Fault::new(permissions, "this mode is not an octal number", fix);
            Some(fault.so("the file gets the default mode, and everyone can read it"))
        }
        _ => None,
    }
}

fn is_octal(text: &str) -> bool {
    let text = text.trim();
    u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8).is_ok()
}

/// What follows when cloud-init cannot decode a file, or find its owner.
pub const NO_LATER_FILE: &str = "`write_files` fails here, and writes no later file";

pub fn check_owner(owner: &Node) -> Option<Fault> {
    // `-1` leaves the user or the group as it is, and is no id.
    let is_id = |name: &str| name.trim().parse::<u32>().is_ok();
    if !owner.text()?.split(':').any(is_id) {
        return None;
    }
    let cause = "cloud-init looks an owner up by name, and this is a number";
    Some(Fault::new(owner, cause, "write USER:GROUP with their names").so(NO_LATER_FILE))
}

/// For one entry. cloud-init's decoder skips characters that are not base64, and fails only if the
/// rest lacks the padding that its length needs.
pub fn check_encoded_content(file: &Node) -> Option<Fault> {
    let encoding = file.get("encoding")?.text()?;
    if !encoding.ends_with("b64") && !encoding.ends_with("base64") {
        return None;
    }
    let content = file.get("content")?;
    let text = text_of(content)?;
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let length = text.bytes().filter(is_base64).count();
    if length % 4 == 0 || text.contains('=') {
        return None;
    }
    let fix = "write all that `base64` prints, or remove `encoding`";
    Some(Fault::new(content, "this content is not whole base64", fix).so(NO_LATER_FILE))
}
