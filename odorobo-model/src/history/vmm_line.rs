//! Takes apart a line of the VMM's log, in its default format:
//!
//! ```text
//! cloud-hypervisor: 0.012345s: <vcpu0> ERROR:vmm/src/cpu.rs:1460 -- VCPU generated error: ...
//! ```

/// How much a line matters to the VMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// An error.
    Error,
    /// A warning.
    Warning,
    /// Anything that the VMM writes only with `-v`.
    Verbose,
}

/// One line that the VMM has printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VmmLine<'a> {
    /// This is `None` for a line in any other form, such as a panic's.
    pub level: Option<Level>,
    /// What the line says, without its time, thread and place.
    pub message: &'a str,
}

impl<'a> VmmLine<'a> {
    /// A line in another form is all message.
    pub fn parse(line: &'a str) -> Self {
        Self::in_default_format(line).unwrap_or(Self {
            level: None,
            message: line.trim(),
        })
    }

    fn in_default_format(line: &'a str) -> Option<Self> {
        let (head, message) = line
            .strip_prefix("cloud-hypervisor: ")?
            .split_once(" -- ")?;
        let (_time_and_thread, level_and_place) = head.split_once("> ")?;
        let level = match level_and_place.split_once(':')?.0 {
            "ERROR" => Level::Error,
            "WARN" => Level::Warning,
            "INFO" | "DEBUG" | "TRACE" => Level::Verbose,
            _ => return None,
        };
        Some(Self {
            level: Some(level),
            message: message.trim(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_level_and_its_message() {
        for (line, level, message) in [
            (
                "cloud-hypervisor:   0.01s: <vcpu0> ERROR:vmm/src/cpu.rs:1 -- a -- b\r\n",
                Some(Level::Error),
                "a -- b",
            ),
            (
                "cloud-hypervisor: 9.1s: <vmm> INFO:vmm/src/lib.rs:2 -- VM exit event\r",
                Some(Level::Verbose),
                "VM exit event",
            ),
            ("  0: Error booting VM\n", None, "0: Error booting VM"),
            ("cloud-hypervisor: torn", None, "cloud-hypervisor: torn"),
        ] {
            assert_eq!(VmmLine::parse(line), VmmLine { level, message });
        }
    }
}
