//! Rules for the items of `runcmd` and `bootcmd`.

use crate::lint::shape::Fault;
use crate::yaml::{GuestType, Node};

/// cloud-init makes one script of the whole list, and gives up at the first item that it cannot use.
pub fn check_command(item: &Node) -> Option<Fault> {
    let cause = match GuestType::of(item) {
        GuestType::Text => return check_quotes_are_closed(item),
        GuestType::List | GuestType::Null => return None,
        GuestType::Mapping => "a colon before a space makes this line a mapping",
        _ => "the guest does not read this line as text",
    };
    let fault = Fault::new(
        item,
        cause,
        "put the whole line in quotes, or write it after `- |`",
    );
    Some(fault.so("no command in this list runs"))
}

/// Quotes within a line do not keep YAML from taking ` #` for the start of a comment.
fn check_quotes_are_closed(line: &Node) -> Option<Fault> {
    if !leaves_quote_open(line.plain()?) {
        return None;
    }
    let cause = "this line leaves a quote open, as it does where ` #` starts a comment of YAML";
    let fault = Fault::new(
        line,
        cause,
        "close the quote, or write the line after `- |`",
    );
    Some(fault.so("the commands after it may not run"))
}

/// Whether a shell would find a quote that is not closed. A line with an apostrophe after a letter
/// passes, since it may be prose within a here-document.
fn leaves_quote_open(line: &str) -> bool {
    let mut open_quote = None;
    let mut previous = ' ';
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None | Some('"'), '\\') => {
                characters.next();
            }
            (None, '\'') if previous.is_alphabetic() => return false,
            (None, '"' | '\'') => open_quote = Some(character),
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
        previous = character;
    }
    open_quote.is_some()
}

/// In a command that is a list, cloud-init turns each word back into text, in Python's spelling.
pub fn check_word(word: &Node) -> Option<Fault> {
    let text = word.text().unwrap_or_default();
    let keeps_its_spelling = match GuestType::of(word) {
        GuestType::Text => return None,
        GuestType::Integer => text
            .parse::<i64>()
            .is_ok_and(|number| number.to_string() == text),
        _ => false,
    };
    let effect = if keeps_its_spelling {
        "cloud-init runs the command, but reports a schema error"
    } else {
        "the command may get another word than this"
    };
    let cause = "the guest does not read this word as text";
    Some(Fault::new(word, cause, "put it in quotes").so(effect))
}
