//! Cuts a guest's text to a length that a message can carry.

const MAX_CHARACTERS: usize = 500;

pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
