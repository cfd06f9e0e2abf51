//! JSON Lines, and the answers of shorteners' APIs: documents in which each link is an object in an array.

use std::collections::BTreeMap;
use std::io::{BufReader, Bytes, Read};

use serde_json::value::RawValue;

use super::{ROW_BYTES_MAX, Row, Source, first_lines, lines, too_long, unreadable};
use crate::columns::{Columns, Map, Names};
use crate::{Error, Input};

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn recognises(sample: &str) -> bool {
    let mut marks =
        first_lines(sample).flat_map(str::chars).filter(|character| !character.is_whitespace());
    matches!([marks.next(), marks.next()], [Some('{'), Some('"')] | [Some('['), Some('{' | ']')])
}

pub(super) fn open(sample: &str, input: Input, map: &Map) -> Source {
    let names_a_target =
        |object: Object<'_>| Columns::likeness(&Vec::from_iter(object.into_keys()), map) > 0;
    let is_link = |line: &str| serde_json::from_str(line).is_ok_and(names_a_target);
    let mut names = Names::default();
    let row = move |found: Result<(u64, Vec<u8>), Error>| {
        found.map(|(line, text)| row(line, &text, &mut names))
    };
    if first_lines(sample).take(10).any(is_link)
        && first_lines(sample)
            .take(10)
            .all(|line| !line.starts_with('[') && !line.ends_with(['[', ',']))
    {
        return Source { format: "JSON Lines", names: None, rows: Box::new(lines(input).map(row)) };
    }
    let first = serde_json::Deserializer::from_str(sample).into_iter().next();
    let within = (!first.is_some_and(|object| object.is_ok_and(names_a_target))).then_some(b'[');
    let bytes = BufReader::new(input).bytes();
    let items = Items { bytes, line: 1, open: Vec::new(), within, has_told: false };
    Source { format: "JSON", names: None, rows: Box::new(items.map(row)) }
}

/// `names` are those of the row before, which are nearly always the same.
fn row(line: u64, bytes: &[u8], names: &mut Names) -> Row {
    let text = Some(bytes.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect());
    let object = match serde_json::from_slice::<Object<'_>>(bytes) {
        Ok(object) => flatten(object),
        Err(cause) => {
            return Row {
                line,
                text,
                fault: Some(format!("it is not a JSON object: {cause}")),
                ..Row::default()
            };
        }
    };
    if !object.keys().eq(names.iter()) {
        *names = object.keys().cloned().collect();
    }
    let cell = |value: &RawValue| match value.get() {
        "null" => Ok(String::new()),
        text if text.starts_with('"') => serde_json::from_str(text),
        text => Ok(text.into()),
    };
    let (cells, fault) = match object.into_values().map(cell).collect() {
        Ok(cells) => (cells, None),
        Err(cause) => (csv::ByteRecord::new(), Some(format!("a string in it is broken: {cause}"))),
    };
    Row { line, names: names.clone(), cells, is_exact: true, text, fault, ..Row::default() }
}

/// Lifts out what Shlink and Rebrandly keep one level down.
fn flatten(mut object: Object<'_>) -> Object<'_> {
    for (outer, inner, name) in [
        ("meta", "validSince", "starts_at"),
        ("meta", "validUntil", "expires_at"),
        ("meta", "maxVisits", "max_visits"),
        ("visitsSummary", "total", "visits"),
        ("domain", "fullName", "domain"),
    ] {
        let nested = object.get(outer).filter(|value| value.get().starts_with('{'));
        if let Some(value) = nested
            .and_then(|value| serde_json::from_str::<Object<'_>>(value.get()).ok()?.remove(inner))
        {
            object.insert(name.into(), value);
        }
    }
    object.retain(|name, _| !["meta", "visitsSummary"].contains(&&**name));
    object
}

/// The outermost objects that are links, each with the line on which it begins.
struct Items {
    bytes: Bytes<BufReader<Input>>,
    line: u64,
    /// The brackets around them.
    open: Vec<u8>,
    /// The bracket that they stand in. None if they follow each other, as `jq` prints them.
    within: Option<u8>,
    /// Whether anything has come of the file.
    has_told: bool,
}

impl Iterator for Items {
    type Item = Result<(u64, Vec<u8>), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        const DEPTH_MAX: usize = 128;
        let (mut item, mut began, mut in_string, mut is_escaped) = (Vec::new(), None, false, false);
        let has_told = std::mem::replace(&mut self.has_told, true);
        for byte in &mut self.bytes {
            let byte = match byte {
                Ok(byte) => byte,
                Err(cause) => return Some(Err(unreadable(self.line, cause))),
            };
            self.line += u64::from(byte == b'\n');
            match byte {
                _ if in_string => {
                    (in_string, is_escaped) =
                        (is_escaped || byte != b'"', !is_escaped && byte == b'\\')
                }
                b'"' => in_string = true,
                b'{' | b'[' => {
                    began = began.or((byte == b'{' && self.open.last() == self.within.as_ref())
                        .then_some((self.line, self.open.len())));
                    self.open.push(byte);
                }
                b'}' | b']' => drop(self.open.pop()),
                _ => {}
            }
            item.extend(began.map(|_| byte));
            match began {
                _ if self.open.len() > DEPTH_MAX => {
                    return Some(Err(unreadable(
                        self.line,
                        format_args!("it has over {DEPTH_MAX} levels"),
                    )));
                }
                Some((line, _)) if item.len() > ROW_BYTES_MAX => return Some(Err(too_long(line))),
                Some((line, depth)) if self.open.len() == depth => return Some(Ok((line, item))),
                _ => {}
            }
        }
        if !std::mem::take(&mut self.open).is_empty() {
            let line = began.map_or(self.line, |(line, _)| line);
            return Some(Err(unreadable(line, "the JSON ends before its brackets are closed")));
        }
        (!has_told)
            .then(|| Err(Error("the JSON holds no array of objects, one for each link".into())))
    }
}
