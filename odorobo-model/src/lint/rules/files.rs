//! Rules for the entries of `write_files`.

use crate::lint::shape::Fault;
use crate::yaml::{GuestType, Node};

pub fn has_wrong_base(permissions: &Node) -> Option<Fault> {
    let text = permissions.text()?;
    match GuestType::of(permissions) {
        GuestType::Integer if text.starts_with('0') => {
            let fault = Fault::new(permissions, "this mode is a number", "put it in quotes");
            Some(fault.so("cloud-init sets it, but reports a schema error"))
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

/// What follows when cloud-init cannot find a file's owner.
pub const OWNER_NOT_FOUND: &str = "`write_files` fails here, and writes no later file";

pub fn has_numeric_id(owner: &Node) -> Option<Fault> {
    // `-1` leaves the user or the group as it is, and is no id.
    let is_id = |name: &str| name.trim().parse::<u32>().is_ok();
    if !owner.text()?.split(':').any(is_id) {
        return None;
    }
    let cause = "cloud-init looks an owner up by name, and this is a number";
    Some(Fault::new(owner, cause, "write USER:GROUP with their names").so(OWNER_NOT_FOUND))
}
