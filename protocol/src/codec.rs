//! Protobuf, with a bound on [what a request may unfold into](crate::unfolding).

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::LazyLock;

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message, Name};
use prost_types::FileDescriptorSet;
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

use crate::unfolding::{FIELDS_MAX as ALL_FIELDS_MAX, MESSAGES_MAX as FIELDS_MAX, take_memory};

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::read);

#[derive(Default)]
struct Schema {
    /// Only these are bounded. A client trusts its server, whose pages are cut by their bytes.
    requests: HashSet<String>,
    /// For each message, the types of the fields that have one. No message holds its own kind.
    inner: HashMap<String, HashMap<u32, String>>,
}

impl Schema {
    fn read() -> Self {
        let mut schema = Self::default();
        let name = |name: &str| name.strip_prefix('.').map(str::to_owned);
        for file in FileDescriptorSet::decode(crate::DESCRIPTORS).unwrap_or_default().file {
            let methods = file.service.iter().flat_map(|service| &service.method);
            schema.requests.extend(methods.filter_map(|method| name(method.input_type())));
            for message in &file.message_type {
                let typed = message.field.iter().filter_map(|field| {
                    Some((field.number().cast_unsigned(), name(field.type_name())?))
                });
                let full_name = format!("{}.{}", file.package(), message.name());
                schema.inner.insert(full_name, typed.collect());
            }
        }
        schema
    }
}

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
        let malformed = |error: DecodeError| Status::invalid_argument(error.to_string());
        if let Some(request) = SCHEMA.requests.get(&U::full_name()) {
            let (own, all) = count_fields(&bytes, request).map_err(malformed)?;
            if own > FIELDS_MAX || all > ALL_FIELDS_MAX {
                let most = if own > FIELDS_MAX { FIELDS_MAX } else { ALL_FIELDS_MAX };
                return Err(Status::invalid_argument(format!(
                    "the message has over {most} fields"
                )));
            }
            take_memory(own, all).map_err(Status::resource_exhausted)?;
        }
        U::decode(bytes).map(Some).map_err(malformed)
    }
}

/// A message's own fields, and those with all that are inside them. A malformed one must not go on
/// to prost, which decodes all of a field before it notices that the field overruns its parent.
fn count_fields(mut bytes: &[u8], message: &str) -> Result<(usize, usize), DecodeError> {
    let types = SCHEMA.inner.get(message);
    let (mut own, mut inside) = (0, 0);
    while !bytes.is_empty() {
        let (number, kind) = decode_key(&mut bytes)?;
        let mut field = bytes;
        skip_field(kind, number, &mut bytes, DecodeContext::default())?;
        own += 1;
        if let Some(inner) = types.and_then(|types| types.get(&number))
            && kind == WireType::LengthDelimited
        {
            decode_varint(&mut field)?;
            inside += count_fields(&field[..field.len() - bytes.len()], inner)?.1;
        }
    }
    Ok((own, own + inside))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{BatchCreateLinksRequest, ListLinksResponse, NewLink, Rule};

    #[test]
    fn fields_count_at_every_depth_and_text_is_never_taken_for_them() {
        let rule = Rule { countries: vec![String::new(); 3], ..Rule::default() };
        let link = NewLink { url: "h".repeat(1000), rules: vec![rule; 2], ..NewLink::default() };
        let batch = BatchCreateLinksRequest { links: vec![link; 5], idempotency_key: None };
        let counts = count_fields(&batch.encode_to_vec(), &BatchCreateLinksRequest::full_name());
        assert_eq!(counts, Ok((5, 5 * (1 + 1 + 2 * (1 + 3)))));
    }

    #[test]
    fn a_field_that_overruns_its_parent_is_not_left_uncounted() {
        let link = NewLink { rules: vec![Rule::default()], ..NewLink::default() };
        let batch = BatchCreateLinksRequest { links: vec![link], idempotency_key: None };
        let mut bytes = batch.encode_to_vec();
        // The rule now claims the two bytes after its link, which are also a second, empty link.
        *bytes.last_mut().unwrap() = 2;
        bytes.extend([0x0a, 0]);
        assert!(count_fields(&bytes, &BatchCreateLinksRequest::full_name()).is_err());
    }

    #[test]
    fn calls_are_bounded_and_pages_are_not() {
        assert!(SCHEMA.requests.contains(&BatchCreateLinksRequest::full_name()));
        assert!(!SCHEMA.requests.contains(&ListLinksResponse::full_name()));
    }

    #[test]
    fn no_message_holds_its_own_kind() {
        fn is_shallow(message: &str, depth: usize) -> bool {
            let mut inner = SCHEMA.inner.get(message).into_iter().flat_map(HashMap::values);
            depth < 10 && inner.all(|inner| is_shallow(inner, depth + 1))
        }
        assert!(
            SCHEMA.inner.len() > 50 && SCHEMA.inner.keys().all(|message| is_shallow(message, 0))
        );
    }
}
