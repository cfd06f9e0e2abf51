//! Protobuf, with a bound on what a message may unfold into. Two bytes on the wire can be an
//! element of a list that takes hundreds in memory.

use std::marker::PhantomData;

use prost::Message;
use prost::bytes::Buf;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

/// Well above the deltas in one update of the feed.
const FIELDS_MAX: usize = 65_536;

pub(crate) struct Bounded<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Bounded<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> Codec for Bounded<T, U> {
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

impl<T, U: Message + Default> Decoder for Bounded<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        let mut rest = &bytes[..];
        let fields = std::iter::from_fn(|| {
            let (tag, kind) = decode_key(&mut rest).ok()?;
            skip_field(kind, tag, &mut rest, DecodeContext::default()).ok()
        });
        if fields.count() > FIELDS_MAX {
            return Err(Status::invalid_argument(format!(
                "the message has over {FIELDS_MAX} fields"
            )));
        }
        U::decode(bytes).map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}
