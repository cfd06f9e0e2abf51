//! The kinds of file, told apart by their first bytes.

mod delimited;
mod dump;
mod json;
mod rules;
mod table;
mod workbook;
mod xml;

use std::io::{BufRead, BufReader, Read};

use csv::ByteRecord;
use flate2::read::MultiGzDecoder;

use crate::columns::Names;
use crate::link::Context;
use crate::text::{self, Bounded};
use crate::{Error, Input};

/// Bounds what a quote that is never closed can swallow.
const ROW_BYTES_MAX: usize = 4 << 20;

type Rows = Box<dyn Iterator<Item = Result<Row, Error>> + Send>;

pub(crate) struct Source {
    pub(crate) format: &'static str,
    /// None if each row has its own.
    pub(crate) names: Option<Names>,
    /// Empty rows are left out.
    pub(crate) rows: Rows,
}

#[derive(Default)]
pub(crate) struct Row {
    pub(crate) line: u64,
    pub(crate) names: Names,
    pub(crate) cells: ByteRecord,
    /// The cells that a workbook did not hold as text.
    pub(crate) kinds: Vec<(usize, Kind)>,
    /// A program wrote it, so its cells need no tidying.
    pub(crate) is_exact: bool,
    /// As it was written, unless it is a table's.
    pub(crate) text: Option<Vec<u8>>,
    /// Why it can be no link, if that is known already.
    pub(crate) fault: Option<String>,
}

impl Row {
    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> usize {
        let Self { cells, text, .. } = self;
        cells.as_slice().len()
            + cells.len() * size_of::<usize>()
            + text.as_ref().map_or(0, Vec::len)
    }
}

/// Up to `count`, and fewer if they are large. An error is the last.
pub(crate) fn first_rows(
    rows: &mut impl Iterator<Item = Result<Row, Error>>,
    count: usize,
) -> Vec<Result<Row, Error>> {
    let (mut first, mut bytes) = (Vec::new(), 0);
    while first.len() < count
        && bytes < ROW_BYTES_MAX
        && let Some(row) = rows.next()
    {
        bytes += row.as_ref().map_or(ROW_BYTES_MAX, Row::bytes);
        first.push(row);
    }
    first
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Number,
    Date,
}

impl Source {
    pub(crate) fn open(input: Input, context: &mut Context) -> Result<Self, Error> {
        let settings = &context.settings;
        let (mut sample, mut input) = text::peek(input)?;
        if sample.starts_with(b"\x1f\x8b") {
            let unpacked =
                text::peek(Box::new(Bounded(MultiGzDecoder::new(input), settings.bytes_max)));
            (sample, input) =
                unpacked.map_err(|cause| Error(format!("its gzip cannot be unpacked: {cause}")))?;
        }
        for (magic, kind) in [
            (&b"\xd0\xcf\x11\xe0"[..], "an old or a locked workbook: save it as xlsx or CSV"),
            (b"SQLite format 3", "a SQLite database: export its table of links as CSV"),
            (b"%PDF", "a PDF document"),
            (b"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it, or use gzip"),
            (b"\xfd7zXZ", "compressed with xz: unpack it, or use gzip"),
        ] {
            if sample.starts_with(magic) {
                return Err(Error(format!("it is {kind}")));
            }
        }
        if sample.starts_with(b"PK\x03\x04") {
            return workbook::open(input, context);
        }

        let (input, guessed) = text::decode(input, settings.encoding)?;
        context.remarks.extend(guessed.map(|encoding| {
            format!(
                "the file is not UTF-8, and is read as {}; --encoding names another",
                encoding.name()
            )
        }));
        let (sample, input) = text::peek(input)?;
        let start = String::from_utf8_lossy(&sample);
        if json::recognises(&start) {
            Ok(json::open(&start, input, &context.settings.map))
        } else if dump::recognises(&start) {
            dump::open(input)
        } else if let Some(dialect) = rules::recognise(&start) {
            Ok(rules::open(dialect, input, &mut context.remarks))
        } else {
            delimited::open(&sample, input, context)
        }
    }
}

/// The lines that are neither empty nor comments, each with its number.
fn lines(input: Input) -> impl Iterator<Item = Result<(u64, Vec<u8>), Error>> + Send {
    let (mut input, mut number) = (BufReader::new(input), 0);
    std::iter::from_fn(move || {
        loop {
            let mut line = Vec::new();
            number += 1;
            match input.by_ref().take(ROW_BYTES_MAX as u64 + 1).read_until(b'\n', &mut line) {
                Ok(0) => return None,
                Ok(bytes) if bytes > ROW_BYTES_MAX && !line.ends_with(b"\n") => {
                    return Some(Err(too_long(number)));
                }
                Ok(_) if matches!(line.trim_ascii(), [] | [b'#', ..]) => {}
                Ok(_) => return Some(Ok((number, line.trim_ascii().into()))),
                Err(cause) => return Some(Err(unreadable(number, cause))),
            }
        }
    })
}

/// The same lines of a sample.
fn first_lines(sample: &str) -> impl Iterator<Item = &str> + Clone {
    sample.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn names(list: &str) -> Names {
    list.split(' ').map(String::from).collect()
}

fn too_long(line: u64) -> Error {
    Error(format!("the row at or after line {line} is over 4 MiB long: is a quote left open?"))
}

fn unreadable(line: u64, cause: impl std::fmt::Display) -> Error {
    Error(format!("near line {line}: {cause}"))
}
