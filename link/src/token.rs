//! Slugs drawn at random.

use rand::{CryptoRng, RngExt};

use crate::Slug;

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The value of each byte as a digit, and `u8::MAX` for the bytes outside [`ALPHABET`].
const DIGITS: [u8; 256] = {
    let mut digits = [u8::MAX; 256];
    let mut digit = 0;
    while digit < 62 {
        digits[ALPHABET[digit as usize] as usize] = digit;
        digit += 1;
    }
    digits
};

/// Seven base62 characters, held as the number that they spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(u64);

impl Token {
    /// Characters in a token.
    pub const LENGTH: usize = 7;
    /// How many tokens there are.
    pub const COUNT: u64 = 62u64.pow(7);
    /// Bits in a token's number.
    pub const BITS: u32 = Self::COUNT.ilog2() + 1;

    /// Draws a token, each as likely as any other.
    pub fn draw(random: &mut impl CryptoRng) -> Self {
        // One draw in five is too large. Folding those back would favour the low tokens.
        loop {
            if let Some(token) = Self::from_number(random.next_u64() >> (64 - Self::BITS)) {
                return token;
            }
        }
    }

    /// How many tokens have no capital letter.
    pub const LOWER_CASE_COUNT: u64 = 36u64.pow(7);

    /// Draws a token with no capital letter, for a case-insensitive domain.
    pub fn draw_lower_case(random: &mut impl CryptoRng) -> Self {
        let mut digit = || match random.random_range(0..36) {
            digit @ ..10 => digit,
            letter => letter + 26,
        };
        Self((0..Self::LENGTH).fold(0, |number, _| number * 62 + digit()))
    }

    /// The token that `text` spells, if it has a token's shape.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text: &[u8; Self::LENGTH] = text.try_into().ok()?;
        let number = text.iter().try_fold(0, |number, &byte| {
            let digit = DIGITS[usize::from(byte)];
            (digit != u8::MAX).then(|| number * 62 + u64::from(digit))
        });
        number.map(Self)
    }

    /// The token with this number, if there is one.
    pub fn from_number(number: u64) -> Option<Self> {
        (number < Self::COUNT).then_some(Self(number))
    }

    /// A number below [`Token::COUNT`].
    #[inline]
    pub fn number(self) -> u64 {
        self.0
    }

    /// The token's characters.
    pub fn characters(self) -> [u8; Self::LENGTH] {
        let mut rest = self.0;
        let mut characters = [0; Self::LENGTH];
        for character in characters.iter_mut().rev() {
            *character = ALPHABET[(rest % 62) as usize];
            rest /= 62;
        }
        characters
    }
}

impl From<Token> for Slug {
    fn from(token: Token) -> Self {
        Self(token.characters().into_iter().map(char::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    #[test]
    fn a_token_is_a_valid_slug_that_reads_back() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..1000 {
            let token = Token::draw(&mut random);
            let slug = Slug::from(token);
            assert_eq!(slug.as_str().parse(), Ok(slug.clone()));
            assert_eq!(Token::parse(slug.as_str().as_bytes()), Some(token));
            let lower = Slug::from(Token::draw_lower_case(&mut random));
            assert_eq!(lower.folded(), Ok(lower));
        }
        assert_eq!(Token::parse(b"zzzzzzz"), Token::from_number(Token::COUNT - 1));
        assert_eq!(Token::parse(b"abc-def"), None);
        assert_eq!(Token::parse(b"abcdef"), None);
    }

    #[test]
    fn every_character_is_as_likely_in_every_position() {
        const EXPECTED: u32 = 2000;
        let mut random = StdRng::seed_from_u64(2);
        let mut counts = [[0u32; 62]; Token::LENGTH];
        for _ in 0..62 * EXPECTED {
            for (position, byte) in Token::draw(&mut random).characters().into_iter().enumerate() {
                counts[position][usize::from(DIGITS[usize::from(byte)])] += 1;
            }
        }
        for counts in counts {
            let squares: u32 = counts.iter().map(|count| count.abs_diff(EXPECTED).pow(2)).sum();
            // Chi-squared with 61 degrees of freedom passes 120 once in 100,000 fair runs.
            assert!(squares / EXPECTED < 120, "chi-squared is {}", squares / EXPECTED);
        }
    }
}
