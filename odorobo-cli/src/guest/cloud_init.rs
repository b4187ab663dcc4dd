//! What cloud-init has done in a guest, from the files that `cloud-init status` itself reads.

use std::collections::BTreeMap;

use odorobo_host::stream::Deadline;
use odorobo_model::diagnostic::{Error, Result};
use serde::{Deserialize, Serialize};

use super::agent::{Agent, SMALL_REPLY};
use super::excerpt;

/// Prints the state, the instance-id, which boot with that id this is, and status.json.
/// Asking `cloud-init` would start Python at every poll.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Done,
    /// Done, with warnings.
    Degraded,
    Failed,
    Disabled,
    Absent,
}

impl State {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Serialize)]
pub struct CloudInit {
    pub status: State,
    pub stage: Option<String>,
    pub datasource: Option<String>,
    pub instance_id: Option<String>,
    /// Whether this boot was the first with that id.
    pub first_boot: bool,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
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

fn messages<'a>(all: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    all.filter(|message| seen.insert(*message))
        .take(MAX_MESSAGES)
        .map(|message| excerpt(message))
        .collect()
}

impl CloudInit {
    pub fn ask(agent: &Agent<'_>, deadline: Deadline) -> Result<Self> {
        let output = agent.run(
            "/bin/sh",
            &["-c".into(), SCRIPT.into()],
            &[],
            SMALL_REPLY,
            deadline.within(60),
        )?;
        Self::parse(&String::from_utf8_lossy(&output.stdout))
            .ok_or_else(|| Error::invalid("cloud-init's status cannot be read"))
    }

    fn parse(text: &str) -> Option<Self> {
        let [state, id, boot, json] = text.splitn(4, '\n').collect::<Vec<_>>().try_into().ok()?;
        let file = serde_json::from_str::<StatusFile>(json).ok();
        let v1 = if state == "finished" {
            file?
        } else {
            file.unwrap_or_default()
        }
        .v1;
        let stages = [
            &v1.init_local,
            &v1.init,
            &v1.modules_config,
            &v1.modules_final,
        ];
        let errors = messages(stages.iter().flat_map(|stage| &stage.errors));
        let warnings = messages(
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
        let (stage, datasource) = (
            v1.stage.as_deref().map(excerpt),
            v1.datasource.as_deref().map(excerpt),
        );
        let instance_id = Some(excerpt(id)).filter(|id| !id.is_empty());
        Some(Self {
            status,
            stage,
            datasource,
            instance_id,
            first_boot: boot == "first",
            errors,
            warnings,
        })
    }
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
            assert_eq!(CloudInit::parse(&text).unwrap().status, expected);
        }
        assert_eq!(
            CloudInit::parse("disabled\n\n\n").unwrap().status,
            State::Disabled
        );
        assert!(CloudInit::parse("finished\na\nfirst\n{").is_none());
    }
}
