//! The rows that were refused, in a file that can be repaired and imported.

use std::io::{self, Write};

use atalho_protocol::{csv_cell, csv_row, unmarked};

use crate::reader::Entry;
use crate::row::{Detail, Names};

const OWN_COLUMNS: [&str; 2] = ["error_line", "error"];

/// A table's rows go into CSV with two more columns. Other rows stay as they were, under a comment.
pub struct Rejects<W> {
    out: W,
    header: Names,
}

impl<W: Write> Rejects<W> {
    /// It writes nothing until the first row.
    pub fn new(out: W) -> Self {
        Self { out, header: Names::default() }
    }

    /// Adds a row, and why it was refused.
    pub fn add(&mut self, Entry { line, row, .. }: &Entry, detail: &str) -> io::Result<()> {
        if let Some(text) = &row.text {
            writeln!(self.out, "# line {line}: {}", detail.replace(char::is_control, " "))?;
            return self.out.write_all(&[text, &b"\n"[..]].concat());
        }
        // It may be a file of rejects itself.
        let is_kept =
            |at: &usize| row.names.get(*at).is_none_or(|name| !OWN_COLUMNS.contains(&&**name));
        let header = &mut self.header;
        if header.is_empty() {
            *header = row.names.clone();
            let names = (0..row.names.len()).filter(is_kept).map(|at| &*row.names[at]);
            self.out.write_all(csv_row(OWN_COLUMNS.into_iter().chain(names)).as_bytes())?;
        }
        // The tables of one dump may differ in their columns.
        let places = if *header == row.names {
            Vec::from_iter((0..row.cells.len()).filter(is_kept).map(Some))
        } else {
            header.iter().map(|name| row.names.iter().position(|own| own == name)).collect()
        };
        // CSV has no hyperlinks, so an address takes the place of the words over it.
        let cell = |at: Option<usize>| {
            let shown = at.and_then(|at| row.cells.get(at)).unwrap_or_default();
            let address = row.details_of(at).find_map(|detail| match detail {
                Detail::Hyperlink(Some(address)) if !shown.contains(&b'/') => {
                    Some(address.as_bytes())
                }
                _ => None,
            });
            address.unwrap_or(shown)
        };
        let number = line.to_string();
        let cells =
            [number.as_bytes(), detail.as_bytes()].into_iter().chain(places.into_iter().map(cell));
        self.out.write_all(&Vec::from_iter(cells.map(written)).join(&b','))?;
        self.out.write_all(b"\n")
    }

    /// Writes what is buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Bytes that are not UTF-8 stay as they were, so that `--encoding` can still make sense of them.
fn written(cell: &[u8]) -> Vec<u8> {
    match str::from_utf8(cell) {
        Ok(text) => csv_cell(unmarked(text)).into(),
        Err(_) => {
            let widened = String::from_iter(cell.iter().copied().map(char::from));
            csv_cell(unmarked(&widened)).chars().filter_map(|wide| wide.try_into().ok()).collect()
        }
    }
}
