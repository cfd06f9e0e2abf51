//! Rows for a spreadsheet, in which nobody's text can run.

use crate::v1::Stats;

/// One line.
pub fn csv_row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(cells.into_iter().map(|cell| csv_cell(cell.as_ref()))).join(",") + "\n"
}

/// It is always quoted, since a spreadsheet may split at semicolons or tabs too.
pub fn csv_cell(cell: &str) -> String {
    format!("\"{}{}\"", if could_run(cell) { "'" } else { "" }, cell.replace('"', "\"\""))
}

/// Takes off the mark that [`csv_row`] may have put before a cell.
pub fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| could_run(rest)).unwrap_or(cell)
}

/// A cell that begins with the mark gets it too, so that it can be undone.
fn could_run(cell: &str) -> bool {
    cell.starts_with(['\t', '\r', '\n', '\''])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

impl Stats {
    /// One table of `section`, `name` and `count`, which a filter or a pivot takes apart.
    pub fn to_csv(&self) -> String {
        let totals = [
            ("clicks", self.clicks),
            ("bots", self.bots),
            ("imported_clicks", self.imported_clicks),
        ];
        let shares = [
            ("countries", &self.countries),
            ("referrers", &self.referrers),
            ("devices", &self.devices),
            ("bot_kinds", &self.bot_kinds),
            ("refused", &self.refused),
            ("top_links", &self.top_links),
        ];
        let rows = (totals.into_iter().map(|(name, count)| ("totals", name, count)))
            .chain(self.series.iter().map(|step| ("clicks", &*step.time, step.clicks)))
            .chain(self.series.iter().map(|step| ("bots", &*step.time, step.bots)))
            .chain(shares.into_iter().flat_map(|(section, all)| {
                all.iter().map(move |share| (section, &*share.name, share.count))
            }));
        let lines = rows.map(|(section, name, count)| csv_row([section, name, &count.to_string()]));
        csv_row(["section", "name", "count"]) + &String::from_iter(lines)
    }
}
