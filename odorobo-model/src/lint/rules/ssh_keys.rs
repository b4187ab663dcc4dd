//! Rules for SSH public keys. cloud-init writes whatever it is given to `authorized_keys`, and sshd
//! silently skips a line that is not a valid key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::forms::text_of;
use crate::lint::shape::Fault;
use crate::yaml::{Node, OUTLINE_SCALAR_BYTES};

/// The effect of a line that is not a valid key.
pub const NO_LOGIN: &str = "nobody can log in with it";

const PASTE_IT: &str = "paste the one line of the .pub file";

/// The types of key that sshd takes, each with the number of fields in its data.
const KEY_TYPES: [(&str, usize); 8] = [
    ("ssh-ed25519", 2),
    ("ssh-rsa", 3),
    ("ssh-dss", 5),
    ("ecdsa-sha2-nistp256", 3),
    ("ecdsa-sha2-nistp384", 3),
    ("ecdsa-sha2-nistp521", 3),
    ("sk-ssh-ed25519@openssh.com", 3),
    ("sk-ecdsa-sha2-nistp256@openssh.com", 4),
];

/// The data of each key in `text`, by which two lines are known to be the same key.
pub fn data_in(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace()
        .filter(|word| word.starts_with("AAAA"))
}

/// For an item of `ssh_authorized_keys`.
pub fn check_key(item: &Node) -> Option<Fault> {
    let (cause, fix) = flaw_in(text_of(item)?)?;
    Some(Fault::new(item, cause, fix).so(NO_LOGIN))
}

/// For the top-level `ssh_authorized_keys`.
pub fn check_is_list(keys: &Node) -> Option<Fault> {
    text_of(keys)?;
    let cause = "`ssh_authorized_keys` takes a list, and is text";
    let fault = Fault::new(keys, cause, "put each key on a line of its own, after `- `");
    Some(fault.so("cloud-init takes each character for a key, and none works"))
}

/// Says why `text` is not a key that works, and what to do about it.
pub fn flaw_in(text: &str) -> Option<(&'static str, &'static str)> {
    let text = text.trim();
    if text.starts_with('#') || text.len() >= OUTLINE_SCALAR_BYTES {
        return None;
    }
    // Options may stand before the type.
    let words: Vec<&str> = text.split_whitespace().collect();
    let Some(start) = words.iter().position(|word| is_key_type(word)) else {
        return Some(explain_other_text(text));
    };
    let key_type = words[start];
    let data = &words[start + 1..];

    if data.first().is_some_and(|data| is_whole(key_type, data)) {
        let has_two_keys = |line: &str| {
            line.split_whitespace()
                .filter(|word| is_key_data(word))
                .count()
                > 1
        };
        if text.lines().any(has_two_keys) {
            let cause = "a second SSH key on this line counts as the first one's comment";
            return Some((cause, "give each key an item of its own"));
        }
        return None;
    }
    // A key that is wrapped at 40 columns has fewer pieces than this.
    let most_pieces = data.len().min(100);
    if (2..=most_pieces).any(|pieces| is_whole(key_type, &data[..pieces].concat())) {
        let cause = "this SSH key is wrapped, or has a space in its data";
        return Some((cause, "write it on one line"));
    }
    if data.first().is_some_and(|data| is_placeholder(data)) {
        return Some(("this SSH key is a placeholder", PASTE_IT));
    }
    Some(("this SSH key is cut short or damaged", PASTE_IT))
}

fn explain_other_text(text: &str) -> (&'static str, &'static str) {
    let is_one_word = !text.contains(char::is_whitespace);
    if text.contains("PRIVATE KEY") {
        let fix = "paste the .pub file instead, and replace this key if others have seen it";
        return ("this is a private key", fix);
    }
    if text.contains("BEGIN SSH2 PUBLIC KEY") {
        return (
            "this SSH key is in PuTTY's format",
            "convert it with `ssh-keygen -i -f FILE`",
        );
    }
    if text.starts_with("gh:") || text.starts_with("lp:") {
        return (
            "this is an account, and not an SSH key",
            "put it in `ssh_import_id`",
        );
    }
    if text.starts_with("AAAA") {
        return ("this SSH key lacks its type", PASTE_IT);
    }
    if is_one_word && (text.starts_with(['/', '~', '.']) || text.ends_with(".pub")) {
        return ("this is a file's path, and not an SSH key", PASTE_IT);
    }
    if is_placeholder(text) {
        return ("this is a placeholder, and not an SSH key", PASTE_IT);
    }
    ("this is not an SSH public key", PASTE_IT)
}

fn is_placeholder(text: &str) -> bool {
    text.contains(['$', '{', '<', '%', '_', '…']) || text.contains("...")
}

fn is_key_type(word: &str) -> bool {
    word.ends_with("-cert-v01@openssh.com") || KEY_TYPES.iter().any(|(name, _)| *name == word)
}

fn is_key_data(word: &str) -> bool {
    KEY_TYPES.iter().any(|(name, _)| is_whole(name, word))
}

/// Whether `data` is a complete key of this type. A key's data is a series of fields, each preceded
/// by its length. The first field repeats the key's type.
fn is_whole(key_type: &str, data: &str) -> bool {
    let Ok(bytes) = BASE64.decode(data) else {
        return false;
    };
    let Some((first, mut rest)) = split_field(&bytes) else {
        return false;
    };
    if first != key_type.as_bytes() {
        return false;
    }
    // A certificate has further fields, of other forms.
    let Some((_, fields)) = KEY_TYPES.iter().find(|(name, _)| *name == key_type) else {
        return true;
    };
    for _ in 1..*fields {
        match split_field(rest) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.is_empty()
}

fn split_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u32::from_be_bytes(*length)).ok()?)
}
