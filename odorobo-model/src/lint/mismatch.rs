//! Decides whether a value has the type of a [`Shape`], and words the finding where it has not.

use super::shape::Shape;
use crate::text::closest;
use crate::yaml::{GuestType, Node};

impl Shape {
    /// Whether `node` has this shape's type, and is one of its words if it has any. What is within
    /// a list or a mapping does not count.
    pub fn admits(&self, node: &Node) -> bool {
        let found = GuestType::of(node);
        match self {
            Self::Any => true,
            Self::Null => found == GuestType::Null,
            Self::Text => found == GuestType::Text,
            Self::Boolean => matches!(found, GuestType::Boolean(_)),
            Self::False => found == GuestType::Boolean(false),
            Self::Integer => found == GuestType::Integer,
            Self::Scalar => node.text().is_some() && found != GuestType::Null,
            Self::Word(words) => {
                let mut words = words.split_ascii_whitespace();
                found == GuestType::Text && words.any(|word| node.text() == Some(word))
            }
            Self::List(_) => found == GuestType::List,
            Self::Mapping(_) | Self::Grouped(_) | Self::Exact(_) | Self::Named(_) => {
                found == GuestType::Mapping
            }
            Self::Either(shapes) => shapes.iter().any(|shape| shape.admits(node)),
            Self::NotEmpty(shape)
            | Self::Deprecated(shape, _)
            | Self::OffSchema(shape, _)
            | Self::Ruled(_, shape)
            | Self::Fatal(shape) => shape.admits(node),
        }
    }

    /// Collects the simple shapes that a message can recommend for a value of this shape. Null and
    /// deprecated forms are left out.
    fn add_choices<'a>(&'a self, choices: &mut Vec<&'a Self>) {
        match self {
            Self::Either(shapes) => {
                for shape in *shapes {
                    shape.add_choices(choices);
                }
            }
            Self::NotEmpty(shape) | Self::Ruled(_, shape) | Self::Fatal(shape) => {
                shape.add_choices(choices);
            }
            Self::Null | Self::Deprecated(..) | Self::OffSchema(..) => {}
            _ => choices.push(self),
        }
    }

    /// What a plain shape is called, and how a value of it is written.
    fn name_and_advice(&self) -> (String, &'static str) {
        let (name, advice) = match self {
            Self::Word(words) => {
                let words: Vec<_> = words.split_ascii_whitespace().collect();
                return (format!("`{}`", words.join("`, `")), "write one of those");
            }
            Self::Text | Self::Scalar => ("text", "write one value, in quotes"),
            Self::Boolean | Self::False => ("a boolean", "write true or false, without quotes"),
            Self::Integer => ("a whole number", "write its digits alone, without quotes"),
            Self::List(_) => ("a list", "put each item on a line of its own, after `- `"),
            _ => (
                "a mapping",
                "write indented `key: value` lines, without `- `",
            ),
        };
        (name.to_owned(), advice)
    }
}

/// The cause and the fix for a `node` that `shape` does not admit. `subject` names its key.
pub fn explain(node: &Node, shape: &Shape, subject: &str) -> (String, String) {
    let found = GuestType::of(node);
    let mut choices = Vec::new();
    shape.add_choices(&mut choices);

    let takes_text = choices.iter().any(|choice| matches!(choice, Shape::Text));
    if takes_text && node.text().is_some() && !node.is_null() {
        let cause = format!(
            "the guest does not read this as text, but as {}",
            found.name()
        );
        return (cause, "put it in quotes".into());
    }

    let (names, advice): (Vec<_>, Vec<_>) = choices
        .iter()
        .map(|choice| choice.name_and_advice())
        .unzip();
    let mut words = Vec::new();
    for choice in &choices {
        if let Shape::Word(more) = choice {
            words.extend(more.split_ascii_whitespace());
        }
    }
    let mut cause = format!("{subject} takes {}", names.join(" or "));
    if found == GuestType::Text && !words.is_empty() {
        cause.push_str(", and has another word");
    } else {
        cause.push_str(&format!(", and is {}", found.name()));
    }

    let fix = if node.is_null() {
        "give it a value, in quotes if that starts with `#`; or remove it".to_owned()
    } else if let Some(meant) = node.text().and_then(|text| closest(text, words)) {
        format!("did you mean `{meant}`?")
    } else {
        advice.first().copied().unwrap_or("remove it").to_owned()
    };
    (cause, fix)
}
