//! A file's bytes as UTF-8 with plain line ends, however it was saved.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Input;

/// How much of a file is looked at to learn its encoding, and to find its header.
pub(crate) const SAMPLE_BYTES: u64 = 256 << 10;

/// The start of `input`, and all of it again.
pub(crate) fn peek(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let mut sample = Vec::new();
    input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    Ok((sample.clone(), Box::new(Cursor::new(sample).chain(input))))
}

/// The text of `input`, and its encoding if that had to be guessed. UTF-8 is not checked here, so
/// that bad bytes are reported with their line.
pub(crate) fn decode(
    input: Input,
    named: Option<&'static Encoding>,
) -> io::Result<(Input, Option<&'static Encoding>)> {
    let (sample, input) = peek(input)?;
    let certain = named.or_else(|| evident(&sample));
    let encoding = certain.unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        detector.guess(None, Utf8Detection::Deny)
    });
    let mut decoding = DecodeReaderBytesBuilder::new();
    decoding
        .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
        .utf8_passthru(true)
        .strip_bom(true);
    let text = LineEnds { inner: decoding.build(input), after_return: false };
    Ok((Box::new(text.chain(&b"\n"[..])), certain.is_none().then_some(encoding)))
}

fn evident(sample: &[u8]) -> Option<&'static Encoding> {
    let zeros_at = |first| sample.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    // A few bad bytes among good UTF-8 are damage, and not another encoding.
    let (mut good, mut bad) = (0, 0);
    for chunk in
        sample[..sample.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1)].utf8_chunks()
    {
        good += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        bad += usize::from(!chunk.invalid().is_empty());
    }
    match Encoding::for_bom(sample) {
        Some((encoding, _)) => Some(encoding),
        None if zeros_at(1) > sample.len() / 4 => Some(UTF_16LE),
        None if zeros_at(0) > sample.len() / 4 => Some(UTF_16BE),
        None => (good >= bad).then_some(UTF_8),
    }
}

/// Turns CR LF and a lone CR into LF, so that lines are counted as an editor shows them.
struct LineEnds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if length == 0 || (!self.after_return && memchr::memchr(b'\r', &buffer[..length]).is_none())
        {
            return Ok(length);
        }
        let mut kept = 0;
        for index in 0..length {
            let byte = buffer[index];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        if kept == 0 { self.read(buffer) } else { Ok(kept) }
    }
}

/// Fails where a plain limit would seem to be the end of the file.
pub(crate) struct Bounded<R>(pub(crate) R, pub(crate) u64);

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let too_large = || io::Error::other("it is too large once it is unpacked");
        self.1 = self.1.checked_sub(length as u64).ok_or_else(too_large)?;
        Ok(length)
    }
}
