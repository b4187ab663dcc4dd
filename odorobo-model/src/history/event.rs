//! Events in the form that the VMM writes for `--event-monitor`, and our own steps in that form.
//!
//! Each release of the VMM adds events, so an unknown event is not an error.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::values::{Cid, Digest};

/// The `source` of our own steps.
const OUR_SOURCE: &str = "odorobo";

/// Something that has happened to a VM or to its VMM. It displays as its source and its name, such
/// as `vm.booted`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Event {
    /// When it happened. The VMM does not write this.
    #[serde(default)]
    pub at: Option<Timestamp>,
    /// How long after the VM's start it happened.
    #[serde(default)]
    pub timestamp: Duration,
    source: String,
    #[serde(rename = "event")]
    name: String,
    /// Its details, such as the id of a device.
    #[serde(default)]
    pub properties: Option<BTreeMap<String, String>>,
}

/// Something that we have done for a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A start has taken this CID.
    CidLeased(Cid),
    /// A start has built the seed with this digest.
    SeedBuilt(Digest),
    /// The next boot will read the seed with this digest.
    SeedStaged(Digest),
    /// An edit has come into force in the running VM.
    ChangeApplied {
        /// The part of the VM that it changes.
        what: String,
        /// How it changes that.
        change: String,
    },
}

/// An event that an operator has to know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The guest's kernel has panicked. The VMM hears of that only with `--pvpanic`.
    GuestPanicked,
    /// A migration from here has failed or been cancelled, and the guest has stayed.
    MigrationAbandoned,
    /// A migration to here has failed.
    ArrivalFailed,
}

impl Event {
    /// Reads events until one is incomplete. The last one may be, if the VMM was still writing it.
    pub fn all_in(log: impl Read) -> impl Iterator<Item = Self> {
        serde_json::Deserializer::from_reader(log)
            .into_iter::<Self>()
            .map_while(Result::ok)
    }

    /// One of our own steps, taken at `at` in a run that began at `started_at`.
    pub fn of_step(step: Step, at: Timestamp, started_at: Timestamp) -> Self {
        let (name, properties) = match step {
            Step::CidLeased(cid) => ("cid-leased", vec![("cid", cid.to_string())]),
            Step::SeedBuilt(digest) => ("seed-built", vec![("digest", digest.to_string())]),
            Step::SeedStaged(digest) => ("seed-staged", vec![("digest", digest.to_string())]),
            Step::ChangeApplied { what, change } => {
                ("change-applied", vec![("what", what), ("change", change)])
            }
        };
        let properties = properties
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value));
        Self {
            at: Some(at),
            // The clock may have been set back since the start.
            timestamp: at.duration_since(started_at).try_into().unwrap_or_default(),
            source: OUR_SOURCE.to_owned(),
            name: name.to_owned(),
            properties: Some(properties.collect()),
        }
    }

    /// Whether it is about the VM as a whole, and neither about one device nor a step of ours.
    pub fn is_of_whole_vm(&self) -> bool {
        matches!(self.source.as_str(), "vmm" | "vm" | "guest")
    }

    /// Whether the guest has moved to another VMM.
    pub fn is_departure(&self) -> bool {
        self.source == "vm" && self.name == "migration-finished"
    }

    /// What has gone wrong, if this event says that something has.
    pub fn trouble(&self) -> Option<Trouble> {
        match self.name.as_str() {
            "panic" => Some(Trouble::GuestPanicked),
            "migration-failed" | "migration-cancelled" => Some(Trouble::MigrationAbandoned),
            "migration-receive-failed" => Some(Trouble::ArrivalFailed),
            _ => None,
        }
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.source, self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(source: &str, name: &str) -> String {
        let timestamp = r#""timestamp": {"secs": 0, "nanos": 1}"#;
        format!("{{\n{timestamp},\n\"source\": \"{source}\",\n\"event\": \"{name}\"\n}}\n\n")
    }

    #[test]
    fn the_last_event_is_found_past_a_devices_and_a_torn_one() {
        for (source, name, trouble) in [
            ("vm", "booted", None),
            ("vmm", "started", None),
            ("vm", "migration-receive-starting", None),
            ("vm", "of-a-later-release", None),
            ("vm", "migration-failed", Some(Trouble::MigrationAbandoned)),
            (
                "vm",
                "migration-cancelled",
                Some(Trouble::MigrationAbandoned),
            ),
            ("guest", "panic", Some(Trouble::GuestPanicked)),
        ] {
            let log = written("vmm", "starting")
                + &written(source, name)
                + &written("virtio-device", "reset")
                + "{\"timest";
            let events = Event::all_in(log.as_bytes());
            let event = events.filter(Event::is_of_whole_vm).last().unwrap();
            assert_eq!(event.to_string(), format!("{source}.{name}"));
            assert_eq!(event.trouble(), trouble);
        }
        assert_eq!(Event::all_in(&b""[..]).next(), None);
    }

    #[test]
    fn a_step_has_the_fields_of_the_vmms_events() {
        let started_at = "2026-01-02T03:04:05Z".parse().unwrap();
        let at = "2026-01-02T03:04:07.5Z".parse().unwrap();
        let step = Step::CidLeased(Cid::try_from(42).unwrap());
        assert_eq!(
            json!(Event::of_step(step.clone(), at, started_at)),
            json!({
                "at": "2026-01-02T03:04:07.5Z",
                "timestamp": {"secs": 2, "nanos": 500_000_000},
                "source": "odorobo",
                "event": "cid-leased",
                "properties": {"cid": "42"},
            })
        );
        let before_the_start = Event::of_step(step, started_at, at);
        assert_eq!(before_the_start.timestamp, Duration::ZERO);
    }
}
