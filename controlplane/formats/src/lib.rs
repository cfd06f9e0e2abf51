//! Reads links from the files that people have, as a stream.
//!
//! Each of the `sources` turns one kind of file into rows of cells under named columns. From there
//! all share one way: `columns` finds what each name means, and `link` makes links of a row, with
//! `values` and `dates` for its `cells`. What cannot be read surely is refused by its line.

mod cells;
mod columns;
mod dates;
mod link;
mod rejects;
mod settings;
mod sources;
mod text;
mod values;

use std::collections::VecDeque;
use std::io::{self, Read};

use atalho_protocol::v1;

use columns::Columns;
use link::Context;
pub use rejects::Rejects;
pub use settings::Settings;
use sources::{Row, Source};

/// A file's bytes.
pub type Input = Box<dyn Read + Send>;

/// Rows that are looked at to learn whether dates begin with the day or the month.
const SAMPLE_ROWS: usize = 1000;

/// Why a file, or the rest of it, cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self(cause.to_string())
    }
}

/// One row of a file.
pub struct Entry {
    /// From 1, as an editor shows it.
    pub line: u64,
    /// One or more, or why there are none. Slugs and targets are not checked yet.
    pub links: Result<Vec<v1::ImportedLink>, String>,
    row: Row,
}

impl Entry {
    /// About what it takes in memory, and at least what its links take in a message.
    pub fn bytes(&self) -> usize {
        self.row.bytes() * self.links.as_ref().map_or(1, Vec::len)
    }
}

/// A file that is being read.
pub struct Reader {
    source: Source,
    ahead: VecDeque<Result<Row, Error>>,
    /// Those of the last row. In JSON they may differ from row to row.
    columns: Option<Columns>,
    format: &'static str,
    context: Context,
}

impl Reader {
    /// Recognises a file by its content.
    pub fn open(input: Input, settings: Settings) -> Result<Self, Error> {
        let mut context = Context { settings, remarks: Vec::new(), said: Default::default() };
        let source = Source::open(input, &mut context)?;
        let mut this =
            Self { format: source.format, source, ahead: VecDeque::new(), columns: None, context };
        this.ahead = sources::first_rows(&mut this.source.rows, SAMPLE_ROWS).into();
        let first = this
            .ahead
            .iter()
            .flatten()
            .find(|row| row.fault.is_none())
            .map(|row| row.names.clone());
        if let Some(names) = this.source.names.clone().or(first) {
            let columns = Columns::of(names, &this.context.settings.map).map_err(Error)?;
            this.format = columns.vendor.unwrap_or(this.format);
            this.context.describe(&columns, this.format);
            let rows = this.ahead.iter().flatten().filter(|row| row.names == columns.names);
            this.context.learn_date_order(rows.flat_map(|row| columns.dates_in(row)));
            this.columns = Some(columns);
        }
        Ok(this)
    }

    /// Whose export it is, or else what kind of file.
    pub fn format(&self) -> &'static str {
        self.format
    }

    /// Whether any column holds slugs.
    pub fn has_slugs(&self) -> bool {
        self.columns.as_ref().is_some_and(Columns::has_slugs)
    }

    /// What a person should know about how it is being read, and has not been told yet.
    pub fn take_remarks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.context.remarks)
    }

    /// The next row, good or bad. An error means that the rest of the file cannot be read.
    pub fn next_entry(&mut self) -> Result<Option<Entry>, Error> {
        let Some(mut row) =
            self.ahead.pop_front().or_else(|| self.source.rows.next()).transpose()?
        else {
            return Ok(None);
        };
        let links = row.fault.take().map_or_else(|| self.links_of(&row), Err);
        Ok(Some(Entry { line: row.line, links, row }))
    }

    fn links_of(&mut self, row: &Row) -> Result<Vec<v1::ImportedLink>, String> {
        let columns = match self.columns.take().filter(|columns| columns.names == row.names) {
            Some(same) => same,
            None => Columns::of(row.names.clone(), &self.context.settings.map)
                .inspect(|columns| self.context.name_unused(columns))?,
        };
        self.context.links_of(row, self.columns.insert(columns))
    }
}
