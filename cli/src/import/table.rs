//! A table of slugs and URLs in CSV, with any usual separator, under any title rows.

use std::io::{Read, Take};

use anyhow::{Context, bail};
use atalho_link::{Schemes, Slug, Target};
use csv::ByteRecord;
use encoding_rs::Encoding;
use percent_encoding::percent_decode_str;

use super::text::{self, Text};

const SEPARATORS: &[u8] = b",;\t|";
/// Headers, in lower case and without what is not a letter.
const SLUG_HEADERS: &[&str] = &["slug", "shortid", "shortcode", "keyword", "alias"];
const URL_HEADERS: &[&str] =
    &["url", "longurl", "target", "targeturl", "destination", "originalurl"];
/// Bounds what a quote that is never closed can swallow.
const ROW_BYTES_MAX: u64 = 4 << 20;

/// A row that can become a link.
pub(crate) struct Row {
    pub(crate) line: u64,
    pub(crate) slug: Slug,
    pub(crate) target: Target,
}

/// A row that cannot. Lines count from 1, as an editor shows them.
#[derive(serde::Serialize)]
pub(crate) struct Problem {
    pub(crate) line: u64,
    pub(crate) detail: String,
}

pub(crate) struct Table {
    reader: csv::Reader<Take<Watched>>,
    record: ByteRecord,
    separator: u8,
    /// The offset of the header, below any title rows.
    header_at: u64,
    columns: Columns,
    schemes: Schemes,
    /// What a person should know about how the file is being read.
    pub(crate) remarks: Vec<String>,
}

struct Watched {
    text: Text,
    has_ended: bool,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.text.read(buffer).inspect(|&length| self.has_ended = length == 0)
    }
}

struct Columns {
    slug: usize,
    url: usize,
    names: Vec<String>,
}

impl Table {
    pub(crate) fn open(
        input: Text,
        encoding: Option<&'static Encoding>,
        schemes: Schemes,
    ) -> anyhow::Result<Self> {
        let (text, guessed) = text::decode(input, encoding)?;
        let (sample, text) = text::peek(text)?;
        let found = SEPARATORS.iter().filter_map(|&separator| {
            let mut records =
                csv_reader(&sample[..], separator).into_byte_records().map_while(Result::ok);
            records.find_map(|record| {
                Some((record.position()?.byte(), separator, Columns::of(&record)?))
            })
        });
        let Some((start, separator, columns)) = found.min_by_key(|(start, ..)| *start) else {
            bail!("no row names the columns: the first should be slug,url");
        };
        let reader = csv_reader(Watched { text, has_ended: false }.take(u64::MAX), separator);

        let mut remarks = Vec::from_iter(guessed.map(|encoding| {
            format!(
                "the file is not UTF-8, and is read as {}; --encoding names another",
                encoding.name()
            )
        }));
        let others = columns
            .names
            .iter()
            .enumerate()
            .filter(|(index, _)| ![columns.slug, columns.url].contains(index));
        let others =
            Vec::from_iter(others.map(|(_, name)| name.as_str()).filter(|name| !name.is_empty()));
        for used in [columns.slug, columns.url].map(|index| &columns.names[index]) {
            anyhow::ensure!(
                !others.iter().any(|other| other.eq_ignore_ascii_case(used)),
                "two columns are named {used}"
            );
        }
        if !others.is_empty() {
            remarks.push(format!("these columns are not used: {}", others.join(", ")));
        }
        Ok(Self {
            reader,
            record: ByteRecord::new(),
            separator,
            header_at: start,
            columns,
            schemes,
            remarks,
        })
    }

    /// The next row, good or bad. An error means that the rest of the file cannot be read.
    pub(crate) fn next(&mut self) -> anyhow::Result<Option<Result<Row, Problem>>> {
        loop {
            let (after, below_header) =
                (self.reader.position().line(), self.reader.position().byte() > self.header_at);
            self.reader.get_mut().set_limit(ROW_BYTES_MAX);
            let more = self
                .reader
                .read_byte_record(&mut self.record)
                .with_context(|| format!("near line {after}"))?;
            if self.reader.get_ref().limit() == 0 {
                bail!("the row at or after line {after} is over 4 MiB long: is a quote left open?");
            } else if !more {
                return Ok(None);
            } else if self.record.as_slice().trim_ascii().is_empty() {
                continue;
            }
            let breaks = memchr::memchr_iter(b'\n', self.record.as_slice()).count() as u64;
            // Our text ends in a line break, so only an open quote makes the reader ask past it.
            let is_open = self.reader.get_ref().get_ref().has_ended;
            let line = self.reader.position().line() - breaks - u64::from(!is_open);
            let detail = match self.parse(&self.record) {
                _ if is_open => {
                    "a quote opens here and is never closed, so no later row was read".into()
                }
                _ if breaks > 0 && self.holds_rows() => {
                    format!(
                        "a quote that opens here takes in the rows down to line {}",
                        line + breaks
                    )
                }
                Ok((slug, target)) if below_header => {
                    return Ok(Some(Ok(Row { line, slug, target })));
                }
                Ok(_) => "it looks like a link, but stands above the header".into(),
                // A title, the header, or the header again, as in files that were joined.
                Err(_)
                    if !below_header
                        || Columns::of(&self.record)
                            .is_some_and(|c| c.names == self.columns.names) =>
                {
                    continue;
                }
                Err(detail) => detail,
            };
            return Ok(Some(Err(Problem { line, detail })));
        }
    }

    /// Whether a cell of several lines is really rows that a stray quote has swallowed.
    fn holds_rows(&self) -> bool {
        let inner_lines =
            self.record.iter().flat_map(|cell| cell.split(|&byte| byte == b'\n').skip(1));
        inner_lines
            .map(|line| line.split(|&byte| byte == self.separator).collect())
            .any(|row| self.cells(&row).is_ok())
    }

    fn parse(&self, record: &ByteRecord) -> Result<(Slug, Target), String> {
        // Even an empty cell too many may mean that a URL has pushed the others along.
        let spilled =
            || record.iter().skip(self.columns.url + 1).any(|cell| !cell.trim_ascii().is_empty());
        if record.len() > self.columns.names.len() && spilled() {
            return Err("it has more cells than the header; put quotes around a URL that holds the separator".into());
        }
        self.cells(record)
    }

    fn cells(&self, record: &ByteRecord) -> Result<(Slug, Target), String> {
        let cell = |index: usize, name: &str| {
            let text = str::from_utf8(record.get(index).unwrap_or_default());
            let text = text.map_err(|_| {
                format!("{name}: it is not UTF-8; name the file's encoding with --encoding")
            })?;
            // A space before a quote keeps the reader from seeing it as one.
            let unquoted = text
                .strip_prefix(' ')
                .and_then(|text| text.trim().strip_prefix('"')?.strip_suffix('"'));
            Ok::<_, String>(unquoted.unwrap_or(text).trim())
        };
        let slug =
            percent_decode_str(cell(self.columns.slug, "slug")?.trim_matches('/')).decode_utf8();
        let slug = slug
            .map_err(|_| "slug: its escapes are not UTF-8")?
            .parse()
            .map_err(|cause| format!("slug: {cause}"))?;
        let target = Target::parse(cell(self.columns.url, "url")?, &self.schemes);
        Ok((slug, target.map_err(|cause| format!("url: {cause}"))?))
    }
}

impl Columns {
    fn of(record: &ByteRecord) -> Option<Self> {
        let names = record.iter().map(|name| {
            String::from_utf8_lossy(name).trim().trim_start_matches('\u{feff}').to_owned()
        });
        let names = Vec::from_iter(names);
        let bare = Vec::from_iter(
            names
                .iter()
                .map(|name| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase()),
        );
        let find = |known: &[&str]| {
            known.iter().find_map(|known| bare.iter().position(|name| name == known))
        };
        Some(Self { slug: find(SLUG_HEADERS)?, url: find(URL_HEADERS)?, names })
    }
}

fn csv_reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(64 << 10)
        .from_reader(text)
}
