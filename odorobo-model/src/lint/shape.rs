//! The terms in which our tables describe what cloud-init takes.
//!
//! Wherever several names or words share a row, they are one string with spaces between them.

use crate::diagnostic::Position;
use crate::yaml::Node;

/// What a value may be.
pub enum Shape {
    Any,
    Null,
    Text,
    Boolean,
    False,
    Integer,
    /// Text, a number or a boolean.
    Scalar,
    /// One of these words.
    Word(&'static str),
    /// A list whose items all have this shape.
    List(&'static Shape),
    /// A mapping with these keys, and no others.
    Mapping(&'static [Key]),
    /// The same, for keys that come in groups which several mappings share.
    Grouped(&'static [&'static [Key]]),
    /// As `Mapping`, where cloud-init fails on any other key.
    Exact(&'static [Key]),
    /// A mapping whose keys the user chooses, and whose values all have this shape.
    Named(&'static Shape),
    /// One of several shapes. The value is checked against the first whose type it has.
    Either(&'static [Shape]),
    /// A list or a mapping that must have something in it.
    NotEmpty(&'static Shape),
    /// A form that still works, and what to write instead.
    Deprecated(&'static Shape, &'static str),
    /// A form that works although cloud-init's schema refuses it, and what to write instead.
    OffSchema(&'static Shape, &'static str),
    /// A value that must pass this rule first.
    Ruled(Rule, &'static Shape),
    /// A value whose wrong type or missing key keeps cloud-init from parsing the file.
    Fatal(&'static Shape),
}

/// A list of text.
pub const TEXTS: Shape = Shape::List(&Shape::Text);
/// A list of text that is not empty.
pub const SOME_TEXTS: Shape = Shape::NotEmpty(&TEXTS);
/// A mapping whose content we do not check.
pub const ANY_MAPPING: Shape = Shape::Named(&Shape::Any);
/// A list whose content we do not check.
pub const ANY_LIST: Shape = Shape::List(&Shape::Any);

/// The fix for text that is written where a list belongs.
pub const USE_LIST: &str = "write a list, with `- ` before each item";

/// One or more keys of a mapping.
pub struct Key {
    pub names: &'static str,
    pub shape: Shape,
    pub status: KeyStatus,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyStatus {
    Optional,
    Required,
    /// It still works. The text says what to write instead.
    Deprecated(&'static str),
    /// cloud-init does not know it, but people often write it. The text says what they mean.
    Mistaken(&'static str),
}

pub const fn key(names: &'static str, shape: Shape) -> Key {
    Key {
        names,
        shape,
        status: KeyStatus::Optional,
    }
}

pub const fn required(names: &'static str, shape: Shape) -> Key {
    Key {
        names,
        shape,
        status: KeyStatus::Required,
    }
}

pub const fn deprecated(names: &'static str, shape: Shape, fix: &'static str) -> Key {
    Key {
        names,
        shape,
        status: KeyStatus::Deprecated(fix),
    }
}

pub const fn mistaken(names: &'static str, fix: &'static str) -> Key {
    Key {
        names,
        shape: Shape::Any,
        status: KeyStatus::Mistaken(fix),
    }
}

impl Key {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_ascii_whitespace()
    }

    /// Returns `name` from our table, if this row has it. Messages may show the result, while they
    /// never show a payload's text.
    pub fn find(&self, name: &str) -> Option<&'static str> {
        self.names().find(|own| *own == name)
    }
}

/// Looks for a fault that the value's type does not show. A rule is also called with values of the
/// wrong type, and returns `None` for those that it has nothing to say about.
pub type Rule = fn(&Node) -> Option<Fault>;

/// What a [`Rule`] has found.
pub struct Fault {
    pub at: Position,
    pub cause: &'static str,
    pub effect: Effect,
    pub fix: &'static str,
}

/// The effect of a fault in the guest.
pub enum Effect {
    /// The same as any wrong value in this place.
    Usual,
    /// An effect of its own. The message reads "CAUSE, so EFFECT".
    Known(&'static str),
    /// cloud-init cannot parse the file.
    Fatal,
}

impl Fault {
    /// A fault in `node`, with the usual effect.
    pub fn new(node: &Node, cause: &'static str, fix: &'static str) -> Self {
        Self {
            at: node.at,
            cause,
            effect: Effect::Usual,
            fix,
        }
    }

    /// Gives the fault an effect of its own. The message reads "CAUSE, so EFFECT".
    pub fn so(self, effect: &'static str) -> Self {
        let effect = Effect::Known(effect);
        Self { effect, ..self }
    }

    /// Marks the fault as one that keeps cloud-init from parsing the file.
    pub fn fatal(self) -> Self {
        let effect = Effect::Fatal;
        Self { effect, ..self }
    }
}
