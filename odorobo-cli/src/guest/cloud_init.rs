//! Reads cloud-init's status in a guest, from the same files that `cloud-init status` reads.

use std::collections::{BTreeMap, HashSet};

use odorobo_host::deadline::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::{Deserialize, Serialize};

use super::agent::Agent;
use super::excerpt::excerpt;

/// Prints three lines: the state, the instance-id, and whether this is the first boot with that id.
/// The content of `status.json` follows. Running `cloud-init status` instead would start Python at
/// every poll.
const SCRIPT: &str = r#"
if [ -e /run/cloud-init/result.json ]; then echo finished
elif [ -e /run/cloud-init/status.json ]; then echo running
elif [ -e /run/cloud-init/disabled ] || [ -e /etc/cloud/cloud-init.disabled ]; then echo disabled
elif command -v cloud-init >/dev/null; then echo running
else echo absent; fi
echo "$(head -n 1 /var/lib/cloud/data/instance-id)"
if [ /var/lib/cloud/instance/sem/consume_data -ot /run/cloud-init/cloud.cfg ]; then echo later; else echo first; fi
cat /run/cloud-init/status.json
"#;

const MAX_MESSAGES: usize = 20;

/// How far cloud-init has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Done,
    /// cloud-init has finished with warnings.
    Degraded,
    Failed,
    Disabled,
    /// cloud-init is not installed.
    Absent,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
            Self::Absent => "absent",
        }
    }
}

/// What cloud-init has done at this boot. `wait --json` prints it.
#[derive(Debug, Serialize)]
pub struct CloudInitStatus {
    pub status: State,
    pub stage: Option<String>,
    pub datasource: Option<String>,
    pub instance_id: Option<String>,
    /// Whether this boot was the first with that id.
    pub first_boot: bool,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// cloud-init's `status.json`.
#[derive(Deserialize)]
struct StatusFile {
    v1: Stages,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Stages {
    stage: Option<String>,
    datasource: Option<String>,
    init_local: Stage,
    init: Stage,
    modules_config: Stage,
    modules_final: Stage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stage {
    errors: Vec<String>,
    recoverable_errors: BTreeMap<String, Vec<String>>,
}

impl CloudInitStatus {
    pub fn ask(agent: &Agent, deadline: Deadline) -> Result<Self> {
        Self::parse(&agent.query(SCRIPT, deadline.at_most_seconds(60))?)
            .ok_or_else(|| Error::guest("cloud-init's status cannot be read"))
    }

    /// Whether cloud-init has finished without errors, and under `strict` without warnings too.
    pub fn has_succeeded(&self, strict: bool) -> bool {
        self.status == State::Done || (self.status == State::Degraded && !strict)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.splitn(4, '\n');
        let state = lines.next()?;
        let instance_id = lines.next()?;
        let first_boot = lines.next()? == "first";
        let file = match serde_json::from_str::<StatusFile>(lines.next()?) {
            Ok(file) => file.v1,
            // Until cloud-init has finished, the file may be absent or half written.
            Err(_) if state != "finished" => Stages::default(),
            Err(_) => return None,
        };

        let stages = [
            &file.init_local,
            &file.init,
            &file.modules_config,
            &file.modules_final,
        ];
        let errors = first_distinct(stages.iter().flat_map(|stage| &stage.errors));
        let warnings = first_distinct(
            stages
                .iter()
                .flat_map(|stage| stage.recoverable_errors.values().flatten()),
        );
        let status = match state {
            "finished" if !errors.is_empty() => State::Failed,
            "finished" if !warnings.is_empty() => State::Degraded,
            "finished" => State::Done,
            "running" => State::Running,
            "disabled" => State::Disabled,
            "absent" => State::Absent,
            _ => return None,
        };
        Some(Self {
            status,
            stage: file.stage.as_deref().map(excerpt),
            datasource: file.datasource.as_deref().map(excerpt),
            instance_id: if instance_id.is_empty() {
                None
            } else {
                Some(excerpt(instance_id))
            },
            first_boot,
            errors,
            warnings,
        })
    }
}

/// The first few messages, without repeats, and each cut short.
fn first_distinct<'a>(messages: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for message in messages {
        if distinct.len() < MAX_MESSAGES && seen.insert(message) {
            distinct.push(excerpt(message));
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_follows_the_errors_of_every_stage() {
        for (state, stages, expected) in [
            (
                "finished",
                r#""init": {"errors": [], "recoverable_errors": {}}"#,
                State::Done,
            ),
            (
                "finished",
                r#""init": {"recoverable_errors": {"WARNING": ["w"]}}"#,
                State::Degraded,
            ),
            (
                "finished",
                r#""modules-final": {"errors": ["e"], "recoverable_errors": {"WARNING": ["w"]}}"#,
                State::Failed,
            ),
            ("running", r#""init": {"errors": ["e"]}"#, State::Running),
        ] {
            let text = format!("{state}\na\nfirst\n{{\"v1\": {{{stages}}}}}");
            assert_eq!(CloudInitStatus::parse(&text).unwrap().status, expected);
        }
        assert_eq!(
            CloudInitStatus::parse("disabled\n\n\n").unwrap().status,
            State::Disabled
        );
        assert!(CloudInitStatus::parse("finished\na\nfirst\n{").is_none());
    }
}
