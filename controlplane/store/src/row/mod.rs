//! A row without a type.

mod from_struct;

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;

use serde::de::value::MapDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, forward_to_deserialize_any};
use serde_json::Value;

/// Enough for a link's.
const USUAL_FIELDS: usize = 14;

type Name = Cow<'static, str>;

/// A row's fields by name, its two keys among them. A field without a value is left out.
///
/// It is a JSON object, but in a list and with borrowed names, since a map would double what reading
/// or writing a link allocates.
#[derive(Clone, Debug)]
pub struct Row(Vec<(Name, Value)>);

impl Row {
    /// The value of a field.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.iter().find(|&(name, _)| name == field).map(|(_, value)| value)
    }

    /// Sets a field.
    pub fn insert(&mut self, field: impl Into<Name>, value: Value) {
        let field = field.into();
        match self.0.iter_mut().find(|(name, _)| *name == field) {
            Some((_, held)) => *held = value,
            None => self.0.push((field, value)),
        }
    }

    /// Takes a field out.
    pub fn remove(&mut self, field: &str) -> Option<Value> {
        self.0.iter().position(|(name, _)| name == field).map(|at| self.0.remove(at).1)
    }

    /// Its fields, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }
}

impl Default for Row {
    fn default() -> Self {
        Self(Vec::with_capacity(USUAL_FIELDS))
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}

/// A field that is missing is null.
impl Index<&str> for Row {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        self.get(field).unwrap_or(&Value::Null)
    }
}

impl<N: Into<Name>> Extend<(N, Value)> for Row {
    fn extend<I: IntoIterator<Item = (N, Value)>>(&mut self, fields: I) {
        fields.into_iter().for_each(|(name, value)| self.insert(name, value));
    }
}

impl<N: Into<Name>> FromIterator<(N, Value)> for Row {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(fields: I) -> Self {
        let mut row = Self::default();
        row.extend(fields);
        row
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        /// Far more than any table has. Finding each name among so many is quick.
        const FIELDS_MAX: usize = 256;
        while let Some((name, value)) = fields.next_entry::<String, _>()? {
            if self.0.len() == FIELDS_MAX {
                return Err(serde::de::Error::custom("a row has too many fields"));
            }
            self.insert(name, value);
        }
        Ok(self)
    }
}

/// So that a type can be decoded from it.
impl<'de> Deserializer<'de> for &'de Row {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        MapDeserializer::new(self.iter()).deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
