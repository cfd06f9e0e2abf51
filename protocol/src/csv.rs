//! Rows for a spreadsheet, in which nobody's text can run.

use crate::v1::Stats;

/// One line. Every cell is quoted, since a spreadsheet may split at semicolons or tabs too.
pub fn csv_row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = cells.into_iter().map(|cell| {
        let cell = cell.as_ref();
        format!("\"{}{}\"", if could_run(cell) { "'" } else { "" }, cell.replace('"', "\"\""))
    });
    Vec::from_iter(quoted).join(",") + "\n"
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
