//! The type that PyYAML gives a value. PyYAML follows YAML 1.1, in which many unquoted words are
//! booleans, numbers or dates.

use super::node::{Node, Value};

/// What a value is to cloud-init.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestType {
    /// Nothing was written, or `null`.
    Null,
    /// `true`, `no`, `off` and their like.
    Boolean(bool),
    /// A whole number, in any base.
    Integer,
    /// A number with a decimal point.
    Fraction,
    /// A date, perhaps with a time.
    Date,
    /// Any other scalar.
    Text,
    /// A list.
    List,
    /// A mapping.
    Mapping,
}

impl GuestType {
    /// The type of `node`.
    pub fn of(node: &Node) -> Self {
        match &node.value {
            Value::List(_) => Self::List,
            Value::Map(_) => Self::Mapping,
            Value::Removed => Self::of_unquoted(""),
            Value::Scalar(..) => node.plain().map_or(Self::Text, Self::of_unquoted),
        }
    }

    fn of_unquoted(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => return Self::Null,
            "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
                return Self::Boolean(true);
            }
            "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
                return Self::Boolean(false);
            }
            _ => {}
        }
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return Self::Text;
        }
        if is_integer(unsigned) {
            Self::Integer
        } else if is_fraction(unsigned) {
            Self::Fraction
        } else if is_date(text) {
            Self::Date
        } else {
            Self::Text
        }
    }

    /// What a message calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "empty",
            Self::Boolean(_) => "a boolean",
            Self::Integer => "a number",
            Self::Fraction => "a fraction",
            Self::Date => "a date",
            Self::Text => "text",
            Self::List => "a list",
            Self::Mapping => "a mapping",
        }
    }
}

fn is_digits(text: &str, radix: u32) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_digit(radix) || c == '_')
}

fn is_integer(text: &str) -> bool {
    if let Some(digits) = text.strip_prefix("0x") {
        return is_digits(digits, 16);
    }
    if let Some(digits) = text.strip_prefix("0b") {
        return is_digits(digits, 2);
    }
    if text.starts_with('0') {
        return is_digits(text, 8);
    }
    // `22:30` is a number in base 60.
    let mut groups = text.split(':');
    let is_below_60 =
        |group: &str| matches!(group.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    groups.next().is_some_and(|first| is_digits(first, 10)) && groups.all(is_below_60)
}

fn is_fraction(text: &str) -> bool {
    let has_signed_exponent = text.contains(['+', '-']);
    let is_number = text.replace('_', "").parse::<f64>().is_ok();
    is_number && text.contains('.') && (has_signed_exponent || !text.contains(['e', 'E']))
}

fn is_date(text: &str) -> bool {
    let (day, time) = text.split_once(['T', ' ']).unwrap_or((text, "0:00:00"));
    let lengths: Vec<usize> = day.split('-').map(str::len).collect();
    let has_time = time.starts_with(|c: char| c.is_ascii_digit()) && time.matches(':').count() >= 2;
    lengths == [4, 2, 2] && day.split('-').all(|number| is_digits(number, 10)) && has_time
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer is that of PyYAML 6.
    #[test]
    fn unquoted_text_has_the_type_that_pyyaml_gives_it() {
        for (expected, texts) in [
            (GuestType::Boolean(false), "no Off FALSE"),
            (
                GuestType::Integer,
                "0 -5 +5 0644 1_000 0x1f 0b11 22:30 2222:22",
            ),
            (GuestType::Fraction, "1.10 .5 1. 1.0e+3"),
            (GuestType::Date, "2038-01-19 2038-01-19T03:14:07Z"),
            (
                GuestType::Text,
                "n oFf 089 0o644 1e5 1.0e3 1.2.3 8080:80 02:30 2038-1-19 10G ++5 . inf",
            ),
        ] {
            for text in texts.split(' ') {
                assert_eq!(GuestType::of_unquoted(text), expected, "{text}");
            }
        }
    }
}
