//! The cells of a row by their fields, less what spreadsheets and databases put around them.

use atalho_protocol::unmarked;
use serde::de::DeserializeOwned;

use crate::columns::Field::{self, Slug};
use crate::columns::{Columns, OURS};
use crate::sources::Row;
use crate::values;

pub(crate) struct Cells<'a> {
    pub(crate) row: &'a Row,
    pub(crate) columns: &'a Columns,
}

impl<'a> Cells<'a> {
    /// None if the cell is missing or empty.
    pub(crate) fn text(&self, field: Field) -> Result<Option<&'a str>, String> {
        let Some(bytes) = self.columns.get(field).and_then(|at| self.row.cells.get(at)) else {
            return Ok(None);
        };
        let text = str::from_utf8(bytes).map_err(|_| {
            format!("{}: it is not UTF-8; name the file's encoding with --encoding", field.name())
        })?;
        let text = if self.row.is_exact { text } else { self.tidy(text) };
        // How databases' own tools write that there is nothing.
        let is_null = !self.row.is_exact
            && self.columns.vendor != Some(OURS)
            && field != Slug
            && matches!(text, "NULL" | "\\N");
        Ok(Some(text).filter(|text| !text.is_empty() && !is_null))
    }

    fn tidy(&self, text: &'a str) -> &'a str {
        let text = if self.columns.is_marked { unmarked(text) } else { text };
        // A space before a quote keeps a reader from seeing it as one, and ="007" keeps a spreadsheet from a number.
        let quoted = text
            .strip_prefix([' ', '='])
            .and_then(|text| text.trim().strip_prefix('"')?.strip_suffix('"'));
        if self.columns.vendor == Some(OURS) { text } else { quoted.unwrap_or(text).trim() }
    }

    pub(crate) fn read<T>(
        &self,
        field: Field,
        read: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.text(field)?
            .map(read)
            .transpose()
            .map_err(|cause| format!("{}: {cause}", field.name()))
    }

    pub(crate) fn string(&self, field: Field) -> Result<Option<String>, String> {
        Ok(self.text(field)?.map(String::from))
    }

    pub(crate) fn json<T: DeserializeOwned + Default>(&self, field: Field) -> Result<T, String> {
        Ok(self
            .read(field, |text| serde_json::from_str(text).map_err(|cause| cause.to_string()))?
            .unwrap_or_default())
    }

    /// Whether it holds anything but a way of saying no.
    pub(crate) fn is_set(&self, field: Field) -> Result<bool, String> {
        Ok(self.text(field)?.is_some_and(|text| values::flag(text) != Ok(false)))
    }
}
