//! What the names of columns mean.

use std::sync::Arc;

use crate::sources::Row;

pub(crate) type Names = Arc<[String]>;
/// Fields, each with a column's name or number. An empty one means that there is no such column.
pub(crate) type Map = Vec<(Field, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Url,
    /// The whole short URL, or its path.
    Short,
    Slug,
    /// More short URLs for the same target.
    Custom,
    Domain,
    Title,
    Tags,
    Created,
    Updated,
    Starts,
    Expires,
    Clicks,
    ImportedClicks,
    State,
    Redirect,
    Disabled,
    Deleted,
    Enabled,
    ForwardQuery,
    ForwardPath,
    Ios,
    Android,
    ExpiredUrl,
    Password,
    PasswordHash,
    Subdomains,
    Subpaths,
    VisitsMax,
    Owner,
    Metadata,
    Rules,
    Split,
    BlockedBy,
}

use Field::*;

/// Each field's name for `--map`, and then its other headers, the surest first. Case, spaces and
/// punctuation do not count.
#[rustfmt::skip]
const HEADERS: [(Field, &str); BlockedBy as usize + 1] = [
    (Url, "url long_url destination_url original_url target_url redirect_url full_url long_link destination target redirect_to new_url to"),
    (Short, "short_url short_link bitlink shortened_url source_url old_url link source from short"),
    (Slug, "slug short_code keyword short_id slashtag alias back_half custom_slug custom_alias"),
    (Custom, "custom_links custom_link custom_bitlinks custom_bitlink"),
    (Domain, "domain hostname"),
    (Title, "title description comment"),
    (Tags, "tags tag labels"),
    (Created, "created_at date_created created timestamp creation_date created_date created_on date_added date"),
    (Updated, "updated_at"),
    (Starts, "starts_at valid_since valid_from"),
    (Expires, "expires_at expire_in valid_until expiration_date expiration expiry_date expiry_time expiry expires"),
    (Clicks, "clicks total_clicks click_count hits visits visit_count visits_count engagements total_engagements"),
    (ImportedClicks, "imported_clicks"),
    (State, "state status"),
    (Redirect, "redirect status_code redirect_type http_status"),
    (Disabled, "disabled banned paused"), (Deleted, "deleted"),
    (Enabled, "enabled active is_active"),
    (ForwardQuery, "forward_query preserve_query_string"),
    (ForwardPath, "forward_path"),
    (Ios, "ios_url iphone_url ios"),
    (Android, "android_url android"),
    (ExpiredUrl, "expired_url"),
    (Password, "has_password password"),
    (PasswordHash, "password_hash"),
    (Subdomains, "include_subdomains"),
    (Subpaths, "subpath_matching"),
    (VisitsMax, "max_visits clicks_limit"),
    (Owner, "owner"),
    (Metadata, "metadata"),
    (Rules, "rules"),
    (Split, "split"),
    (BlockedBy, "blocked_by"),
];
/// These are a slug only where nothing else is.
const WEAK_SLUGS: &str = "address path original_path key code";
/// In another's file they mean something else.
const ONLY_OURS: [Field; 5] = [Owner, Metadata, Rules, Split, BlockedBy];
/// Nothing is lost with these, so nobody is told that they are not used.
const NEEDLESS: &str = "id link_id etag phase ip error error_line preserve_path_suffix";

/// The headers that give an export away.
const VENDORS: [(&str, &str); 16] = [
    (OURS, "short_url forward_query redirect"),
    ("Bitly", "custom_link"),
    ("Bitly", "bitlink"),
    ("Bitly", "custom_bitlinks"),
    ("YOURLS", "keyword url"),
    ("YOURLS", "source target hits"),
    ("Shlink", "short_code long_url"),
    ("Kutt", "address target"),
    ("Dub", "short_link destination_url"),
    ("Dub", "short_link key url"),
    ("Rebrandly", "slashtag"),
    ("Short.io", "original_url short_url"),
    ("Short.io", "original_url path"),
    (CLOUDFLARE, "source_url target_url"),
    ("Sink", "slug url comment"),
    ("Chhoto", "short_url long_url hits"),
];
pub(crate) const OURS: &str = "atalho";
pub(crate) const CLOUDFLARE: &str = "Cloudflare bulk redirects";

impl Field {
    pub(crate) fn name(self) -> &'static str {
        HEADERS[self as usize].1.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        HEADERS.iter().map(|&(field, _)| field).find(|field| bare(field.name()) == bare(name))
    }

    pub(crate) fn listed() -> String {
        HEADERS[..=ExpiredUrl as usize]
            .iter()
            .map(|(field, _)| field.name())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub(crate) struct Columns {
    pub(crate) names: Names,
    places: [Option<usize>; HEADERS.len()],
    pub(crate) vendor: Option<&'static str>,
    /// Whether a `'` before a formula was put there by the file's writer.
    pub(crate) is_marked: bool,
}

impl Columns {
    pub(crate) fn of(names: Names, map: &Map) -> Result<Self, String> {
        let bares = Vec::from_iter(names.iter().map(|name| bare(name)));
        let position = |header: &str| bares.iter().position(|name| is(name, header));
        // Beside these, a source is where visitors come from.
        let is_of_campaigns = position("medium").or(position("campaign")).is_some();
        let place =
            |header: &str| position(header).filter(|_| header != "source" || !is_of_campaigns);
        let vendor = VENDORS
            .iter()
            .find(|(_, headers)| headers.split(' ').all(|header| place(header).is_some()))
            .map(|known| known.0);
        let is_marked = matches!(vendor, Some(OURS | "Dub")) || place("error_line").is_some();
        let mut this = Self { places: [None; _], vendor, is_marked, names };
        for (field, column) in map.iter().filter(|(_, column)| !column.is_empty()) {
            let by_number = column
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))
                .filter(|&at| at < bares.len());
            let by_name = bares.iter().position(|name| *name == bare(column));
            this.places[*field as usize] = Some(
                by_name
                    .or(by_number)
                    .ok_or_else(|| format!("--map: there is no column {column:?}"))?,
            );
        }

        let find = |this: &mut Self, field: Field, headers: &str| {
            if this.get(field).is_some() || map.iter().any(|&(mapped, _)| mapped == field) {
                return None;
            }
            let found =
                headers.split(' ').filter_map(place).find(|at| !this.places.contains(&Some(*at)));
            this.places[field as usize] = found;
            found
        };
        let mut recognised = Vec::new();
        // `url` is the short one in some exports, so the longer names go first.
        recognised.extend(find(&mut this, Url, "long_url destination_url original_url target_url"));
        for (field, headers) in HEADERS
            .into_iter()
            .filter(|(field, _)| vendor == Some(OURS) || !ONLY_OURS.contains(field))
        {
            recognised.extend(find(&mut this, field, headers));
            if field == Url {
                recognised.extend(find(&mut this, Url, "link"));
            }
        }
        if this.get(Short).is_none() || matches!(vendor, Some("Kutt" | "Dub" | "Short.io")) {
            recognised.extend(find(&mut this, Slug, WEAK_SLUGS));
        }
        if let Some(&at) = recognised
            .iter()
            .find(|&&at| bares.iter().filter(|name| **name == bares[at]).count() > 1)
        {
            return Err(format!(
                "two columns are named {:.100}; --map names one by its number",
                this.names[at]
            ));
        }
        let rival =
            HEADERS[0].1.split(' ').filter_map(place).find(|at| !this.places.contains(&Some(*at)));
        match this.get(Url).zip(rival.filter(|_| !this.has_slugs() && map.is_empty())) {
            Some((url, rival)) => Err(format!(
                "both {:.100} and {:.100} could be the target: say which is which, as in --map short_url=ONE,url=OTHER",
                this.names[url], this.names[rival]
            )),
            None if this.get(Url).is_none() => Err(
                "nothing is named as the target: it should be url, or be named with --map url=NAME"
                    .into(),
            ),
            None => Ok(this),
        }
    }

    /// How surely these are a header: 0 for not at all, and 2 if they name both targets and slugs.
    pub(crate) fn likeness(names: &[String], map: &Map) -> u8 {
        let has = |headers: &str| {
            names.iter().any(|name| headers.split(' ').any(|header| is(&bare(name), header)))
        };
        let by_name = || {
            map.iter().filter(|(_, column)| !column.is_empty() && column.parse::<usize>().is_err())
        };
        if by_name().next().is_some() {
            let has_all =
                by_name().all(|(_, column)| names.iter().any(|name| bare(name) == bare(column)));
            return if has_all { 2 } else { 0 };
        }
        if !has(HEADERS[Url as usize].1) {
            return u8::from(has("link"));
        }
        let slugs = [HEADERS[Short as usize].1, HEADERS[Slug as usize].1, WEAK_SLUGS];
        if slugs.into_iter().any(has) { 2 } else { 1 }
    }

    pub(crate) fn get(&self, field: Field) -> Option<usize> {
        self.places[field as usize]
    }

    pub(crate) fn has_slugs(&self) -> bool {
        self.get(Slug).or(self.get(Short)).or(self.get(Custom)).is_some()
    }

    /// The name of the column of slugs, if it could well mean something else.
    pub(crate) fn guessed_slugs(&self) -> Option<&str> {
        let name =
            &self.names[self.get(Slug).or(self.get(Short)).filter(|_| self.vendor.is_none())?];
        WEAK_SLUGS
            .split(' ')
            .chain(["source", "from"])
            .any(|header| is(&bare(name), header))
            .then_some(name)
    }

    pub(crate) fn unused(&self) -> Vec<&str> {
        let names =
            self.names.iter().enumerate().filter(|(at, _)| !self.places.contains(&Some(*at)));
        let matters = |name: &&str| {
            !name.is_empty() && !NEEDLESS.split(' ').any(|header| is(&bare(name), header))
        };
        names.map(|(_, name)| name.as_str()).filter(matters).collect()
    }

    pub(crate) fn bytes_used_of(&self, row: &Row) -> usize {
        self.places.iter().filter_map(|at| row.cells.get((*at)?)).map(<[u8]>::len).sum()
    }

    pub(crate) fn dates_in<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> + use<'a> {
        let places = [Created, Updated, Starts, Expires].map(|field| self.get(field));
        places.into_iter().filter_map(|at| str::from_utf8(row.cells.get(at?)?).ok())
    }
}

fn bare(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase()
}

fn is(bare: &str, header: &str) -> bool {
    bare.bytes().eq(header.bytes().filter(|&byte| byte != b'_'))
}

const _: () = {
    let mut at = 0;
    while at < HEADERS.len() {
        assert!(HEADERS[at].0 as usize == at);
        at += 1;
    }
};
