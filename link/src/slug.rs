//! What names a link: a slug within a domain.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::Token;

/// The longest slug, in bytes of UTF-8.
pub const SLUG_BYTES_MAX: usize = 255;

/// The path of a short link, without its leading slash: 1 to 255 bytes of Unicode in NFC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slug(pub(crate) Box<str>);

/// Why some text cannot be a slug.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SlugError {
    /// There is no text.
    #[error("it is empty")]
    Empty,
    /// The text is over [`SLUG_BYTES_MAX`].
    #[error("it is {0} bytes long, and the limit is {SLUG_BYTES_MAX}")]
    TooLong(usize),
    /// The text holds white space.
    #[error("it holds white space (U+{:04X})", u32::from(*.0))]
    WhiteSpace(char),
    /// The text holds a control character.
    #[error("it holds a control character (U+{:04X})", u32::from(*.0))]
    Control(char),
    /// The text holds a character that means something else in a URL.
    #[error("it holds '{0}', which means something else in a URL")]
    Delimiter(char),
    /// The text begins or ends with a slash, or has two in a row.
    #[error("it has an empty segment: a slash at either end, or two in a row")]
    EmptySegment,
    /// A segment is `.` or `..`.
    #[error("it has a '.' or '..' segment, which browsers remove")]
    DotSegment,
    /// The server answers this path itself.
    #[error("it is reserved, as are robots.txt, favicon.ico and all under .well-known/ and -/")]
    Reserved,
}

impl Slug {
    /// Takes back a slug that passed the rules of the release that stored it.
    pub fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    /// The slug's text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The one spelling that a case-insensitive domain keeps. It may be longer, or reserved.
    pub fn folded(&self) -> Result<Self, SlugError> {
        String::from_iter(fold(&self.0)).parse()
    }

    /// The slug as it stands in a short URL.
    pub fn in_url(&self) -> impl fmt::Display {
        const ESCAPED: &AsciiSet = &{
            let mut set = NON_ALPHANUMERIC.remove(b'/');
            let mut plain = b"-._~!$&'()*+,;=:@".as_slice();
            while let [byte, rest @ ..] = plain {
                set = set.remove(*byte);
                plain = rest;
            }
            set
        };
        utf8_percent_encode(&self.0, ESCAPED)
    }
}

impl FromStr for Slug {
    type Err = SlugError;

    fn from_str(text: &str) -> Result<Self, SlugError> {
        if Token::parse(text.as_bytes()).is_some() {
            return Ok(Self(text.into()));
        }
        let text: Box<str> = if text.is_ascii() { text.into() } else { text.nfc().collect() };
        match text.len() {
            0 => return Err(SlugError::Empty),
            1..=SLUG_BYTES_MAX => {}
            length => return Err(SlugError::TooLong(length)),
        }
        text.chars().try_for_each(check_character)?;
        text.split('/').try_for_each(|segment| match segment {
            "" => Err(SlugError::EmptySegment),
            "." | ".." => Err(SlugError::DotSegment),
            _ => Ok(()),
        })?;
        let reserved = matches!(&*text, "robots.txt" | "favicon.ico")
            || text.starts_with(".well-known/")
            || text.starts_with("-/");
        if reserved { Err(SlugError::Reserved) } else { Ok(Self(text)) }
    }
}

/// Lower case, by way of upper case, so that `ς` meets `σ` and `ß` meets `ss`.
pub(crate) fn fold(text: &str) -> impl Iterator<Item = char> {
    let lower = text.nfc().flat_map(char::to_lowercase);
    lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc()
}

fn check_character(character: char) -> Result<(), SlugError> {
    match character {
        '?' | '#' | '%' | '\\' => Err(SlugError::Delimiter(character)),
        // Zero-width spaces and direction controls, which let two slugs look the same.
        '\u{200B}' | '\u{2060}' | '\u{FEFF}' => Err(SlugError::WhiteSpace(character)),
        '\u{61C}' | '\u{200E}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
            Err(SlugError::Control(character))
        }
        _ if character.is_whitespace() => Err(SlugError::WhiteSpace(character)),
        _ if character.is_control() => Err(SlugError::Control(character)),
        _ => Ok(()),
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A short domain. Keys hold its number, so that its host names can change.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct DomainId(pub u32);

impl DomainId {
    /// The domain of `--public-url`.
    pub const DEFAULT: Self = Self(0);
}

/// The name of a link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The domain in which the slug is unique.
    pub domain: DomainId,
    /// The slug.
    pub slug: Slug,
}

/// A key to look up. Its slug is whatever a visitor sent, and need not be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyRef<'a> {
    /// The domain to look in.
    pub domain: DomainId,
    /// The bytes to match exactly.
    pub slug: &'a [u8],
}

impl Key {
    /// Borrows the key for a lookup.
    #[inline]
    pub fn borrowed(&self) -> KeyRef<'_> {
        KeyRef { domain: self.domain, slug: self.slug.as_str().as_bytes() }
    }
}

impl From<Slug> for Key {
    /// The slug's key in the default domain.
    fn from(slug: Slug) -> Self {
        Self { domain: DomainId::DEFAULT, slug }
    }
}
