//! Keeping keys out of logs.

/// How keys, sessions and sign-in codes begin.
const SECRET_PREFIXES: [&str; 3] = ["atalho_", "session_", "once_"];
/// Each has at least so many characters after that, and no metric has such a run of them.
const SECRET_CHARACTERS_MIN: usize = 48;

/// `text`, with whatever looks like a key cut out. We log no key, but we do log what people give us, and they put keys in the wrong places.
pub fn without_keys(text: &str) -> String {
    let is_inside = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let words = text.split_inclusive(|character| !is_inside(character)).map(|piece| {
        let (word, end) =
            piece.split_at(piece.trim_end_matches(|character| !is_inside(character)).len());
        let starts =
            SECRET_PREFIXES.iter().filter_map(|prefix| Some(word.find(prefix)? + prefix.len()));
        match starts.min().map(|start| word.split_at(start)) {
            Some((kept, secret)) if secret.len() >= SECRET_CHARACTERS_MIN => [kept, "…", end],
            _ => [piece, "", ""],
        }
    });
    words.flatten().collect()
}
