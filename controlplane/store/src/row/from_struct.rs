//! Making a row of a struct's fields.

use serde::ser::{Error as _, Impossible, SerializeStruct};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::Row;

impl SerializeStruct for Row {
    type Ok = Self;
    type Error = Error;

    fn serialize_field<T: ?Sized + Serialize>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        let value = serde_json::to_value(value)?;
        self.0.extend((!value.is_null()).then(|| (name.into(), value)));
        Ok(())
    }

    fn end(self) -> Result<Self, Error> {
        Ok(self)
    }
}

macro_rules! refuse {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $answer:ty;)*) => {$(
        fn $method $(<$generic: ?Sized + Serialize>)? (self, $(_: $argument),*) -> Result<$answer, Error> {
            Err(Error::custom("only a struct is a row"))
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<Row, Error>;

impl Serializer for Row {
    type Ok = Self;
    type Error = Error;
    type SerializeStruct = Self;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStructVariant = Never;

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    refuse! {
        serialize_bool(bool) -> Self; serialize_char(char) -> Self; serialize_str(&str) -> Self;
        serialize_i8(i8) -> Self; serialize_i16(i16) -> Self; serialize_i32(i32) -> Self; serialize_i64(i64) -> Self;
        serialize_u8(u8) -> Self; serialize_u16(u16) -> Self; serialize_u32(u32) -> Self; serialize_u64(u64) -> Self;
        serialize_f32(f32) -> Self; serialize_f64(f64) -> Self; serialize_bytes(&[u8]) -> Self;
        serialize_none() -> Self; serialize_some<T>(&T) -> Self;
        serialize_unit() -> Self; serialize_unit_struct(Name) -> Self; serialize_unit_variant(Name, u32, Name) -> Self;
        serialize_newtype_struct<T>(Name, &T) -> Self; serialize_newtype_variant<T>(Name, u32, Name, &T) -> Self;
        serialize_seq(Option<usize>) -> Never; serialize_map(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never; serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}
