//! A bound on what a request may unfold into. Two bytes on the wire can be an element of a list
//! that takes hundreds in memory, so its parts are counted before any is decoded.

/// Well above the lists of any call.
pub(crate) const MESSAGES_MAX: usize = 65_536;
/// With those inside them: 500 for each link of a full batch.
pub(crate) const FIELDS_MAX: usize = 8 * MESSAGES_MAX;
/// The largest message that a list can hold, and the largest that one inside that can.
const MESSAGE_BYTES: usize = size_of::<crate::v1::ImportedLink>();
const FIELD_BYTES: usize = size_of::<crate::v1::Rule>();

tokio::task_local! {
    static TAKE_MEMORY: Box<dyn Fn(usize) -> bool + Send + Sync>;
}

/// Runs a call, whose request is decoded only if `take` grants the bytes that it will take then.
pub async fn within_memory<T>(
    take: impl Fn(usize) -> bool + Send + Sync + 'static,
    call: impl Future<Output = T>,
) -> T {
    TAKE_MEMORY.scope(Box::new(take), call).await
}

pub(crate) fn take_memory(messages: usize, fields: usize) -> Result<(), String> {
    let bytes = messages * MESSAGE_BYTES + fields * FIELD_BYTES;
    match TAKE_MEMORY.try_with(|take| take(bytes)) {
        Ok(false) => Err("there is no room to decode it".into()),
        _ => Ok(()),
    }
}

/// Fails unless a request in JSON may be decoded.
pub fn admit_json(text: &[u8]) -> Result<(), String> {
    match count_json(text) {
        (objects, _) if objects > MESSAGES_MAX => {
            Err(format!("the body has over {MESSAGES_MAX} objects"))
        }
        (_, values) if values > FIELDS_MAX => Err(format!("the body has over {FIELDS_MAX} values")),
        (objects, values) => take_memory(objects, values),
    }
}

/// The objects and the values inside the outermost, but for those in `metadata`, which stays text.
///
/// It is not a parser, which would stop at what it cannot read while the decoder might not.
fn count_json(text: &[u8]) -> (usize, usize) {
    let (mut objects, mut values, mut depth) = (0_usize, 0, 0_usize);
    let (mut string_start, mut is_escaped, mut last_string) = (None, false, &text[..0]);
    let mut metadata_depth = None;
    for (at, &byte) in text.iter().enumerate() {
        if let Some(start) = string_start {
            if byte == b'"' && !is_escaped {
                (string_start, last_string) = (None, &text[start..at]);
            }
            is_escaped = byte == b'\\' && !is_escaped;
            continue;
        }
        if matches!(byte, b',' | b'}') {
            metadata_depth.take_if(|began| *began == depth);
        }
        match byte {
            b'"' => string_start = Some(at + 1),
            b':' if last_string == b"metadata" => _ = metadata_depth.get_or_insert(depth),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if metadata_depth.is_none() {
            objects += usize::from(byte == b'{' && depth > 1);
            values += usize::from(matches!(byte, b'{' | b'[' | b','));
        }
    }
    (objects, values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings_and_metadata() {
        for (text, expected) in [
            (r#"{"a": [1, 2, {"b": "{,[\"\\"}]}"#, (1, 5)),
            (r#"{"metadata": {"a": [{}, {}, 1]}, "tags": ["metadata", "b"]}"#, (0, 4)),
            (r#"{"links": [{"metadata": {"metadata": 1}}, {"metadata": 1e999}, {}]}"#, (3, 7)),
        ] {
            assert_eq!(count_json(text.as_bytes()), expected, "{text}");
        }
    }
}
