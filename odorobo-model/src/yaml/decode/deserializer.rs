//! Presents a node of the tree to serde, as whatever type serde asks for.

use std::fmt::Display;
use std::iter::Enumerate;
use std::slice;
use std::str::FromStr;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::error::DecodeError;
use super::log::FaultLog;
use super::unknown_fields::{UnsupportedFields, log_unknown_fields};
use crate::values::{Invalid, Size};
use crate::yaml::node::{Node, Value, field_path, item_path};

type Result<T> = std::result::Result<T, DecodeError>;

pub struct NodeDeserializer<'a> {
    node: &'a Node,
    path: String,
    log: &'a FaultLog<'a>,
    unsupported: UnsupportedFields,
}

impl<'a> NodeDeserializer<'a> {
    pub fn for_root(root: &'a Node, log: &'a FaultLog<'a>, unsupported: UnsupportedFields) -> Self {
        Self {
            node: root,
            path: String::new(),
            log,
            unsupported,
        }
    }

    /// Decodes the node. An error gets this node's place, unless a node within it gave its own.
    pub fn decode<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value> {
        let mut result = seed.deserialize(self);
        if let Err(DecodeError(error)) = &mut result
            && error.place.is_none()
        {
            error.place = Some((self.path.clone(), self.node.spot()));
        }
        result
    }

    /// The deserializer for a node within this one, or `None` if that node is skipped.
    fn child(&self, node: &'a Node, path: String) -> Option<Self> {
        if self.log.is_skipped(&path) {
            return None;
        }
        Some(Self {
            node,
            path,
            log: self.log,
            unsupported: self.unsupported,
        })
    }

    fn expected(&self, wanted: &str) -> DecodeError {
        let found = match self.node.value {
            Value::Removed => "no value",
            Value::Scalar(..) if self.node.is_null() => "no value",
            Value::Scalar(..) => "other text",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        DecodeError::new(
            format!("expected {wanted}, found {found}"),
            format!("write {wanted} here"),
        )
    }

    fn text(&self) -> Result<&'a str> {
        match self.node.text() {
            Some(text) if !self.node.is_null() => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    /// Reads an integer of the type whose bounds are `min` and `max`.
    fn integer<T: FromStr + TryFrom<i128> + Display>(&self, min: T, max: T) -> Result<T> {
        let digits = self.node.text().unwrap_or_default().replace('_', "");
        if let Ok(number) = digits.parse() {
            return Ok(number);
        }
        // A wider type tells a number that does not fit from text that is no number.
        let Ok(wide) = digits.parse::<i128>() else {
            return Err(self.expected("a whole number"));
        };
        T::try_from(wide).map_err(|_| {
            let fix = format!("write a number from {min} to {max}");
            DecodeError::new("out of range", fix)
        })
    }

    /// The items of a list. A null counts as an empty list.
    fn items(&self) -> Result<&'a [Node]> {
        if self.node.is_null() {
            return Ok(&[]);
        }
        self.node.items().ok_or_else(|| self.expected("a list"))
    }

    /// The entries of a mapping. A null counts as an empty mapping.
    fn entries(&self) -> Result<&'a [(Node, Node)]> {
        if self.node.is_null() {
            return Ok(&[]);
        }
        let entries = self.node.entries();
        entries.ok_or_else(|| self.expected("a mapping"))
    }

    /// Offers serde the entries that are not skipped, and whose key passes `is_wanted`.
    fn entry_access(&self, is_wanted: impl Fn(&str) -> bool) -> Result<EntryAccess<'a>> {
        let mut entries = Vec::new();
        for (key, value) in self.entries()? {
            let key = key.text().unwrap_or_default();
            if is_wanted(key)
                && !matches!(value.value, Value::Removed)
                && let Some(value) = self.child(value, field_path(&self.path, key))
            {
                entries.push((key, value));
            }
        }
        Ok(EntryAccess {
            remaining: entries.into_iter(),
            next_value: None,
        })
    }
}

/// Defines the method by which serde asks for one integer type.
macro_rules! deserialize_integer {
    ($type:ty, $deserialize:ident, $visit:ident) => {
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.integer(<$type>::MIN, <$type>::MAX)?)
        }
    };
}

impl<'de> de::Deserializer<'de> for &NodeDeserializer<'_> {
    type Error = DecodeError;

    deserialize_integer!(u8, deserialize_u8, visit_u8);
    deserialize_integer!(u16, deserialize_u16, visit_u16);
    deserialize_integer!(u32, deserialize_u32, visit_u32);
    deserialize_integer!(u64, deserialize_u64, visit_u64);
    deserialize_integer!(u128, deserialize_u128, visit_u128);
    deserialize_integer!(i8, deserialize_i8, visit_i8);
    deserialize_integer!(i16, deserialize_i16, visit_i16);
    deserialize_integer!(i32, deserialize_i32, visit_i32);
    deserialize_integer!(i64, deserialize_i64, visit_i64);
    deserialize_integer!(i128, deserialize_i128, visit_i128);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.value {
            Value::Scalar(..) | Value::Removed => self.deserialize_str(visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.text()?)
    }

    /// Strings become paths and program arguments, and neither can hold a NUL.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = self.text()?;
        if text.contains('\0') {
            return Err(de::Error::custom(Invalid::HOLDS_NUL));
        }
        visitor.visit_str(text)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.boolean() {
            Some(value) => visitor.visit_bool(value),
            None => Err(self.expected("true or false")),
        }
    }

    /// Only a null that is written out means `None`, because a bare `vsock:` asks for a device.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_bare_key = self.node.plain() == Some("");
        if self.node.is_null() && !is_bare_key {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(ItemAccess {
            list: self,
            remaining: self.items()?.iter().enumerate(),
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.entry_access(|_| true)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        log_unknown_fields(self.node, &self.path, fields, self.unsupported, self.log);
        visitor.visit_map(self.entry_access(|key| fields.contains(&key))?)
    }

    /// A variant is its name alone, or a mapping whose one key is its name.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let Some([_]) = self.node.entries() {
            let entry = self.entry_access(|_| true)?;
            return visitor.visit_enum(MapAccessDeserializer::new(entry));
        }
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == Size::SERDE_NAME {
            return self.deserialize_string(visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

/// Hands serde the items of a list that are not skipped.
struct ItemAccess<'a> {
    list: &'a NodeDeserializer<'a>,
    remaining: Enumerate<slice::Iter<'a, Node>>,
}

impl<'de> de::SeqAccess<'de> for ItemAccess<'_> {
    type Error = DecodeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        for (index, node) in &mut self.remaining {
            if let Some(item) = self.list.child(node, item_path(&self.list.path, index)) {
                return item.decode(seed).map(Some);
            }
        }
        Ok(None)
    }
}

/// Hands serde the entries of a mapping: first a key, and then its value.
struct EntryAccess<'a> {
    remaining: std::vec::IntoIter<(&'a str, NodeDeserializer<'a>)>,
    next_value: Option<NodeDeserializer<'a>>,
}

impl<'de> de::MapAccess<'de> for EntryAccess<'_> {
    type Error = DecodeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((key, value)) = self.remaining.next() else {
            return Ok(None);
        };
        self.next_value = Some(value);
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        match self.next_value.take() {
            Some(value) => value.decode(seed),
            None => Err(de::Error::custom("a value without a key")),
        }
    }
}
