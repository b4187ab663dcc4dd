//! Says why a VM has ended, from what its VMM printed and how its process ended.
//!
//! A power-off, SIGTERM and a failed vCPU all give the same events and the exit code 0. Only the
//! VMM's log tells them apart. Where that has nothing to go by, the reason is `unknown`.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::vmm_line::{Level, VmmLine};
use crate::manifest::ExitReason;

/// The line that we write to a log where the VMM printed faster than the monitor could read.
pub const LOST_LINES: &str = "odorobo: the VMM's output came too fast, and some may be lost here";

/// The VMM ends itself after an error that starts with one of these.
const FATAL_ERRORS: [&str; 6] = [
    "VCPU generated error",
    "UFFD handler exited",
    "Failed resuming VM after failed migration",
    "Error applying seccomp filter",
    "Error applying landlock",
    "Error applying Landlock",
];

/// The VMM's last line starts with this if it exits with an error.
const FINAL_ERROR: &str = "Fatal error";

/// On riscv64 the VMM takes KVM's report of a power-off for an error, which then has these words.
const RISCV_POWER_OFF: &str = "SystemEvent(1,";

/// The signals that a process gets for a fault of its own.
const CRASH_SIGNALS: [&str; 7] = [
    "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP",
];

/// No more of the VMM's words than this are quoted.
const MAX_QUOTED_CHARACTERS: usize = 500;

/// How a run of a VM has ended. It is stored as it is, so the names of its fields must not change.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Exit {
    /// When the run ended. This is `None` if nothing was watching the VMM at the time.
    pub at: Option<Timestamp>,
    /// Why.
    pub reason: ExitReason,
    /// The evidence for the reason. It quotes the VMM's own message, if there is one.
    pub detail: String,
}

impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason.name())?;
        if let Some(at) = self.at {
            write!(f, " at {at:.0}")?;
        }
        write!(f, ": {}", self.detail)
    }
}

/// How the VMM's process has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessEnd {
    /// It has exited with this code.
    Code(i32),
    /// The signal with this name, such as `SIGKILL`, has ended it.
    Signal(String),
}

/// What a line of the log says about the VMM's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sign {
    /// A vCPU or the VMM has failed.
    Failure,
    /// The VMM exits with an error. After a failed boot, this comes later than `ExitBegins`.
    FinalError,
    /// The guest has powered off. With `--no-shutdown` the VMM lives on.
    PowerOff,
    /// The guest has powered off in a way that always ends the VMM.
    FinalPowerOff,
    /// A client of the API has asked the VMM to shut down.
    ShutdownRequest,
    /// The guest has migrated to another VMM.
    Departure,
    /// The VMM is about to end. If no other sign came before this one, a signal is the cause.
    ExitBegins,
    ExitIsOrderly,
    LostLines,
}

impl Sign {
    fn of(line: VmmLine<'_>) -> Option<Self> {
        let message = line.message;
        if line.level == Some(Level::Warning) {
            return None;
        }
        let is_fatal = FATAL_ERRORS.iter().any(|start| message.starts_with(start))
            || message.ends_with("thread panicked")
            || message == "==== Possible seccomp violation ====";
        if is_fatal {
            return Some(Self::Failure);
        }
        if message.starts_with(FINAL_ERROR) {
            return Some(Self::FinalError);
        }
        match message {
            "VM guest exit event" => Some(Self::PowerOff),
            "VmExit::Shutdown" => Some(Self::FinalPowerOff),
            "API request event: VmmShutdown" => Some(Self::ShutdownRequest),
            "Event: source = vm event = migration-finished" => Some(Self::Departure),
            "VM exit event" => Some(Self::ExitBegins),
            "Cloud Hypervisor exited successfully" => Some(Self::ExitIsOrderly),
            LOST_LINES => Some(Self::LostLines),
            _ => None,
        }
    }
}

/// What a run's logs say about its end.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The sign that explains the end, with its line's message.
    cause: Option<(Sign, String)>,
    /// Whether the message of `cause` is a failure's, and may go on in the next line.
    cause_may_continue: bool,
    has_begun_to_exit: bool,
    has_exited_orderly: bool,
    has_departed: bool,
    has_lost_lines: bool,
    /// The last line that the VMM has printed outside its log, as it does when it gives up.
    last_words: Option<String>,
}

impl Evidence {
    /// Whether the line can bear on why the VMM ends, and so must be kept.
    pub fn needs(line: VmmLine<'_>) -> bool {
        Sign::of(line).is_some()
    }

    /// Takes in the next line of the VMM's output.
    pub fn add_line(&mut self, line: &str) {
        let line = VmmLine::parse(line);
        let sign = Sign::of(line);
        if sign.is_none() && line.level.is_none() {
            self.add_words(line.message);
            return;
        }
        self.cause_may_continue = false;
        if let Some(sign) = sign {
            self.add_sign(sign, line.message);
        }
    }

    fn add_sign(&mut self, sign: Sign, message: &str) {
        let earlier = self.cause.as_ref().map(|(sign, _)| *sign);
        // Once the VMM is bound to end, later signs are only consequences of that.
        let is_settled =
            self.has_begun_to_exit || matches!(earlier, Some(Sign::Failure | Sign::FinalPowerOff));
        match sign {
            Sign::Departure => self.add_departure(),
            Sign::LostLines => self.has_lost_lines = true,
            Sign::ExitIsOrderly => self.has_exited_orderly = true,
            // This overrides any other cause, but an earlier failure says more.
            Sign::FinalError => {
                if earlier != Some(Sign::Failure) {
                    self.set_cause(Sign::Failure, message);
                }
            }
            Sign::Failure
            | Sign::PowerOff
            | Sign::FinalPowerOff
            | Sign::ShutdownRequest
            | Sign::ExitBegins => {
                if !is_settled {
                    self.set_cause(sign, message);
                }
            }
        }
        self.has_begun_to_exit |= sign == Sign::ExitBegins;
    }

    fn set_cause(&mut self, sign: Sign, message: &str) {
        self.cause = Some((sign, quote(message)));
        self.cause_may_continue = sign == Sign::Failure;
    }

    /// Takes in a line that is not in the log's format.
    fn add_words(&mut self, words: &str) {
        if words.is_empty() {
            return;
        }
        self.last_words = Some(quote(words));
        if words == "Stack backtrace:" {
            self.cause_may_continue = false;
        }
        if self.cause_may_continue
            && let Some((_, message)) = &mut self.cause
        {
            *message = quote(&format!("{message} {words}"));
        }
    }

    /// Takes in that the guest has moved to another VMM.
    pub fn add_departure(&mut self) {
        self.has_departed = true;
    }

    /// Works out how the run ended. `end` is `None` if the process's status is not known, and `at`
    /// is `None` if nothing was watching when it ended.
    pub fn conclude(self, end: Option<&ProcessEnd>, at: Option<Timestamp>) -> Exit {
        let (reason, detail) = self.explain(end, at.is_some());
        Exit { at, reason, detail }
    }

    fn explain(&self, end: Option<&ProcessEnd>, was_seen: bool) -> (ExitReason, String) {
        if self.has_departed {
            let detail = "the guest has moved to another VMM (migration-finished)";
            return (ExitReason::Migrated, detail.to_owned());
        }
        if let Some((Sign::Failure, words)) = &self.cause {
            if words.contains(RISCV_POWER_OFF) {
                return (
                    ExitReason::Poweroff,
                    format!("the guest powered off ({words})"),
                );
            }
            return (ExitReason::Failed, words.clone());
        }
        match end {
            Some(ProcessEnd::Signal(name)) if CRASH_SIGNALS.contains(&name.as_str()) => {
                self.failure(format!("the VMM crashed with {name}"))
            }
            Some(ProcessEnd::Signal(name)) => (ExitReason::Killed, format!("{name} ended the VMM")),
            Some(ProcessEnd::Code(0)) => self.explain_orderly_end(),
            Some(ProcessEnd::Code(code)) => {
                self.failure(format!("the VMM exited with code {code}"))
            }
            None if self.has_exited_orderly => self.explain_orderly_end(),
            None if was_seen => (
                ExitReason::Unknown,
                "the VMM ended without a word, and only its parent was told how".to_owned(),
            ),
            None => (
                ExitReason::Unknown,
                "no monitor saw how the VMM ended".to_owned(),
            ),
        }
    }

    fn failure(&self, mut detail: String) -> (ExitReason, String) {
        if let Some(words) = &self.last_words {
            detail.push_str(&format!(" ({words})"));
        }
        (ExitReason::Failed, detail)
    }

    fn explain_orderly_end(&self) -> (ExitReason, String) {
        match &self.cause {
            Some((Sign::PowerOff | Sign::FinalPowerOff, words)) => (
                ExitReason::Poweroff,
                format!("the guest powered off ({words})"),
            ),
            Some((Sign::ShutdownRequest, words)) => (
                ExitReason::Stopped,
                format!("a client of its API ended the VMM ({words})"),
            ),
            // A lost line may have given another cause.
            Some((Sign::ExitBegins, words)) if !self.has_lost_lines => (
                ExitReason::Killed,
                format!("SIGTERM or SIGINT ended the VMM ({words})"),
            ),
            _ => (
                ExitReason::Unknown,
                "the VMM exited with code 0, and its log does not say why".to_owned(),
            ),
        }
    }
}

fn quote(words: &str) -> String {
    words.chars().take(MAX_QUOTED_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use ExitReason::{Failed, Killed, Migrated, Poweroff, Stopped, Unknown};

    use super::*;

    const EXIT: &str = "INFO VM exit event";
    const GUEST_EXIT: &str = "INFO VM guest exit event";
    const REQUEST: &str = "INFO API request event: VmmShutdown";
    const ORDERLY: &str = "INFO Cloud Hypervisor exited successfully";
    const VCPU: &str = "ERROR VCPU generated error: VcpuRun(Failed";

    /// A line that starts with a level is put in the VMM's format.
    fn exit_after(lines: &[&str], end: Option<ProcessEnd>) -> Exit {
        let mut evidence = Evidence::default();
        for line in lines {
            match line.split_once(' ') {
                Some((level @ ("INFO" | "WARN" | "ERROR"), message)) => evidence.add_line(
                    &format!("cloud-hypervisor: 1.0s: <vmm> {level}:a.rs:1 -- {message}\r"),
                ),
                _ => evidence.add_line(line),
            }
        }
        evidence.conclude(end.as_ref(), None)
    }

    fn signal(name: &str) -> Option<ProcessEnd> {
        Some(ProcessEnd::Signal(name.to_owned()))
    }

    #[test]
    fn the_log_tells_apart_the_ends_with_code_0() {
        let departure = "INFO Event: source = vm event = migration-finished ";
        let riscv_off = "    Unexpected exit reason on vcpu run: SystemEvent(1, [0])";
        let riscv_reset = "    Unexpected exit reason on vcpu run: SystemEvent(2, [0])";
        let cases: [(&[&str], _); 13] = [
            (&[GUEST_EXIT], Poweroff),
            (&["INFO VmExit::Shutdown", EXIT], Poweroff),
            (&[VCPU, "", "Caused by:", riscv_off, EXIT], Poweroff),
            (&[VCPU, "", "Caused by:", riscv_reset, EXIT], Failed),
            (&[REQUEST], Stopped),
            (&[EXIT], Killed),
            (&[VCPU, EXIT], Failed),
            (&[VCPU, REQUEST], Failed),
            (&["ERROR vCPU thread panicked", EXIT], Failed),
            (&[departure, EXIT], Migrated),
            // With --no-shutdown the VMM outlives a power-off.
            (&[GUEST_EXIT, EXIT], Killed),
            (&[GUEST_EXIT, REQUEST], Stopped),
            (&["WARN VCPU generated error", GUEST_EXIT], Poweroff),
        ];
        for (lines, reason) in cases {
            let exit = exit_after(lines, Some(ProcessEnd::Code(0)));
            assert_eq!(exit.reason, reason, "{lines:?}");
            let unseen = exit_after(&[lines, &[ORDERLY]].concat(), None);
            assert_eq!(unseen, exit, "{lines:?}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        let code_0 = Some(ProcessEnd::Code(0));
        assert_eq!(exit_after(&[], code_0.clone()).reason, Unknown);
        assert_eq!(exit_after(&[LOST_LINES, EXIT], code_0).reason, Unknown);
        assert_eq!(exit_after(&[], None).reason, Unknown);
        assert_eq!(exit_after(&[GUEST_EXIT], None).reason, Unknown);
    }

    #[test]
    fn an_error_after_the_exit_has_begun_is_a_failure() {
        let exit = exit_after(&[EXIT, "ERROR Fatal error: VmBoot", "no kernel"], None);
        assert_eq!(exit.to_string(), "failed: Fatal error: VmBoot no kernel");
    }

    #[test]
    fn an_end_that_a_monitor_has_seen_is_not_called_unseen() {
        let exit = Evidence::default().conclude(None, Some(Timestamp::UNIX_EPOCH));
        assert_eq!(exit.reason, Unknown);
        assert!(exit.detail.contains("only its parent"), "{exit}");
    }

    #[test]
    fn a_signal_is_a_kill_unless_the_vmm_has_caused_it() {
        let killed = exit_after(&[GUEST_EXIT], signal("SIGKILL"));
        assert_eq!(killed.to_string(), "killed: SIGKILL ended the VMM");
        let crashed = exit_after(&["stack overflow"], signal("SIGABRT"));
        assert_eq!(
            crashed.to_string(),
            "failed: the VMM crashed with SIGABRT (stack overflow)"
        );
    }

    #[test]
    fn a_failure_has_the_first_of_the_vmms_own_words() {
        let lines = [
            VCPU,
            "",
            "Caused by:",
            "  InternalError",
            "Stack backtrace:",
            "0: main",
        ];
        let exit = exit_after(&[&lines[..], &["ERROR Fatal error: later"]].concat(), None);
        assert_eq!(
            exit.detail,
            "VCPU generated error: VcpuRun(Failed Caused by: InternalError"
        );
        let exit = exit_after(&["no such flag", ""], Some(ProcessEnd::Code(2)));
        assert_eq!(exit.detail, "the VMM exited with code 2 (no such flag)");
    }
}
