//! Shortens text from a guest, so that it fits in a message.

const MAX_CHARACTERS: usize = 500;

pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
