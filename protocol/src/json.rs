//! Where JSON says what protobuf cannot: null as distinct from absent, and free-form objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

type Read<'de, T, D> = Result<T, <D as Deserializer<'de>>::Error>;

pub(crate) fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Read<'de, Option<T>, D> {
    T::deserialize(from).map(Some)
}

pub(crate) fn null_is_default<'de, D, T>(from: D) -> Read<'de, T, D>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(from).map(Option::unwrap_or_default)
}

pub(crate) fn null_clears<'de, D, T>(from: D) -> Read<'de, Option<T>, D>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    null_is_default(from).map(Some)
}

pub(crate) fn nulls_clear<'de, D: Deserializer<'de>>(
    from: D,
) -> Read<'de, BTreeMap<String, String>, D> {
    let given = BTreeMap::<String, Option<String>>::deserialize(from)?;
    Ok(given.into_iter().map(|(name, text)| (name, text.unwrap_or_default())).collect())
}

pub(crate) fn null_is_now<'de, D: Deserializer<'de>>(from: D) -> Read<'de, Option<String>, D> {
    Ok(Option::deserialize(from)?.or_else(|| Some("now".into())))
}

pub(crate) fn null_is_never<'de, D: Deserializer<'de>>(from: D) -> Read<'de, Option<String>, D> {
    Ok(Option::deserialize(from)?.or_else(|| Some("never".into())))
}

/// Keeps the caller's own text, so that no number is rounded on the way.
pub(crate) fn object_as_text<'de, D: Deserializer<'de>>(from: D) -> Read<'de, Option<String>, D> {
    let raw = Option::<Box<RawValue>>::deserialize(from)?;
    Ok(Some(raw.as_ref().map_or("{}", |raw| raw.get()).into()))
}

pub(crate) fn text_as_object<S: Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(text).map_err(serde::ser::Error::custom)?.serialize(to)
}

pub(crate) fn some_text_as_object<S: Serializer>(
    text: &Option<String>,
    to: S,
) -> Result<S::Ok, S::Error> {
    text_as_object(text.as_deref().unwrap_or("{}"), to)
}
