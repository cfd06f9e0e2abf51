//! The table of links in a mysqldump, which is YOURLS's usual backup. Other tables are passed over.

use std::collections::HashMap;
use std::io::{BufReader, Bytes, Read};
use std::iter::Peekable;

use jiff::tz::TimeZone;

use super::source::Source;
use crate::dates::zone;
use crate::error::Error;
use crate::row::{Names, ROW_BYTES_MAX, Row, names};
use crate::text::Input;

const YOURLS_COLUMNS: &str = "keyword url title timestamp ip clicks";
const COLUMNS_MAX: usize = 1000;

pub(super) fn recognises(sample: &str) -> bool {
    let openings = [
        "-- mysql dump",
        "-- mariadb dump",
        "-- phpmyadmin",
        "-- adminer",
        "-- postgresql",
        "copy public.",
        "create table ",
        "insert into ",
        "insert ignore into ",
        "replace into ",
    ];
    let mut lines =
        sample.lines().take(100).map(|line| format!("{:.20}", line.trim_start()).to_lowercase());
    lines.any(|line| openings.iter().any(|opening| line.starts_with(opening)))
}

pub(super) fn open(input: Input) -> Result<Source, Error> {
    let mut dump = Dump {
        bytes: BufReader::new(input).bytes().peekable(),
        line: 1,
        tables: HashMap::new(),
        inserting: None,
        zone: None,
    };
    let first = dump.next_row()?.ok_or_else(|| {
        Error(
            "it is an SQL dump, with no rows in a table that has the columns keyword and url"
                .into(),
        )
    })?;
    let rows =
        [Ok(first)].into_iter().chain(std::iter::from_fn(move || dump.next_row().transpose()));
    Ok(Source::new("SQL dump", None, Box::new(rows)))
}

#[derive(PartialEq)]
enum Token {
    /// A keyword, a number, or a name in backticks.
    Word(String),
    Text(Vec<u8>),
    Punctuation(u8),
    End,
}

struct Dump {
    bytes: Peekable<Bytes<BufReader<Input>>>,
    line: u64,
    /// The columns of those that hold links.
    tables: HashMap<String, Names>,
    /// The columns of the statement that we are in, if it inserts links.
    inserting: Option<Names>,
    /// That of the last `SET time_zone`.
    zone: Option<TimeZone>,
}

impl Dump {
    fn next_row(&mut self) -> Result<Option<Row>, Error> {
        loop {
            match (self.token()?, self.inserting.clone()) {
                (Token::End, Some(_)) => {
                    return Err(Error::near(self.line, "the dump ends within a statement"));
                }
                (Token::End, None) => return Ok(None),
                (Token::Punctuation(b'('), Some(names)) => return self.tuple(names).map(Some),
                (Token::Punctuation(b','), Some(_)) => {}
                (_, Some(_)) => self.inserting = None,
                (Token::Word(word), None)
                    if ["CREATE", "INSERT", "REPLACE"].contains(&&*word.to_uppercase()) =>
                {
                    if let Some(refused) = self.statement()? {
                        return Ok(Some(refused));
                    }
                }
                (Token::Word(word), None)
                    if ["UPDATE", "DELETE"].contains(&&*word.to_uppercase()) =>
                {
                    let mut table = self.token()?;
                    if matches!(&table, Token::Word(word) if word.eq_ignore_ascii_case("from")) {
                        table = self.token()?;
                    }
                    if matches!(&table, Token::Word(table) if self.is_of_links(table)) {
                        return Ok(Some(self.refusal(&word)));
                    }
                }
                (Token::Word(word), None) if word.eq_ignore_ascii_case("time_zone") => {
                    if let [Token::Punctuation(b'='), Token::Text(name)] =
                        [self.token()?, self.token()?]
                    {
                        self.zone = zone(&String::from_utf8_lossy(&name));
                    }
                }
                _ => {}
            }
        }
    }

    fn is_of_links(&self, table: &str) -> bool {
        self.tables.contains_key(table) || table.ends_with("_url")
    }

    /// For a statement that no dump has, and that changes the links.
    fn refusal(&self, statement: &str) -> Row {
        let fault = Some(format!(
            "it changes the table of links by {statement}, which is not followed: dump the table again"
        ));
        Row { line: self.line, text: Some(Vec::new()), fault, ..Row::default() }
    }

    /// Reads a `CREATE TABLE`, or an `INSERT` up to its first row. One that has no such rows is refused.
    fn statement(&mut self) -> Result<Option<Row>, Error> {
        let mut table = String::new();
        let mut columns = Vec::new();
        let mut depth = 0;
        let (mut begins_column, mut is_insert) = (false, false);
        let is_of_links = |columns: &[String]| {
            ["keyword", "url"]
                .iter()
                .all(|name| columns.iter().any(|column| column.eq_ignore_ascii_case(name)))
        };
        loop {
            // Before the values, quotes of any kind are around names.
            let token = match self.token()? {
                Token::Text(name) => Token::Word(String::from_utf8_lossy(&name).into()),
                token => token,
            };
            let is_column = std::mem::replace(
                &mut begins_column,
                matches!(
                    (&token, depth),
                    (Token::Punctuation(b'('), 0) | (Token::Punctuation(b','), 1)
                ),
            );
            match token {
                Token::Punctuation(b'(') => depth += 1,
                Token::Punctuation(b')') => depth -= 1,
                Token::Word(word)
                    if depth == 0 && ["VALUES", "VALUE"].contains(&&*word.to_uppercase()) =>
                {
                    self.inserting = if !columns.is_empty() {
                        is_of_links(&columns).then(|| columns.into())
                    } else if let Some(declared) = self.tables.get(&table) {
                        Some(declared.clone())
                    } else {
                        table.ends_with("_url").then(|| names(YOURLS_COLUMNS))
                    };
                    return Ok(None);
                }
                Token::Word(word)
                    if depth == 0
                        && ["SET", "SELECT"].contains(&&*word.to_uppercase())
                        && self.is_of_links(&table)
                        && is_insert =>
                {
                    return Ok(Some(self.refusal(&word)));
                }
                Token::Word(word) if depth == 0 && word.eq_ignore_ascii_case("into") => {
                    is_insert = true
                }
                Token::Word(word)
                    if is_column
                        && columns.len() < COLUMNS_MAX
                        && !["PRIMARY", "KEY", "UNIQUE", "INDEX", "CONSTRAINT", "FULLTEXT"]
                            .contains(&&*word.to_uppercase()) =>
                {
                    columns.push(word)
                }
                Token::Word(word) if depth == 0 && columns.is_empty() => table = word,
                Token::Punctuation(b';') | Token::End => {
                    if is_of_links(&columns) && self.tables.len() < COLUMNS_MAX {
                        self.tables.insert(table, columns.into());
                    }
                    return Ok(None);
                }
                _ => {}
            }
        }
    }

    fn tuple(&mut self, names: Names) -> Result<Row, Error> {
        let mut row = Row {
            line: self.line,
            names,
            is_exact: true,
            zone: self.zone.clone(),
            ..Row::default()
        };
        let (mut cell, mut has_expression) = (Vec::new(), false);
        loop {
            match self.token()? {
                Token::Punctuation(mark @ (b',' | b')')) => {
                    row.cells.push_field(&std::mem::take(&mut cell));
                    if mark == b')' {
                        break;
                    }
                }
                // It may follow the name of a character set.
                Token::Text(text) => cell = text,
                Token::Word(word) if word.eq_ignore_ascii_case("NULL") => {}
                Token::Word(word) => {
                    cell.extend(word.strip_prefix("0x").and_then(unhex).unwrap_or(word.into()))
                }
                Token::Punctuation(b'(') => {
                    self.skip_arguments(row.line)?;
                    cell.clear();
                    // As with NOW(), for a time that no visitor sees.
                    has_expression |=
                        row.names.get(row.cells.len()).is_none_or(|name| name != "timestamp");
                }
                Token::Punctuation(b';') | Token::End => {
                    return Err(Error::near(row.line, "a row is not closed"));
                }
                Token::Punctuation(mark) => cell.push(mark),
            }
            if row.cells.as_slice().len() + row.cells.len() + cell.len() > ROW_BYTES_MAX {
                return Err(Error::too_long(row.line));
            }
        }
        row.fault = (row.cells.len() != row.names.len())
            .then(|| format!("it has {} values for {} columns", row.cells.len(), row.names.len()))
            .or(has_expression.then(|| "a value in it is an expression".into()));
        Ok(row)
    }

    fn skip_arguments(&mut self, line: u64) -> Result<(), Error> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.token()? {
                Token::Punctuation(b'(') => depth += 1,
                Token::Punctuation(b')') => depth -= 1,
                Token::End => return Err(Error::near(line, "a row is not closed")),
                _ => {}
            }
        }
        Ok(())
    }

    fn token(&mut self) -> Result<Token, Error> {
        let is_in_word =
            |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        while let Some(byte) = self.byte_if(|_| true)? {
            match byte {
                b'#' => while self.byte_if(|byte| byte != b'\n')?.is_some() {},
                b'-' if self.byte_if(|byte| byte == b'-')?.is_some() => {
                    while self.byte_if(|byte| byte != b'\n')?.is_some() {}
                }
                b'/' if self.byte_if(|byte| byte == b'*')?.is_some() => {
                    // MySQL runs what stands in `/*!40103 … */`.
                    if self.byte_if(|byte| byte == b'!')?.is_some() {
                        while self.byte_if(|byte| byte.is_ascii_digit())?.is_some() {}
                        continue;
                    }
                    while let Some(byte) = self.byte_if(|_| true)?
                        && !(byte == b'*' && self.byte_if(|byte| byte == b'/')?.is_some())
                    {
                    }
                }
                b'*' if self.byte_if(|byte| byte == b'/')?.is_some() => {}
                b'`' => {
                    return Ok(Token::Word(String::from_utf8_lossy(&self.quoted(byte)?).into()));
                }
                b'\'' | b'"' => return self.quoted(byte).map(Token::Text),
                _ if byte.is_ascii_whitespace() => {}
                _ if is_in_word(byte) => {
                    let mut word = vec![byte];
                    while word.len() <= ROW_BYTES_MAX
                        && let Some(byte) = self.byte_if(is_in_word)?
                    {
                        word.push(byte);
                    }
                    return Ok(Token::Word(String::from_utf8_lossy(&word).into()));
                }
                _ => return Ok(Token::Punctuation(byte)),
            }
        }
        Ok(Token::End)
    }

    /// A text that is too long for a row is cut just past that, since it may be another table's.
    fn quoted(&mut self, quote: u8) -> Result<Vec<u8>, Error> {
        let mut text = Vec::new();
        let began = self.line;
        loop {
            let byte = match self
                .byte_if(|_| true)?
                .ok_or_else(|| Error::near(began, "a quote is never closed"))?
            {
                byte if byte == quote && self.byte_if(|next| next == quote)?.is_none() => {
                    return Ok(text);
                }
                b'\\' => match self.byte_if(|_| true)?.unwrap_or(b'\\') {
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    b'0' => 0,
                    b'Z' => 0x1a,
                    other => other,
                },
                byte => byte,
            };
            if text.len() <= ROW_BYTES_MAX {
                text.push(byte);
            }
        }
    }

    fn byte_if(&mut self, wanted: impl FnOnce(u8) -> bool) -> Result<Option<u8>, Error> {
        let byte =
            self.bytes.next_if(|byte| byte.as_ref().map_or(true, |&byte| wanted(byte))).transpose();
        let byte = byte.map_err(|cause| Error::near(self.line, cause))?;
        self.line += u64::from(byte == Some(b'\n'));
        Ok(byte)
    }
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    digits
        .as_bytes()
        .chunks(2)
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok())
        .collect()
}
