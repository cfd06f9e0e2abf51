//! Protobuf, with a bound on what a message may unfold into. Two bytes on the wire can be an
//! element of a list that takes hundreds in memory.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::LazyLock;

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{Message, Name};
use prost_types::FileDescriptorSet;
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

/// Well above the deltas in one update of the feed.
const FIELDS_MAX: usize = 65_536;
/// With those of the messages inside it: 500 for each link of a full batch.
const ALL_FIELDS_MAX: usize = 8 * FIELDS_MAX;

/// For each message, the types of the fields that have one. No message holds its own kind.
static INNER: LazyLock<HashMap<String, HashMap<u32, String>>> = LazyLock::new(|| {
    let mut inner = HashMap::new();
    for file in FileDescriptorSet::decode(crate::DESCRIPTORS).unwrap_or_default().file {
        for message in &file.message_type {
            let typed = message.field.iter().filter_map(|field| {
                let name = field.type_name.as_ref()?.strip_prefix('.')?;
                Some((field.number().cast_unsigned(), name.to_owned()))
            });
            inner.insert(format!("{}.{}", file.package(), message.name()), typed.collect());
        }
    }
    inner
});

pub(crate) struct Bounded<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Bounded<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Name + Default + 'static> Codec for Bounded<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Self;

    fn encoder(&mut self) -> ProstEncoder<T> {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<T, U: Name + Default> Decoder for Bounded<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        let (own, all) = count_fields(&bytes, &U::full_name());
        if own > FIELDS_MAX || all > ALL_FIELDS_MAX {
            let most = if own > FIELDS_MAX { FIELDS_MAX } else { ALL_FIELDS_MAX };
            return Err(Status::invalid_argument(format!("the message has over {most} fields")));
        }
        U::decode(bytes).map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}

/// A message's own fields, and those with all that are inside them. It stops where decoding would fail.
fn count_fields(mut bytes: &[u8], message: &str) -> (usize, usize) {
    let types = INNER.get(message);
    let (mut own, mut inside) = (0, 0);
    while let Ok((number, kind)) = decode_key(&mut bytes) {
        let mut field = bytes;
        if skip_field(kind, number, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
        own += 1;
        if let Some(inner) = types.and_then(|types| types.get(&number))
            && kind == WireType::LengthDelimited
            && decode_varint(&mut field).is_ok()
        {
            inside += count_fields(&field[..field.len() - bytes.len()], inner).1;
        }
    }
    (own, own + inside)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{BatchCreateLinksRequest, NewLink, Rule};

    #[test]
    fn fields_count_at_every_depth_and_text_is_never_taken_for_them() {
        let rule = Rule { countries: vec![String::new(); 3], ..Rule::default() };
        let link = NewLink { url: "h".repeat(1000), rules: vec![rule; 2], ..NewLink::default() };
        let batch = BatchCreateLinksRequest { links: vec![link; 5], idempotency_key: None };
        let counts = count_fields(&batch.encode_to_vec(), &BatchCreateLinksRequest::full_name());
        assert_eq!(counts, (5, 5 * (1 + 1 + 2 * (1 + 3))));
    }

    #[test]
    fn no_message_holds_its_own_kind() {
        fn is_shallow(message: &str, depth: usize) -> bool {
            let mut inner = INNER.get(message).into_iter().flat_map(HashMap::values);
            depth < 10 && inner.all(|inner| is_shallow(inner, depth + 1))
        }
        assert!(INNER.len() > 50 && INNER.keys().all(|message| is_shallow(message, 0)));
    }
}
