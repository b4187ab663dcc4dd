//! Reads simple values, such as booleans, integers and lists, as Proxmox reads them.

use std::ops::RangeInclusive;

/// Returns the number in a key such as `scsi3`, if the key is `stem` and a number below `count`.
pub fn key_index(key: &str, stem: &str, count: u32) -> Option<u32> {
    let digits = key.strip_prefix(stem)?;
    let index: u32 = digits.parse().ok()?;
    // `scsi03` and `scsi+3` parse too, but Proxmox has no such keys.
    if index >= count || index.to_string() != digits {
        return None;
    }
    Some(index)
}

/// Whether the text is fit to name an option or a snapshot: letters, digits, `-` and `_`.
pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

/// Reads a boolean in any of Proxmox's spellings.
pub fn parse_boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err("is neither 0 nor 1".into()),
    }
}

/// Reads a number that is written in digits alone and lies within `range`.
pub fn parse_integer(text: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    if let Ok(number) = text.parse()
        && !text.starts_with('+')
        && range.contains(&number)
    {
        return Ok(number);
    }
    Err(format!(
        "is not a whole number from {} to {}",
        range.start(),
        range.end()
    ))
}

/// Splits a list at semicolons, commas and whitespace.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ';' || c == ',' || c.is_whitespace())
        .filter(|item| !item.is_empty())
}

/// Removes one pair of double quotes from around free text, if it has them.
pub fn unquote(text: &str) -> &str {
    text.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_is_digits_alone_and_within_its_range() {
        assert_eq!(parse_integer("07", 1..=9), Ok(7));
        for text in ["+7", "7.0", "0", "10", "", "99999999999"] {
            assert!(parse_integer(text, 1..=9).is_err(), "{text}");
        }
    }

    #[test]
    fn the_number_in_a_key_has_one_spelling_and_a_limit() {
        assert_eq!(key_index("net3", "net", 32), Some(3));
        assert_eq!(key_index("net31", "net", 32), Some(31));
        for key in ["net03", "net+3", "net32", "net"] {
            assert_eq!(key_index(key, "net", 32), None, "{key}");
        }
    }
}
