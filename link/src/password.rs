//! A link's password, as its Argon2id hash in the PHC format.

use std::fmt;
use std::str::FromStr;

use argon2::{Algorithm, Argon2, Params, Version};
use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use subtle::ConstantTimeEq;
use unicode_normalization::UnicodeNormalization;

/// The longest password.
pub const PASSWORD_BYTES_MAX: usize = 256;

/// OWASP's costs: 19 MiB, and tens of milliseconds. No others are taken, so that nobody can choose
/// what a node spends on a guess.
const PREFIX: &str = "$argon2id$v=19$m=19456,t=2,p=1$";
const COSTS: Params = match Params::new(19_456, 2, 1, None) {
    Ok(costs) => costs,
    Err(_) => panic!("the costs are out of range"),
};

/// Making one and checking one are slow on purpose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PasswordHash {
    salt: [u8; 16],
    hash: [u8; 32],
}

impl PasswordHash {
    /// None if there is no memory for it. The salt must be random.
    pub fn new(password: &str, salt: [u8; 16]) -> Option<Self> {
        // Keyboards differ in how they compose accents.
        let password = String::from_iter(password.nfc());
        let mut hash = [0; 32];
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, COSTS);
        argon2.hash_password_into(password.as_bytes(), &salt, &mut hash).ok()?;
        Some(Self { salt, hash })
    }

    /// Whether it is the hash of `password`.
    pub fn admits(&self, password: &str) -> bool {
        Self::new(password, self.salt).is_some_and(|given| given.hash.ct_eq(&self.hash).into())
    }
}

impl FromStr for PasswordHash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (salt, hash) = text.strip_prefix(PREFIX)?.split_once('$')?;
            Some(Self {
                salt: BASE64.decode(salt).ok()?.try_into().ok()?,
                hash: BASE64.decode(hash).ok()?.try_into().ok()?,
            })
        };
        read().ok_or_else(|| format!("expected {PREFIX}, a salt of 16 bytes and a hash of 32"))
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}${}", BASE64.encode(self.salt), BASE64.encode(self.hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_admits_its_password_however_it_was_typed_and_no_other_costs_are_taken() {
        let text = PasswordHash::new("caf\u{e9}", [7; 16]).unwrap().to_string();
        let hash: PasswordHash = text.parse().unwrap();
        assert_eq!(["cafe\u{301}", "cafe"].map(|given| hash.admits(given)), [true, false]);
        assert!(text.replace("m=19456", "m=4000000").parse::<PasswordHash>().is_err());
    }
}
