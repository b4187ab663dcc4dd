//! Decodes the tree into serde types, reporting every fault rather than the first.
//!
//! Unknown fields are noted and passed over. Any other fault ends the attempt: its node is set aside,
//! and decoding starts again, until the tree is clean or nothing is left of it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor,
};

use super::{Node, Style, Value, field_path};
use crate::diagnostic::{Diagnostic, Error, ErrorKind, Place, Position};
use crate::text::closest;
use crate::values::Size;

const MAX_FAULTS: usize = 20;

/// The cause and fix for a field that is known but not supported, given its parent's path and its key.
pub type Refusal = fn(parent: &str, key: &str) -> Option<(&'static str, &'static str)>;

pub fn decode<T: DeserializeOwned>(root: &Node, file: &str, refusal: Refusal) -> Result<T, Error> {
    let run = Run {
        file,
        refusal,
        faults: RefCell::default(),
        set_aside: RefCell::default(),
    };
    loop {
        let cursor = Cursor {
            node: root,
            path: String::new(),
            run: &run,
        };
        let fault = match cursor.visit(std::marker::PhantomData::<T>) {
            Ok(value) if run.faults.borrow().is_empty() => return Ok(value),
            Ok(_) => break,
            Err(fault) => fault,
        };
        let (path, at) = fault.place.unwrap_or((String::new(), root.at));
        let explained = fault
            .missing
            .is_some_and(|key| run.is_set_aside(&field_path(&path, key)));
        if !explained {
            run.note(&path, at, fault.cause, fault.fix);
        }
        if path.is_empty()
            || run.faults.borrow().len() >= MAX_FAULTS
            || !run.set_aside.borrow_mut().insert(path)
        {
            break;
        }
    }
    let mut faults = run.faults.into_inner();
    faults.sort_by_key(|fault| fault.place.as_ref().map(|place| place.position));
    Err(Error::from_all(ErrorKind::Invalid, faults))
}

struct Run<'a> {
    file: &'a str,
    refusal: Refusal,
    faults: RefCell<Vec<Diagnostic>>,
    /// Paths whose fault is reported. Their absence is no new fault.
    set_aside: RefCell<HashSet<String>>,
}

impl Run<'_> {
    fn note(&self, path: &str, at: Position, cause: String, fix: Option<String>) {
        let place = Place {
            file: self.file.to_owned(),
            position: Some(at),
            field: path.to_owned(),
        };
        let fault = Diagnostic {
            fix,
            ..Diagnostic::error(cause).at(place)
        };
        let mut faults = self.faults.borrow_mut();
        if faults.len() < MAX_FAULTS && !faults.contains(&fault) {
            faults.push(fault);
        }
    }

    fn is_set_aside(&self, path: &str) -> bool {
        self.set_aside.borrow().contains(path)
    }
}

#[derive(Debug)]
struct Fault {
    cause: String,
    fix: Option<String>,
    missing: Option<&'static str>,
    place: Option<(String, Position)>,
}

impl Fault {
    fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: Some(fix.into()),
            missing: None,
            place: None,
        }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}

/// serde's own messages quote the value, so each is replaced.
impl de::Error for Fault {
    /// A second line is the fix.
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        let (cause, fix) = message
            .split_once('\n')
            .map_or((&*message, None), |(cause, fix)| (cause, Some(fix)));
        Self {
            cause: cause.to_owned(),
            fix: fix.map(str::to_owned),
            missing: None,
            place: None,
        }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new("the wrong kind of value", format!("write {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new("out of range", format!("write {expected}"))
    }

    fn unknown_variant(word: &str, expected: &'static [&'static str]) -> Self {
        Self::new("an unknown value", suggestion(word, expected))
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            missing: Some(key),
            ..Self::new(format!("`{key}` is missing"), format!("add `{key}` here"))
        }
    }
}

fn suggestion(word: &str, expected: &[&'static str]) -> String {
    match closest(word, expected.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", expected.join(", ")),
    }
}

/// Whether the last thing in `node` is a block of text, which a badly indented line may belong to.
fn ends_in_block(node: &Node) -> bool {
    match &node.value {
        Value::Scalar(_, style) => matches!(style, Style::Literal | Style::Folded),
        Value::List(items) => items.last().is_some_and(ends_in_block),
        Value::Map(entries) => entries.iter().any(|(_, value)| ends_in_block(value)),
    }
}

struct Cursor<'a> {
    node: &'a Node,
    path: String,
    run: &'a Run<'a>,
}

impl<'a> Cursor<'a> {
    fn visit<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self).map_err(|mut fault| {
            fault
                .place
                .get_or_insert_with(|| (self.path.clone(), self.node.at));
            fault
        })
    }

    fn child(&self, node: &'a Node, path: String) -> Option<Self> {
        (!self.run.is_set_aside(&path)).then_some(Self {
            node,
            path,
            run: self.run,
        })
    }

    fn mismatch(&self, wanted: &str) -> Fault {
        let found = match self.node.value {
            _ if self.node.is_null() => "no value",
            Value::Scalar(..) => "other text",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        Fault::new(
            format!("expected {wanted}, found {found}"),
            format!("write {wanted} here"),
        )
    }

    fn text(&self) -> Result<&'a str, Fault> {
        self.node
            .text()
            .filter(|_| !self.node.is_null())
            .ok_or_else(|| self.mismatch("text"))
    }

    fn entries(&self) -> Result<&'a [(Node, Node)], Fault> {
        self.node
            .entries()
            .or(self.node.is_null().then_some(&[]))
            .ok_or_else(|| self.mismatch("a mapping"))
    }

    fn fields(&self, wanted: impl Fn(&str) -> bool) -> Result<Fields<'a>, Fault> {
        let entries = self.entries()?.iter().filter_map(|(key, value)| {
            let key = key.text().filter(|key| wanted(key))?;
            Some((key, self.child(value, field_path(&self.path, key))?))
        });
        Ok(Fields {
            entries: entries.collect::<Vec<_>>().into_iter(),
            value: None,
        })
    }

    fn note_unknown_fields(&self, fields: &'static [&'static str]) -> Result<(), Fault> {
        let mut after_block = false;
        for (key, value) in self.entries()? {
            let name = key.text().unwrap_or_default();
            if fields.contains(&name) {
                after_block = ends_in_block(value);
                continue;
            }
            let path = field_path(&self.path, name);
            let near = closest(name, fields.iter().copied());
            let mut explained = Vec::from_iter(near);
            if let Some((cause, fix)) = (self.run.refusal)(&self.path, name) {
                if value.is_null() {
                    continue;
                }
                self.run.note(&path, key.at, cause.into(), Some(fix.into()));
                explained.extend(fields);
            } else if after_block && near.is_none() {
                // It may be a line of a payload, so it is not named.
                let fix = format!(
                    "indent it if it belongs to the text above; or {}",
                    suggestion(name, fields)
                );
                self.run
                    .note(&self.path, key.at, "unknown field".into(), Some(fix));
            } else {
                self.run.note(
                    &path,
                    key.at,
                    "unknown field".into(),
                    Some(suggestion(name, fields)),
                );
            }
            let absent = explained
                .into_iter()
                .filter(|field| self.node.get(field).is_none());
            self.run
                .set_aside
                .borrow_mut()
                .extend(absent.map(|field| field_path(&self.path, field)));
        }
        Ok(())
    }
}

macro_rules! integers {
    ($($method:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let number = self.node.text().and_then(|text| text.replace('_', "").parse::<i128>().ok());
            let number = number.ok_or_else(|| self.mismatch("a whole number"))?;
            let fix = || format!("write a number from {} to {}", <$type>::MIN, <$type>::MAX);
            visitor.visit_i64(<$type>::try_from(number).map_err(|_| Fault::new("out of range", fix()))?.into())
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Cursor<'_> {
    type Error = Fault;

    integers!(deserialize_u16 u16, deserialize_u32 u32, deserialize_i64 i64);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Scalar(..) => self.deserialize_str(visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text()? {
            text if text.contains('\0') => Err(Fault::new("holds a NUL character", "remove it")),
            text => visitor.visit_str(text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(
            self.node
                .boolean()
                .ok_or_else(|| self.mismatch("true or false"))?,
        )
    }

    /// Only a written `null` is absence: a bare `vsock:` asks for a device.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() && self.node.plain() != Some("") {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = self
            .node
            .items()
            .or(self.node.is_null().then_some(&[]))
            .ok_or_else(|| self.mismatch("a list"))?;
        let items = items
            .iter()
            .enumerate()
            .filter_map(|(index, item)| self.child(item, format!("{}[{index}]", self.path)));
        visitor.visit_seq(Items(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(self.fields(|_| true)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.note_unknown_fields(fields)?;
        visitor.visit_map(self.fields(|key| fields.contains(&key))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.node.entries() {
            Some([_]) => visitor.visit_enum(de::value::MapAccessDeserializer::new(
                self.fields(|_| true)?,
            )),
            _ => visitor.visit_enum(self.text()?.into_deserializer()),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == Size::SERDE_NAME {
            return self.deserialize_string(visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Cursor<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.0.next().map(|item| item.visit(seed)).transpose()
    }
}

struct Fields<'a> {
    entries: std::vec::IntoIter<(&'a str, Cursor<'a>)>,
    value: Option<Cursor<'a>>,
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let Some((key, value)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Some(value);
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.value
            .take()
            .ok_or_else(|| de::Error::custom("a value without a key"))?
            .visit(seed)
    }
}
