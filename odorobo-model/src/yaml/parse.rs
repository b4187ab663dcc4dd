//! Runs granit-parser over a text, and words its errors for the user.

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError};

use super::builder::TreeBuilder;
use super::document::{Dialect, Document, OnDroppedItem, ParseError};
use super::limits;
use super::pyyaml::{self, TabChecker};
use crate::diagnostic::Position;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Parses one YAML or JSON document.
pub fn parse(text: &str, dialect: Dialect) -> Result<Document, ParseError> {
    parse_every_item(text, dialect, &mut |_, _| {})
}

/// As [`parse`], for a caller that must also see the items that an outline leaves out.
pub fn parse_every_item(
    text: &str,
    dialect: Dialect,
    on_dropped_item: OnDroppedItem<'_>,
) -> Result<Document, ParseError> {
    let mut tab_checker = None;
    if dialect != Dialect::Manifest {
        pyyaml::check_characters(text)?;
        tab_checker = Some(TabChecker::new(text));
    }

    let mut builder = TreeBuilder::new(dialect, on_dropped_item);
    for parsed in Parser::new_from_str(text) {
        let (mut event, span) = parsed.map_err(|error| explain_syntax_error(&error, text))?;
        if let Event::Scalar { value, style, .. } = &mut event {
            let start = span.start.byte_offset().unwrap_or(0);
            let end = span.end.byte_offset().unwrap_or(0);
            let is_plain = matches!(style, ScalarStyle::Plain { .. });

            // The parser reports `~` where nothing was written. We must tell the two apart, because
            // a bare `vsock:` asks for a device and `vsock: ~` does not.
            if is_plain && value == "~" && text.as_bytes().get(start) != Some(&b'~') {
                *value = "".into();
            }
            if !is_plain && let Some(tab_checker) = &mut tab_checker {
                tab_checker.check_up_to(start)?;
                tab_checker.skip_to(end);
            }
        }
        builder.add_event(event, position_of(&span.start))?;
    }
    if let Some(tab_checker) = &tab_checker {
        tab_checker.check_up_to(text.len())?;
    }
    Ok(builder.finish())
}

fn position_of(marker: &Marker) -> Position {
    Position {
        line: marker.line(),
        column: marker.col() + 1,
    }
}

fn explain_syntax_error(error: &ScanError, text: &str) -> ParseError {
    let at = position_of(error.marker());
    let not_yaml = |cause: &str, fix| ParseError {
        at,
        cause: format!("not valid YAML: {cause}"),
        fix,
    };

    // Text that is copied from a web page often has Markdown fences or no-break spaces. The parser
    // then fails on their line or on the next.
    let lines_above = at.line.saturating_sub(2);
    let nearby_lines: Vec<&str> = text.lines().skip(lines_above).take(2).collect();
    if nearby_lines.iter().any(|line| line.starts_with("```")) {
        return not_yaml("a Markdown fence", "remove the lines of backticks");
    }
    if nearby_lines
        .iter()
        .any(|line| line.contains(NO_BREAK_SPACE))
    {
        return not_yaml("a no-break space", "replace it with an ordinary space");
    }

    match error.kind() {
        ErrorKind::RecursionLimitExceeded => limits::too_deep(at),
        // The parser's own message would quote the character.
        ErrorKind::UnexpectedCharacter { .. } => not_yaml(
            "a character that cannot stand here",
            "put the value in quotes",
        ),
        ErrorKind::UnknownAnchor => not_yaml(
            "an alias with no anchor",
            "put a value that starts with * in quotes",
        ),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation => not_yaml(&error.info(), "indent with spaces"),
        _ => not_yaml(
            &error.info(),
            "check the indentation and the quotes here; a value that holds \": \" needs quotes",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::MIB;
    use crate::yaml::limits::MAX_STORED_NODES;

    #[track_caller]
    fn assert_refused(text: &str, dialect: Dialect, expected: &str) {
        let Err(error) = parse(text, dialect) else {
            panic!("accepted, instead of refused for {expected}");
        };
        assert!(error.cause.contains(expected), "{}", error.cause);
    }

    /// A mapping of lists, each of which holds `width` aliases of the one before it.
    fn nested_aliases(levels: usize, width: usize) -> String {
        let mut text = String::from("a0: &a0 x\n");
        for level in 1..=levels {
            let aliases = format!("*a{},", level - 1).repeat(width);
            text.push_str(&format!("a{level}: &a{level} [{aliases}]\n"));
        }
        text
    }

    #[test]
    fn own_keys_win_over_merged_ones() {
        let text = "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}";
        let root = parse(text, Dialect::Manifest).unwrap().root;
        let merged = root.get("b").unwrap();
        assert_eq!(merged.get("x").unwrap().text(), Some("1"));
        assert_eq!(merged.get("y").unwrap().text(), Some("3"));
    }

    #[test]
    fn what_a_web_page_leaves_behind_is_named() {
        assert_refused("```yaml\na: b\n```", Dialect::Manifest, "Markdown fence");
        assert_refused("a: b\nc:\u{a0}d\ne: f", Dialect::Manifest, "no-break space");
    }

    #[test]
    fn limits_hold_through_aliases() {
        let much_text = format!("a: &a {}\nb: [{}]", "x".repeat(MIB), "*a,".repeat(70));
        for (dialect, node_limit) in [
            (Dialect::Manifest, "of 100000 YAML nodes, with aliases"),
            (Dialect::GuestOutline, "of 1500000 YAML nodes, with aliases"),
        ] {
            assert_refused(&nested_aliases(11, 9), dialect, node_limit);
            assert_refused(&nested_aliases(69, 1), dialect, "64 levels");
            assert_refused(&"[".repeat(100_000), dialect, "64 levels");
            assert_refused(&much_text, dialect, "64 MiB");
            assert_refused("&a [*a]", dialect, "its own anchor");
        }
    }

    #[test]
    fn an_outline_takes_long_lists_and_still_finds_repeated_keys_in_them() {
        let items = "- x\n".repeat(MAX_STORED_NODES + 1);
        let text = format!("a:\n{items}- {{k: 1, k: 2}}");
        let document = parse(&text, Dialect::GuestOutline).unwrap();
        let second_key = Position {
            line: MAX_STORED_NODES + 3,
            column: 10,
        };
        assert_eq!(document.duplicates, [second_key]);
    }

    #[test]
    fn an_outline_counts_the_items_that_anchors_keep_in_memory() {
        let text = "- &a x\n".repeat(MAX_STORED_NODES + 1);
        assert_refused(&text, Dialect::GuestOutline, "nodes outside lists");
    }

    #[test]
    fn the_guest_dialect_refuses_what_pyyaml_refuses() {
        for (text, expected) in [
            ("a:\tb", "tab"),
            ("a: b\t\n", "a tab, which"),
            ("a: b\tc", "a tab, which"),
            ("a: \x1b", "a control character"),
            ("a: !secret b", "an unknown YAML tag"),
            ("a: {{ b }}", "used as a key"),
            ("a: b\n---\nc: d", "a second YAML document"),
        ] {
            assert_refused(text, Dialect::Guest, expected);
        }
    }

    #[test]
    fn the_guest_dialect_takes_what_pyyaml_takes() {
        for text in [
            "a: \"b\tc\" # d\te",
            "a: |\n  \tb\n  c\td\n",
            "a: !!binary aGk=",
        ] {
            assert!(parse(text, Dialect::Guest).is_ok(), "{text:?}");
        }
    }
}
