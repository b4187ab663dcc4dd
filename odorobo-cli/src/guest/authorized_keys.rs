//! Adds and revokes SSH keys in a guest, through its agent.

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use odorobo_model::seed::KeyChanges;
use serde::Deserialize;
use serde_json::json;

use super::agent::Agent;
use super::excerpt::excerpt;
use super::program::Program;
use super::protocol::SMALL_REPLY;

const SCRIPT: &str = include_str!("authorized_keys.py");

/// Runs its argument with the Python that runs cloud-init, which need not be on PATH.
const WITH_CLOUD_INITS_PYTHON: &str = r#"
python=$(sed -n '1s/^#! *\([^ ]*python[^ ]*\).*/\1/p' "$(command -v cloud-init)" 2>/dev/null)
cd / && exec "${python:-python3}" -X utf8 -c "$0"
"#;

/// What the script answers.
#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Answer {
    /// Nothing was changed, because cloud-init has not yet installed the keys from the guest's
    /// seed.
    TooEarly,
    Done(Done),
    Failed {
        cause: String,
    },
}

#[derive(Deserialize)]
pub struct Done {
    /// The accounts that these keys log in to.
    pub logins: Vec<String>,
    /// Other accounts that still accept a revoked key. They did not get it from
    /// `ssh_authorized_keys`, so they were left alone.
    pub others: Vec<String>,
}

/// Adds and revokes the keys. It is safe to repeat the same changes.
pub fn change(agent: &Agent, changes: &KeyChanges, deadline: Deadline) -> Result<Answer> {
    let request = json!({"add": changes.add, "revoke": changes.revoke.fingerprints()});
    let shell = Program {
        path: "/bin/sh",
        arguments: &["-c".into(), WITH_CLOUD_INITS_PYTHON.into(), SCRIPT.into()],
    };
    let output = agent.run(
        &shell,
        request.to_string().as_bytes(),
        SMALL_REPLY,
        deadline,
    )?;
    serde_json::from_slice(&output.stdout).map_err(|error| {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_line = excerpt(said.lines().last().unwrap_or_default());
        Error::guest(format!(
            "the script in the guest ended with {}: {last_line}",
            output.code
        ))
        .caused_by(error)
    })
}
