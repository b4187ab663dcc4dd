//! Where an image is fetched from, and the digest that it must have.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::digest::Digest;
use super::invalid::Invalid;
use super::macros::{impl_json_schema, impl_serde_as_text};

const MAX_URL_BYTES: usize = 8192;

/// An `http` or `https` URL. It may hold a password or a token, so it is displayed without its
/// user and its query.
#[derive(Clone, PartialEq, Eq)]
pub struct Url(String);

impl Url {
    /// Whether `text` is meant as a URL, and not as a path.
    pub fn is_meant_by(text: &str) -> bool {
        text.split_once("://")
            .is_some_and(|(scheme, _)| !scheme.contains('/'))
    }

    /// The whole URL, with any secret in it.
    pub fn in_full(&self) -> &str {
        &self.0
    }
}

impl FromStr for Url {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let rest = text
            .strip_prefix("https://")
            .or(text.strip_prefix("http://"));
        if rest.is_none_or(|rest| rest.is_empty() || rest.starts_with('/')) {
            return Err(Invalid {
                cause: "not an http or https URL",
                fix: "write https://HOST/PATH; a file of this host is given by its path alone",
            });
        }
        if text.len() > MAX_URL_BYTES
            || text.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(Invalid {
                cause: "this URL has a space or a control character, or more than 8192 bytes",
                fix: "write it on one line, with %20 for a space",
            });
        }
        Ok(Self(text.to_owned()))
    }
}

impl Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, rest) = self.0.split_once("://").unwrap_or_default();
        let rest = without_unescaped_password(rest);
        let without_query = rest.split(['?', '#']).next().unwrap_or_default();
        let path_start = without_query.find('/').unwrap_or(without_query.len());
        let (authority, path) = without_query.split_at(path_start);
        let host = authority.rsplit('@').next().unwrap_or_default();
        write!(f, "{scheme}://{host}{path}")
    }
}

/// A `/`, `?` or `#` in a password ends the URL's authority early. The password then stands where a
/// port would, and an `@` follows.
fn without_unescaped_password(after_scheme: &str) -> &str {
    let authority = after_scheme.split(['/', '?', '#']).next();
    let host = authority.and_then(|authority| authority.rsplit('@').next());
    let host = host.unwrap_or_default();
    if let Some((_, port)) = host.rsplit_once(':')
        && !host.starts_with('[')
        && port.parse::<u16>().is_err()
        && let Some((_, from_host_on)) = after_scheme.rsplit_once('@')
    {
        return from_host_on;
    }
    after_scheme
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl_serde_as_text!(Url);
impl_json_schema!(Url, {"type": "string", "pattern": "^https?://\\S+$"});

/// A digest as `sha256sum` prints it. It may have `sha256:` before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sha256Sum(pub Digest);

impl FromStr for Sha256Sum {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        let digest = Digest::from_hex(digits).ok_or(Invalid {
            cause: "not a SHA-256 digest",
            fix: "write the 64 digits that `sha256sum` prints; \
                `ch-odorobo init --image URL` finds them",
        })?;
        Ok(Self(digest))
    }
}

impl Display for Sha256Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.hex())
    }
}

impl_serde_as_text!(Sha256Sum);
impl_json_schema!(Sha256Sum, {"type": "string", "pattern": "^(sha256:)?[0-9A-Fa-f]{64}$"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_its_password_even_if_that_is_not_escaped() {
        for (url, shown) in [
            (
                "https://me:hush@host:8443/a@1?token=hush",
                "https://host:8443/a@1",
            ),
            ("https://me:hush/up@host/a", "https://host/a"),
            ("https://me:hush#up@host/a", "https://host/a"),
            ("https://me:hush?up@host/a", "https://host/a"),
            ("https://[::1]/a@1", "https://[::1]/a@1"),
        ] {
            assert_eq!(url.parse::<Url>().unwrap().to_string(), shown);
        }
    }
}
