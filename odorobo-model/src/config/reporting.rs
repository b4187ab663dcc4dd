//! The flags that say where the VMM reports: its event monitor and its log.

use std::os::fd::RawFd;
use std::path::PathBuf;

use super::flag::Flag;
use super::types::VmConfig;

impl VmConfig {
    /// The file to which the VMM writes its events, if a flag gives its path.
    pub fn event_log(&self) -> Option<PathBuf> {
        let options = self.other_flag("--event-monitor")?.options()?;
        options.get("path").map(PathBuf::from)
    }

    /// The file to which the VMM writes its log, in place of standard error.
    pub fn log_file(&self) -> Option<PathBuf> {
        self.other_flag("--log-file")?.text().map(PathBuf::from)
    }

    /// Whether the user has an event monitor of their own.
    pub fn has_event_monitor(&self) -> bool {
        self.other_flag("--event-monitor").is_some()
    }

    /// Whether the user has chosen the place, the form or the level of the VMM's log.
    pub fn configures_log(&self) -> bool {
        self.untyped.other_flags.iter().any(|other| {
            matches!(other.name.as_str(), "--log-file" | "--log-format")
                || other.name.starts_with("-v")
        })
    }

    /// The arguments with which the VMM tells a monitor all that the user has not taken for
    /// themselves. `events` is the descriptor that the VMM is to write its events to.
    pub fn arguments_for_monitor(&self, events: RawFd) -> Vec<String> {
        let mut arguments = Vec::new();
        if !self.has_event_monitor() {
            arguments.push("--event-monitor".to_owned());
            arguments.push(format!("fd={events}"));
        }
        // Only at this level does the log tell a power-off from SIGTERM.
        if !self.configures_log() {
            arguments.push("-v".to_owned());
        }
        arguments
    }

    fn other_flag(&self, name: &str) -> Option<&Flag> {
        let flags = &self.untyped.other_flags;
        flags.iter().find(|flag| flag.name == name)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_users_own_event_monitor_and_log_are_left_alone() {
        for (given, added) in [
            ("--no-shutdown", "--event-monitor fd=7 -v"),
            ("--event-monitor path=events", "-v"),
            ("-vv", "--event-monitor fd=7"),
            ("--log-format {msg}", "--event-monitor fd=7"),
            ("--log-file log --event-monitor fd=3", ""),
        ] {
            let words: Vec<_> = given.split(' ').map(str::to_owned).collect();
            let config = VmConfig::from_arguments(&words, Path::new("/")).unwrap();
            assert_eq!(config.arguments_for_monitor(7).join(" "), added, "{given}");
        }
    }
}
