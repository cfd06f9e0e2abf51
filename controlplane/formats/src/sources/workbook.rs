//! One sheet of an xlsx workbook, each cell as it is shown. It is read here, and not by a crate for
//! workbooks, because the slug `007` may be the number 7 under the format `000`, which those drop.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek};

use zip::ZipArchive;

use super::hyperlinks::{Hyperlinks, position};
use super::source::Source;
use super::table::{Header, TITLE_ROWS_MAX, no_header};
use super::xml::{Formula, Node, Xml, broken};
use crate::error::Error;
use crate::notes::Notes;
use crate::row::{Detail, ROW_BYTES_MAX, Row, first_rows};
use crate::settings::Settings;
use crate::text::{Bounded, Input};

const COLUMNS_MAX: usize = 16_384;
/// Shared strings are held in memory.
const STRINGS_BYTES_MAX: u64 = 512 << 20;
/// Between the two days from which a workbook may count.
const DAYS_TO_1904: f64 = 1462.0;

pub(super) fn open(
    mut input: Input,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Source, Error> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file)?;
    let mut book =
        Book { archive: ZipArchive::new(file).map_err(broken)?, bytes_left: settings.bytes_max };
    let (sheets, from_1904) = book.sheets()?;
    let shared =
        std::sync::Arc::new(Shared { strings: book.strings()?, styles: book.styles()?, from_1904 });
    let all = Vec::from_iter(sheets.iter().map(|(name, _)| &**name)).join(", ");
    let is_wanted = |name: &str| {
        settings.sheet.as_ref().is_none_or(|wanted| wanted.to_lowercase() == name.to_lowercase())
    };
    if !sheets.iter().any(|(name, _)| is_wanted(name)) {
        return Err(Error(format!("there is no such sheet; there are {all:.500}")));
    }
    let mut is_empty = true;
    for (name, path) in sheets.iter().filter(|(name, _)| is_wanted(name)) {
        let Some(xml) = book.part(path, u64::MAX)? else { continue };
        let mut rows = Sheet {
            xml,
            shared: shared.clone(),
            hyperlinks: book.hyperlinks(path)?,
            linking_groups: HashSet::new(),
            line: 0,
        };
        let start: Vec<Row> =
            first_rows(&mut rows, TITLE_ROWS_MAX).into_iter().collect::<Result<_, _>>()?;
        is_empty &= start.is_empty();
        let Some(header) = Header::among(start.iter(), &settings.map)
            .or_else(|| Header::by_numbers(&start, &settings.map))
        else {
            continue;
        };
        if sheets.len() > 1 && settings.sheet.is_none() {
            notes.once(&format!(
                "only the sheet {name:.100} is read, of {all:.500}; --sheet names another"
            ));
        }
        return header.over(
            Box::new(start.into_iter().map(Ok).chain(rows)),
            "xlsx workbook",
            None,
            &settings.map,
        );
    }
    Err(if is_empty { Error("it is empty".into()) } else { no_header() })
}

struct Book {
    archive: ZipArchive<File>,
    bytes_left: u64,
}

/// What a number looks like under a cell's style.
#[derive(Clone, Copy)]
enum Style {
    Date,
    /// With at least so many digits.
    Number(usize),
}

struct Shared {
    strings: Strings,
    styles: Vec<Style>,
    from_1904: bool,
}

/// All of them in a row, and where each ends.
#[derive(Default)]
struct Strings(String, Vec<usize>);

impl Book {
    /// Unpacks it to a file, which checks its sum before any of it is used.
    fn part(&mut self, path: &str, bytes_max: u64) -> Result<Option<Xml>, Error> {
        let Some(index) = self.archive.index_for_name(path) else { return Ok(None) };
        let packed = self.archive.by_index(index).map_err(broken)?;
        let mut file = tempfile::tempfile()?;
        self.bytes_left -=
            io::copy(&mut Bounded(packed, self.bytes_left.min(bytes_max)), &mut file)
                .map_err(broken)?;
        file.rewind()?;
        Ok(Some(Xml::new(file)))
    }

    fn tags(&mut self, path: &str, mut each: impl FnMut(Node)) -> Result<(), Error> {
        let Some(mut xml) = self.part(path, STRINGS_BYTES_MAX)? else { return Ok(()) };
        while let Some(node) = xml.next()? {
            each(node);
        }
        Ok(())
    }

    /// The name and the path of each, and whether days count from 1904.
    fn sheets(&mut self) -> Result<(Vec<(String, String)>, bool), Error> {
        let (mut paths, mut sheets, mut from_1904) = (HashMap::new(), Vec::new(), false);
        self.tags("xl/_rels/workbook.xml.rels", |node| {
            let path = |target: &str| {
                target.strip_prefix('/').map_or(format!("xl/{target}"), String::from)
            };
            if let Some(id) = node.value("Relationship", "Id")
                && let Some(target) = node.value("Relationship", "Target")
            {
                paths.insert(id.to_owned(), path(target));
            }
        })?;
        self.tags("xl/workbook.xml", |node| {
            from_1904 |= matches!(node.value("workbookPr", "date1904"), Some("1" | "true"));
            let path = node.value("sheet", "id").and_then(|id| paths.remove(id));
            if let Some((name, path)) = node.value("sheet", "name").zip(path) {
                sheets.push((name.to_owned(), path));
            }
        })?;
        if sheets.is_empty() {
            return Err(Error(
                "it is a zip file but no xlsx workbook: unpack it, or save it as xlsx or CSV"
                    .into(),
            ));
        }
        Ok((sheets, from_1904))
    }

    /// They come after the rows of a sheet, so one that has any is gone through twice.
    fn hyperlinks(&mut self, sheet: &str) -> Result<Hyperlinks, Error> {
        let (folder, file) = sheet.rsplit_once('/').unwrap_or_default();
        let (mut targets, mut links) = (HashMap::new(), Hyperlinks::default());
        self.tags(&format!("{folder}/_rels/{file}.rels"), |node| {
            let value = |attribute| node.value("Relationship", attribute).map(String::from);
            if value("Type").is_some_and(|kind| kind.ends_with("/hyperlink")) {
                targets.extend(value("Id").zip(value("Target")));
            }
        })?;
        if !targets.is_empty()
            && let Some(mut xml) = self.part(sheet, u64::MAX)?
        {
            while let Some(node) = xml.next()? {
                links.add(&node, &targets)?;
            }
        }
        Ok(links)
    }

    fn strings(&mut self) -> Result<Strings, Error> {
        let Some(mut xml) = self.part("xl/sharedStrings.xml", STRINGS_BYTES_MAX)? else {
            return Ok(Strings::default());
        };
        let (mut all, mut ends) = (String::new(), Vec::new());
        while let Some(node) = xml.next()? {
            if node.opens("si") {
                all.push_str(&xml.text_until("si")?.0);
                ends.push(all.len());
            }
        }
        Ok(Strings(all, ends))
    }

    fn styles(&mut self) -> Result<Vec<Style>, Error> {
        let (mut formats, mut styles, mut are_of_cells) = (HashMap::new(), Vec::new(), false);
        self.tags("xl/styles.xml", |node| {
            are_of_cells = (are_of_cells || node.opens("cellXfs")) && !node.closes("cellXfs");
            if let Some(id) = node.value("numFmt", "numFmtId")
                && let Some(code) = node.value("numFmt", "formatCode")
            {
                formats.insert(id.to_owned(), style_of(code));
            }
            if are_of_cells && node.opens("xf") {
                let id = node.value("xf", "numFmtId").unwrap_or_default();
                let built_in = if matches!(id.parse(), Ok(14..=22 | 45..=47)) {
                    Style::Date
                } else {
                    Style::Number(0)
                };
                styles.push(formats.get(id).copied().unwrap_or(built_in));
            }
        })?;
        Ok(styles)
    }
}

fn style_of(format: &str) -> Style {
    let unquoted = String::from_iter(format.split(['"', '[', ']']).step_by(2)).to_lowercase();
    if unquoted.contains(['d', 'y', 'h']) {
        Style::Date
    } else if format.len() < 256 && format.bytes().all(|byte| byte == b'0') {
        Style::Number(format.len())
    } else {
        Style::Number(0)
    }
}

struct Sheet {
    xml: Xml,
    shared: std::sync::Arc<Shared>,
    hyperlinks: Hyperlinks,
    /// The groups of cells that share a formula with a hyperlink.
    linking_groups: HashSet<u16>,
    line: u64,
}

impl Iterator for Sheet {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

impl Sheet {
    fn hyperlink(&mut self, column: usize, Formula { text, group }: Formula) -> Option<Detail> {
        let found = self.hyperlinks.behind((self.line, column), &text);
        self.linking_groups.extend(group.filter(|_| text.contains("HYPERLINK(")));
        found.or(group
            .filter(|group| self.linking_groups.contains(group))
            .map(|_| Detail::Hyperlink(None)))
    }

    fn next_row(&mut self) -> Result<Option<Row>, Error> {
        let mut row = Row::default();
        while let Some(node) = self.xml.next()? {
            if node.opens("row") {
                self.line = node
                    .value("row", "r")
                    .and_then(|number| number.parse().ok())
                    .unwrap_or(self.line.saturating_add(1));
                row = Row { line: self.line, ..Row::default() };
            } else if node.opens("c") {
                let (_, column) = position(node.value("c", "r").unwrap_or_default());
                while row.cells.len() + 1 < column.min(COLUMNS_MAX) {
                    row.cells.push_field(b"");
                }
                let (value, formula) = self.xml.text_until("c")?;
                let is_uncalculated =
                    formula.is_some() && value.is_empty() && node.value("c", "t") != Some("str");
                let (text, kind) = self.shared.shown(&node, value)?;
                let hyperlink = self.hyperlink(row.cells.len() + 1, formula.unwrap_or_default());
                let kind = kind
                    .or((is_uncalculated && hyperlink.is_none()).then_some(Detail::Uncalculated));
                row.details.extend(
                    kind.into_iter().chain(hyperlink).map(|detail| (row.cells.len(), detail)),
                );
                row.cells.push_field(text.as_bytes());
                if row.cells.as_slice().len() + row.cells.len() > ROW_BYTES_MAX
                    || row.details.len() > 2 * COLUMNS_MAX
                {
                    return Err(broken(format_args!("row {} is over 4 MiB long", row.line)));
                }
            } else if node.closes("row") && !row.cells.as_slice().trim_ascii().is_empty() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

impl Shared {
    fn shown(&self, cell: &Node, value: String) -> Result<(String, Option<Detail>), Error> {
        let style =
            cell.value("c", "s").and_then(|index| self.styles.get(index.parse::<usize>().ok()?));
        Ok(match (cell.value("c", "t"), value.parse::<f64>(), style) {
            (Some("s"), ..) if !value.is_empty() => (
                self.strings
                    .get(&value)
                    .ok_or_else(|| broken("a cell names a string that is not there"))?
                    .into(),
                None,
            ),
            (Some("b"), ..) => (if value == "1" { "true" } else { "false" }.into(), None),
            (Some("d"), ..) => (value, Some(Detail::Date)),
            (None | Some("n"), Ok(days), Some(Style::Date)) => (
                (days + if self.from_1904 { DAYS_TO_1904 } else { 0.0 }).to_string(),
                Some(Detail::Date),
            ),
            (None | Some("n"), Ok(number), Some(&Style::Number(digits @ 2..))) => {
                (format!("{number:0digits$}"), None)
            }
            (None | Some("n"), Ok(number), _) => (number.to_string(), Some(Detail::Number)),
            _ => (value, None),
        })
    }
}

impl Strings {
    fn get(&self, index: &str) -> Option<&str> {
        let Self(all, ends) = self;
        let index = index.parse::<usize>().ok()?;
        let end = *ends.get(index)?;
        all.get(index.checked_sub(1).map_or(0, |before| ends[before])..end)
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    /// Reaching it would unpack half a gigabyte to disk.
    #[test]
    fn shared_strings_have_the_documented_bound() {
        let documented = limit("Shared strings of a workbook, unpacked").value();
        assert_eq!(STRINGS_BYTES_MAX, documented as u64);
    }
}
