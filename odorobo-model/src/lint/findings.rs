//! Collects the errors and warnings about a seed's payloads, and gives each its place.

use crate::diagnostic::{Diagnostic, Position};
use crate::seed::{InnerPosition, Part};

/// The position for a finding about a payload as a whole.
pub const PAYLOAD_START: Position = Position { line: 1, column: 1 };

/// How many warnings are kept, and how many errors.
const MAX_FINDINGS: usize = 50;

/// What has been found so far.
#[derive(Default)]
pub struct Findings {
    diagnostics: Vec<Diagnostic>,
    warnings: usize,
    errors: usize,
}

impl Findings {
    /// Adds findings about the text that `locator` stands for.
    pub fn about<'part>(&mut self, locator: Locator<'part>) -> PartFindings<'part, '_> {
        PartFindings { locator, all: self }
    }

    pub fn add(&mut self, finding: Diagnostic) {
        let count = if finding.is_error() {
            &mut self.errors
        } else {
            &mut self.warnings
        };
        *count += 1;
        if *count <= MAX_FINDINGS {
            self.diagnostics.push(finding);
        } else if *count == MAX_FINDINGS + 1 {
            let mut note = Diagnostic::note("the payloads have more faults than are shown")
                .fix("mend these, and check again");
            note.place = finding.place;
            self.diagnostics.push(note);
        }
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.diagnostics
    }
}

/// Says where a text lies: it is a payload, or a part within one.
#[derive(Clone, Copy)]
pub struct Locator<'part> {
    part: &'part Part<'part>,
    /// Whether the text is a part within a MIME message or an archive.
    is_inner: bool,
    /// If the text is inside an encoded part, such as one in base64, this is where that part
    /// starts.
    encoded_at: Option<Position>,
    /// Where the text starts, in the payload or in what that part decodes to.
    start: Position,
}

impl<'part> Locator<'part> {
    pub fn of(part: &'part Part<'part>) -> Self {
        Self {
            part,
            is_inner: false,
            encoded_at: None,
            start: PAYLOAD_START,
        }
    }

    /// The locator of a part that lies within this text.
    pub fn enter(mut self, position: InnerPosition) -> Self {
        self.is_inner = true;
        match position {
            InnerPosition::Verbatim(at) => self.start = self.shift(at),
            InnerPosition::Encoded(at) => {
                self.encoded_at = self.encoded_at.or(Some(self.shift(at)));
                self.start = PAYLOAD_START;
            }
        }
        self
    }

    /// Converts a position within the text to one in what encloses the text.
    fn shift(self, at: Position) -> Position {
        Position {
            line: (self.start.line + at.line).saturating_sub(1),
            column: (self.start.column + at.column).saturating_sub(1),
        }
    }

    fn place(self, at: Position, mut finding: Diagnostic) -> Diagnostic {
        let at = self.shift(at);
        let Some(part_start) = self.encoded_at else {
            return finding.at(self.part.place(at));
        };
        if at != PAYLOAD_START {
            let Position { line, column } = at;
            let lead = format!("in this part, once decoded, at {line}:{column}: ");
            finding.message.insert_str(0, &lead);
        }
        finding.at(self.part.place(part_start))
    }
}

/// Adds findings about one text. Positions are within that text.
pub struct PartFindings<'part, 'all> {
    pub locator: Locator<'part>,
    all: &'all mut Findings,
}

impl<'part> PartFindings<'part, '_> {
    /// Adds findings about a part within this text.
    pub fn enter(&mut self, position: InnerPosition) -> PartFindings<'part, '_> {
        self.all.about(self.locator.enter(position))
    }

    /// Whether further warnings are dropped.
    pub fn is_full_of_warnings(&self) -> bool {
        self.all.warnings > MAX_FINDINGS
    }

    /// Whether further errors are dropped.
    pub fn is_full_of_errors(&self) -> bool {
        self.all.errors > MAX_FINDINGS
    }

    pub fn warning(&mut self, at: Position, cause: &str, fix: &str) {
        if !self.is_full_of_warnings() {
            let warning = Diagnostic::warning(cause).fix(fix);
            self.all.add(self.locator.place(at, warning));
        }
    }

    pub fn error(&mut self, at: Position, cause: &str, fix: &str) {
        self.add_error(at, Diagnostic::error(cause).fix(fix));
    }

    /// Adds an error. Its fix also says how to turn the checks off, in case they are wrong.
    ///
    /// Within a message or an archive it is only a warning, since the guest still uses the other
    /// parts.
    pub fn add_error(&mut self, at: Position, mut error: Diagnostic) {
        if self.locator.is_inner {
            error = error.into_warning();
        } else if let Some(fix) = &mut error.fix {
            let field = self.locator.part.file.field();
            fix.push_str(&format!(" (`unchecked: [{field}]` passes it as it is)"));
        }
        self.all.add(self.locator.place(at, error));
    }
}
