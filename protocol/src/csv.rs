//! Rows for a spreadsheet, in which nobody's text can run.

use crate::v1::{Click, Stats};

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

impl Click {
    /// The names of the cells of [`Self::to_csv`].
    pub const COLUMNS: [&str; 15] = [
        "id",
        "time",
        "slug",
        "short_url",
        "link_id",
        "country",
        "referrer",
        "device",
        "browser",
        "system",
        "campaign",
        "source",
        "medium",
        "target",
        "scan",
    ];

    /// One line.
    pub fn to_csv(&self) -> String {
        let Self {
            id,
            time,
            slug,
            short_url,
            link_id,
            country,
            referrer,
            device,
            browser,
            system,
            campaign,
            source,
            medium,
            target,
            scan,
        } = self;
        let scan = &scan.to_string();
        csv_row([
            id, time, slug, short_url, link_id, country, referrer, device, browser, system,
            campaign, source, medium, target, scan,
        ])
    }
}

impl Stats {
    /// One table of `section`, `name` and `count`, which a filter or a pivot takes apart.
    pub fn to_csv(&self) -> String {
        let totals = [
            ("clicks", self.clicks),
            ("bots", self.bots),
            ("imported_clicks", self.imported_clicks),
            ("visitors", self.visitors),
            ("scans", self.scans),
        ];
        let shares = [
            ("countries", &self.countries),
            ("referrers", &self.referrers),
            ("devices", &self.devices),
            ("bot_kinds", &self.bot_kinds),
            ("refused", &self.refused),
            ("top_links", &self.top_links),
            ("browsers", &self.browsers),
            ("systems", &self.systems),
            ("campaigns", &self.campaigns),
            ("sources", &self.sources),
            ("mediums", &self.mediums),
            ("targets", &self.targets),
        ];
        let mut table = csv_row(["section", "name", "count"]);
        let mut add = |section: &str, name: &str, count: u64| {
            table += &csv_row([section, name, &count.to_string()])
        };
        for (name, count) in totals {
            add("totals", name, count);
        }
        add("span", &format!("{}/{}", self.from, self.to), self.clicks);
        for step in &self.series {
            add("clicks", &step.time, step.clicks);
        }
        for step in &self.series {
            add("bots", &step.time, step.bots);
        }
        for (section, all) in shares {
            for share in all {
                add(section, &share.name, share.count);
            }
        }
        table
    }
}
