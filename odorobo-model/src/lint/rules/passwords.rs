//! Rules for passwords. For most keys, cloud-init does not look at whether a value is a hash or
//! plain text. The key decides how the value is used.

use super::forms::text_of;
use crate::lint::shape::Fault;
use crate::yaml::Node;

const NO_LOGIN: &str = "no password logs this user in";
const HASH_IS_PASSWORD: &str = "the password becomes this very text";

/// The methods of crypt(3) that people use, each with the length of its hashes' last field.
const METHODS: [(&str, usize); 9] = [
    ("1", 22),
    ("2a", 53),
    ("2b", 53),
    ("2y", 53),
    ("5", 43),
    ("6", 86),
    ("7", 43),
    ("y", 43),
    ("gy", 43),
];

/// The prefixes by which cloud-init recognises a hash, in a key that takes either a hash or plain
/// text.
const RECOGNISED_STARTS: [&str; 5] = ["$1$", "$2a$", "$2y$", "$5$", "$6$"];

#[derive(PartialEq, Eq)]
enum Form {
    Hash,
    /// It starts as a hash does, and then goes wrong.
    BrokenHash,
    /// It is empty, or is how /etc/shadow says that there is no password.
    NoPassword,
    PlainText,
}

fn form_of(text: &str) -> Form {
    if matches!(text, "" | "*" | "!" | "!!" | "!*") || text.starts_with("!$") {
        return Form::NoPassword;
    }
    let fields: Vec<&str> = text.split('$').collect();
    let ["", method, .., last] = fields.as_slice() else {
        return Form::PlainText;
    };
    let is_hash_character = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '/';
    match METHODS.iter().find(|(name, _)| name == method) {
        Some((_, length)) if last.len() == *length && last.chars().all(is_hash_character) => {
            Form::Hash
        }
        Some(_) => Form::BrokenHash,
        // This may be a method that we do not know.
        None if fields.len() > 3 && last.len() >= 22 => Form::Hash,
        None => Form::PlainText,
    }
}

/// Whether this value of `passwd` or `hashed_passwd` is meant to let someone in.
pub fn is_meant_as_password(hash: &Node) -> bool {
    !hash.is_null()
        && hash
            .text()
            .is_some_and(|text| form_of(text) != Form::NoPassword)
}

/// For `passwd` and `hashed_passwd`.
pub fn check_hash(node: &Node) -> Option<Fault> {
    let fix = "write what `openssl passwd -6` prints, or use `plain_text_passwd`";
    require_hash(node, fix)
}

fn require_hash(node: &Node, fix_for_plain_text: &'static str) -> Option<Fault> {
    if node.is_null() {
        return None;
    }
    let fault = match form_of(node.text()?) {
        Form::Hash | Form::NoPassword => return None,
        Form::BrokenHash => Fault::new(
            node,
            "this password hash is cut short, or has other text in it",
            "paste all that `openssl passwd -6` prints, on one line and in single quotes",
        ),
        Form::PlainText => Fault::new(
            node,
            "a password's hash belongs here, and this is plain text",
            fix_for_plain_text,
        ),
    };
    Some(fault.so(NO_LOGIN))
}

/// For `plain_text_passwd`.
pub fn check_plain_text(node: &Node) -> Option<Fault> {
    refuse_hash(node, "use `hashed_passwd`")
}

fn refuse_hash(node: &Node, fix: &'static str) -> Option<Fault> {
    if form_of(text_of(node)?) != Form::Hash {
        return None;
    }
    let cause = "plain text belongs here, and this is a password's hash";
    Some(Fault::new(node, cause, fix).so(HASH_IS_PASSWORD))
}

/// For the top-level `password`, which may be either.
pub fn check_hash_or_plain_text(node: &Node) -> Option<Fault> {
    let text = text_of(node)?;
    if RECOGNISED_STARTS
        .iter()
        .any(|start| text.starts_with(start))
    {
        return require_hash(node, "write what `openssl passwd -6` prints");
    }
    if form_of(text) != Form::Hash {
        return None;
    }
    let cause = "cloud-init does not recognise this kind of hash here";
    let fix = "use `openssl passwd -6`, or give it in `chpasswd.users`";
    Some(Fault::new(node, cause, fix).so(HASH_IS_PASSWORD))
}

/// For an item of `chpasswd.users`, whose `type` is `hash` unless it is given.
pub fn check_matches_type(entry: &Node) -> Option<Fault> {
    entry.entries()?;
    let kind = entry.get("type").map_or(Some("hash"), Node::text)?;
    match (kind, entry.get("password")) {
        ("hash", Some(password)) => require_hash(password, "add `type: text`, or write a hash"),
        ("text", Some(password)) => refuse_hash(password, "write `type: hash`"),
        ("hash" | "text", None) => {
            let fix = "add `password`, or write `type: RANDOM`";
            Some(Fault::new(entry, "this entry lacks `password`", fix))
        }
        ("RANDOM", Some(password)) => {
            let fault = Fault::new(password, "the type is `RANDOM`", "remove one of the two");
            Some(fault.so("cloud-init does not use this password"))
        }
        _ => None,
    }
}

/// For an item of `chpasswd.list`.
pub fn check_user_and_password(line: &Node) -> Option<Fault> {
    let halves = text_of(line)?.split_once(':');
    if halves.is_some_and(|(user, password)| !user.is_empty() && !password.is_empty()) {
        return None;
    }
    let fix = "write both, with a colon and no space between them";
    Some(Fault::new(line, "this is not USER:PASSWORD", fix))
}
