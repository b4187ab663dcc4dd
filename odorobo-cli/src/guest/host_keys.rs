//! Reads a guest's SSH host keys through its agent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::Result;

use super::agent::Agent;

/// Prints the public half of each key that sshd may use. A `.pub` file can be stale, so it is used
/// only if `ssh-keygen` cannot read the private key.
const SCRIPT: &str = r#"
[ -e /run/nologin ] && echo booting
named=$(awk 'tolower($1) == "hostkey" { gsub(/"/, ""); print $2 }' /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf)
for key in $(printf '%s\n' /etc/ssh/ssh_host_*_key $named | sort -u); do
    ssh-keygen -y -P '' -f "$key" || cat "$key.pub"
done
"#;

const MAX_KEYS: usize = 16;

/// The host keys that a guest reports, and whether users can log in yet.
#[derive(Debug, PartialEq, Eq)]
pub struct HostKeys {
    /// Each key is a type, a space and base64 data. So a guest cannot add markers or host patterns
    /// to `known_hosts`.
    pub keys: Vec<String>,
    /// Whether `/run/nologin` exists, so that only root can log in.
    pub is_booting: bool,
}

impl HostKeys {
    pub fn ask(agent: &Agent, deadline: Deadline) -> Result<Self> {
        Ok(Self::parse(&agent.query(SCRIPT, deadline)?))
    }

    pub fn parse(text: &str) -> Self {
        Self {
            keys: text.lines().filter_map(key_in).take(MAX_KEYS).collect(),
            is_booting: text.starts_with("booting\n"),
        }
    }
}

/// The key on a line of a `.pub` file, without its comment.
pub fn key_in(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let kind = words.next()?;
    let data = words.next()?;
    // A key's data starts with the length of its type's name, and that name.
    let bytes = STANDARD.decode(data).ok()?;
    let names_its_type = bytes.get(4..)?.starts_with(kind.as_bytes());
    let is_plain = kind.bytes().all(|byte| byte.is_ascii_graphic());
    if !names_its_type || !is_plain {
        return None;
    }
    Some(format!("{kind} {data}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_are_taken_from_a_guest() {
        let key =
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
        let text = format!(
            "booting\n{key} root@vm\x1b\n@cert-authority * {key}\n* {key}\nssh-rsa AAAA\nssh-rsa !\n"
        );
        let expected = HostKeys {
            keys: vec![key.to_owned()],
            is_booting: true,
        };
        assert_eq!(HostKeys::parse(&text), expected);
    }
}
