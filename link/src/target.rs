//! Where a link leads.

use std::fmt;
use std::net::Ipv4Addr;

use url::Url;

/// The longest target, once encoded. `Location` is one header line, and CDNs cap those at 8 KiB.
pub const TARGET_BYTES_MAX: usize = 8000;

/// Schemes that run code or read local data in the visitor's browser.
const FORBIDDEN_SCHEMES: [&str; 5] = ["javascript", "vbscript", "data", "blob", "file"];

/// A redirect's destination. It is all visible ASCII, so it can go into `Location` as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Target(Box<str>);

impl<'de> serde::Deserialize<'de> for Target {
    fn deserialize<D: serde::Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        let target = Self::from_stored(String::deserialize(text)?.as_bytes());
        target.ok_or_else(|| serde::de::Error::custom("not a target"))
    }
}

/// Why some text cannot be a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// There is no text.
    #[error("it is empty")]
    Empty,
    /// The text holds a control character.
    #[error("it holds a control character (U+{:04X})", u32::from(*.0))]
    Control(char),
    /// The text has neither a scheme nor a host.
    #[error("it is not a URL: it begins with neither a scheme, such as https:, nor a host name")]
    NoScheme,
    /// The URL standard rejects the text.
    #[error("it is not a valid URL: {0}")]
    Malformed(url::ParseError),
    /// The URL has a user name or a password.
    #[error("it holds a user name or password, which can disguise its host")]
    Credentials,
    /// The scheme is not among those allowed.
    #[error("the scheme {scheme:.40} is not allowed; the allowed schemes are {allowed}")]
    Scheme {
        /// The scheme found.
        scheme: String,
        /// The schemes that would do.
        allowed: Schemes,
    },
    /// The URL is over [`TARGET_BYTES_MAX`].
    #[error("it is {0} bytes long once encoded, and the limit is {TARGET_BYTES_MAX}")]
    TooLong(usize),
}

impl Target {
    /// Trims `input`, parses it by the WHATWG URL standard and keeps what that standard writes.
    pub fn parse(input: &str, allowed: &Schemes) -> Result<Self, TargetError> {
        let input = input.trim();
        if input.is_empty() {
            return Err(TargetError::Empty);
        }
        if is_already_standard(input, allowed) {
            return Ok(Self(input.into()));
        }
        // The standard would drop tabs and line breaks in silence, and so change the address.
        if let Some(control) = input.chars().find(|character| character.is_control()) {
            return Err(TargetError::Control(control));
        }
        let parsed = if begins_with_host(input, allowed) {
            Url::parse(&format!("https://{input}"))
        } else {
            Url::parse(input)
        };
        let url = parsed.map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => TargetError::NoScheme,
            error => TargetError::Malformed(error),
        })?;
        if !allowed.contains(url.scheme()) {
            let scheme = url.scheme().to_owned();
            let allowed = allowed.clone();
            return Err(TargetError::Scheme { scheme, allowed });
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(TargetError::Credentials);
        }
        let text = String::from(url);
        let text = if text.contains(' ') { text.replace(' ', "%20") } else { text };
        match text.len() {
            ..=TARGET_BYTES_MAX => Ok(Self(text.into())),
            length => Err(TargetError::TooLong(length)),
        }
    }

    /// What a tombstone has for a target. No visitor is sent there.
    pub fn none() -> Self {
        Self("about:".into())
    }

    /// Takes back a stored target, unless it is unfit for a header.
    pub fn from_stored(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        Self::fits_header(bytes).then(|| Self(text.into()))
    }

    /// Whether `bytes` have the length and the alphabet of a target.
    #[inline]
    pub fn fits_header(bytes: &[u8]) -> bool {
        // No early exit, so that the compiler checks sixteen bytes at a time.
        let visible = bytes.iter().fold(true, |all, byte| all & byte.is_ascii_graphic());
        visible && (1..=TARGET_BYTES_MAX).contains(&bytes.len())
    }

    /// The target's text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether `input` is plainly a web address that the standard would write just as it is. Most
/// are, and this is several times faster than parsing, which was most of the cost of a bulk build.
fn is_already_standard(input: &str, allowed: &Schemes) -> bool {
    let (scheme, rest) = match input.as_bytes() {
        [b'h', b't', b't', b'p', b's', b':', b'/', b'/', rest @ ..] => ("https", rest),
        [b'h', b't', b't', b'p', b':', b'/', b'/', rest @ ..] => ("http", rest),
        _ => return false,
    };
    let Some(slash) = rest.iter().position(|&byte| byte == b'/') else { return false };
    let (host, path) = rest.split_at(slash);
    let is_plain_label = |label: &[u8]| {
        label.first().is_some_and(u8::is_ascii_lowercase)
            && !label.starts_with(b"xn--")
            && label.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    // No early exit, so that the compiler checks sixteen bytes at a time.
    let is_plain = |all, (&before, &byte): (&u8, &u8)| {
        let may_begin_dots = (before == b'/') & ((byte == b'.') | (byte == b'%'));
        all & !may_begin_dots
            & matches!(byte, b'!' | b'#'..=b'&' | b'('..=b';' | b'=' | b'?'..=b'Z' | b'_' | b'a'..=b'z' | b'~')
    };
    path.iter().zip(&path[1..]).fold(true, is_plain)
        && host.split(|&byte| byte == b'.').all(is_plain_label)
        && input.len() <= TARGET_BYTES_MAX
        && allowed.contains(scheme)
}

/// Whether `input` begins like `example.com/` or `example.com:8080`, which the standard would
/// reject or take for the scheme `example.com`.
fn begins_with_host(input: &str, allowed: &Schemes) -> bool {
    let authority = input.split(['/', '?', '#']).next().unwrap_or(input);
    let host = match authority.split_once(':') {
        Some((host, port)) if is_number(port) && !allowed.contains(host) => host,
        Some(_) => return false,
        None => authority,
    };
    let host = host.strip_suffix('.').unwrap_or(host);
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_' || !c.is_ascii();
    match host.rsplit_once('.') {
        // The standard reads 3.14 as the address 3.0.0.14, which nobody means.
        Some((_, last)) if is_number(last) => host.parse::<Ipv4Addr>().is_ok(),
        Some(_) => host.split('.').all(|label| !label.is_empty() && label.chars().all(in_name)),
        None => false,
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The schemes that targets may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schemes(Vec<String>);

impl Schemes {
    /// The schemes allowed unless the operator says otherwise.
    pub const DEFAULT: [&str; 5] = ["http", "https", "mailto", "tel", "sms"];

    /// Allows `names`, each of which must pass [`Schemes::check`].
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, String> {
        names.into_iter().map(|name| Self::check(name.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    /// The name in lower case, or why it cannot be allowed.
    pub fn check(name: &str) -> Result<String, String> {
        let name = name.trim().to_ascii_lowercase();
        let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        if !well_formed {
            Err(format!("{name:?} is not the name of a scheme, such as https"))
        } else if FORBIDDEN_SCHEMES.contains(&&*name) {
            Err(format!("the scheme {name} can never be allowed"))
        } else {
            Ok(name)
        }
    }

    fn contains(&self, scheme: &str) -> bool {
        self.0.iter().any(|name| name.eq_ignore_ascii_case(scheme))
    }
}

impl Default for Schemes {
    fn default() -> Self {
        Self(Self::DEFAULT.map(String::from).into())
    }
}

impl fmt::Display for Schemes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}
