//! From the cells of a row to its links. A row is taken whole or not at all.

use std::collections::BTreeSet;

use atalho_protocol::v1;

use crate::cells::Cells;
use crate::columns::Field::*;
use crate::columns::{CLOUDFLARE, Columns, OURS};
use crate::dates::{self, Order};
use crate::sources::{Kind, Row};
use crate::{Settings, values};

const SAID_MAX: usize = 200;
const CUSTOM_LINKS_MAX: usize = 100;
/// Far more than the largest link, and small enough that all of a row's links fit one call.
const LINK_BYTES_MAX: usize = 128 << 10;

/// What all the rows of a file share.
pub(crate) struct Context {
    pub(crate) settings: Settings,
    pub(crate) remarks: Vec<String>,
    /// What has been remarked on: columns' names, and kinds of slug.
    pub(crate) said: BTreeSet<String>,
}

/// A host and a slug.
type Name = (Option<String>, Option<String>);

impl Context {
    /// In JSON, any row may bring new ones.
    pub(crate) fn name_unused(&mut self, columns: &Columns) {
        let is_new = |name: &&str| {
            self.said.len() < SAID_MAX && self.said.insert(format!("column {name:.100}"))
        };
        if let unused @ [_, ..] = &Vec::from_iter(columns.unused().into_iter().filter(is_new))[..] {
            self.remarks.push(format!("these columns are not used: {:.500}", unused.join(", ")));
        }
    }

    fn say_once(&mut self, remark: &str) {
        if self.said.insert(remark.into()) {
            self.remarks.push(remark.into());
        }
    }

    pub(crate) fn describe(&mut self, columns: &Columns, format: &str) {
        self.name_unused(columns);
        if let Some(name) = columns.guessed_slugs().filter(|_| self.settings.map.is_empty()) {
            self.remarks.push(format!("slugs are taken from the column {name:.100}; --map slug=,short_url= gives tokens instead"));
        }
        if !columns.has_slugs() {
            self.remarks.push(
                "no column holds slugs, so each link gets a token; --map slug=NAME names one"
                    .into(),
            );
        }
        if matches!(format, "Dub" | "Sink" | "nginx map") {
            self.remarks.push(format!("{format} usually ignores case in slugs; here only a domain added with --case-insensitive does"));
        }
    }

    pub(crate) fn learn_date_order<'a>(&mut self, dates: impl Iterator<Item = &'a str>) {
        let mut evidence = dates
            .filter(|date| !date.contains('.'))
            .filter_map(|date| Some((dates::order_of(date)?, date)));
        if let Some((order, date)) = evidence.next().filter(|_| self.settings.order.is_none())
            && evidence.all(|(other, _)| other == order)
        {
            let first = if order == Order::DayFirst { "day" } else { "month" };
            self.remarks.push(format!("dates are read with the {first} first, as {date:.40} shows; --date-order says otherwise"));
            self.settings.order = Some(order);
        }
    }

    pub(crate) fn links_of(
        &mut self,
        row: &Row,
        columns: &Columns,
    ) -> Result<Vec<v1::ImportedLink>, String> {
        let cells = Cells { row, columns };
        refuse_what_we_lack(&cells)?;
        if columns.bytes_used_of(row) > LINK_BYTES_MAX {
            return Err(format!("it has over {LINK_BYTES_MAX} bytes"));
        }
        let time = |field| -> Result<_, String> {
            let parse = |text| dates::parse(text, self.settings.order, &self.settings.zone);
            Ok(cells.read(field, parse)?.flatten().map(|time| time.to_string()))
        };
        let mut link = v1::NewLink {
            starts_at: time(Starts)?,
            expires_at: time(Expires)?,
            paused: cells
                .read(Disabled, values::flag)?
                .max(cells.read(Enabled, values::flag)?.map(|is_on| !is_on)),
            ..self.fields(&cells)?
        };
        let clicks = |field| cells.read(field, values::count).map(Option::unwrap_or_default);
        let mut imported = v1::ImportedLink {
            line: row.line,
            created_at: time(Created)?,
            updated_at: time(Updated)?,
            clicks: clicks(Clicks)?.saturating_add(clicks(ImportedClicks)?),
            deleted: cells.read(Deleted, values::flag)? == Some(true),
            ..Default::default()
        };
        cells.read(State, |state| take_state(state, &cells, &mut link, &mut imported))?;
        link.redirect = link.redirect.or((columns.vendor == Some(CLOUDFLARE)).then_some(301));

        let mut names = self.names(&cells)?;
        let (host, slug) = names.remove(0);
        // The clicks are counted once, with the first name.
        let others = Vec::from_iter(names.into_iter().map(|(host, slug)| v1::ImportedLink {
            host,
            clicks: 0,
            link: Some(v1::NewLink { slug, ..link.clone() }),
            ..imported.clone()
        }));
        Ok([v1::ImportedLink { host, link: Some(v1::NewLink { slug, ..link }), ..imported }]
            .into_iter()
            .chain(others)
            .collect())
    }

    fn fields(&self, cells: &Cells<'_>) -> Result<v1::NewLink, String> {
        let mut rules: Vec<v1::Rule> = cells.json(Rules)?;
        for (field, device) in [(Ios, "ios"), (Android, "android")] {
            if let Some(url) = cells.string(field)? {
                rules.push(v1::Rule { url, devices: vec![device.into()], ..Default::default() });
            }
        }
        let forwarding = |rule: &str| {
            Ok(values::flag(rule)
                .map_or(rule, |is_on| if is_on { "visitor_wins" } else { "off" })
                .to_owned())
        };
        Ok(v1::NewLink {
            url: cells.read(Url, |url| self.absolute(url))?.ok_or("url: it is empty")?,
            title: cells.string(Title)?,
            tags: cells
                .text(Tags)?
                .map(|tags| values::list(tags, &[',', '|', ';']))
                .unwrap_or_default(),
            redirect: cells.read(Redirect, status)?,
            forward_query: cells.read(ForwardQuery, forwarding)?,
            forward_path: cells.read(ForwardPath, values::flag)?,
            expired_url: cells.string(ExpiredUrl)?,
            password_hash: cells.string(PasswordHash)?,
            owner: cells.string(Owner)?,
            metadata: cells.string(Metadata)?,
            split: cells.json(Split)?,
            rules,
            ..Default::default()
        })
    }

    fn absolute(&self, url: &str) -> Result<String, String> {
        match &self.settings.base_url {
            _ if !url.starts_with('/') => Ok(url.into()),
            Some(base) => base.join(url).map(String::from).map_err(|cause| cause.to_string()),
            None => Err("it is a path on the old site: name that with --base-url".into()),
        }
    }

    /// One for each of a row's links. There is at least one.
    fn names(&mut self, cells: &Cells<'_>) -> Result<Vec<Name>, String> {
        let domain = cells.text(Domain)?.filter(|&domain| domain != "DEFAULT");
        let short = cells.text(Short)?.map(|short| match values::host_and_path(short) {
            (None, host) if cells.columns.vendor == Some(CLOUDFLARE) && !host.contains('/') => {
                (Some(host), "")
            }
            parts => parts,
        });
        let own = cells.text(Slug)?.map(|slug| {
            if slug.contains("://") { values::host_and_path(slug) } else { (None, slug) }
        });
        let field = if own.is_some() { Slug } else { Short };
        match cells.row.kinds.iter().find(|(at, _)| Some(*at) == cells.columns.get(field)) {
            Some((_, Kind::Date)) => {
                return Err("slug: the spreadsheet has made a date of it".into());
            }
            Some((_, Kind::Number)) => self.say_once("some slugs are stored as numbers, so any zeros before them were lost in the spreadsheet"),
            _ => {}
        }
        if let (Some((None, slug)), None) = (own, short)
            && values::host_and_path(slug).0.is_some()
        {
            self.say_once("some slugs begin like a host, which stays part of them; if they are short URLs, give --map short_url=COLUMN");
        }
        let host = domain.or(own.and_then(|(host, _)| host)).or(short.and_then(|(host, _)| host));
        let customs = cells
            .text(Custom)?
            .map(|list| values::list(list, &[',', '|', ';', '\n', ' ']))
            .unwrap_or_default();
        if customs.len() > CUSTOM_LINKS_MAX {
            return Err(format!("custom_links: there are over {CUSTOM_LINKS_MAX}"));
        }
        let customs = customs
            .iter()
            .map(|custom| values::host_and_path(custom))
            .map(|(own, path)| (own.or(host), path));
        let mut names = Vec::new();
        for (host, path) in own.or(short).map(|(_, path)| (host, path)).into_iter().chain(customs) {
            let is_ours = cells.columns.vendor == Some(OURS);
            if !is_ours
                && (path.ends_with("/*")
                    || path == "*"
                    || (path.contains('*') && cells.columns.vendor == Some(CLOUDFLARE)))
            {
                return Err(
                    "slug: it has a wildcard, which cannot be imported; a link can forward paths"
                        .into(),
                );
            } else if !is_ours && values::is_rewritten_number(path) {
                return Err(format!(
                    "slug: {path:.40} is what a spreadsheet makes of a number; keep that column as text"
                ));
            }
            let name = (
                host.map(str::to_lowercase),
                Some(values::slug(path).map_err(|cause| format!("slug: {cause}"))?),
            );
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(if names.is_empty() { vec![(host.map(str::to_lowercase), None)] } else { names })
    }
}

fn refuse_what_we_lack(cells: &Cells<'_>) -> Result<(), String> {
    let is_locked = cells.is_set(Password)? && cells.text(PasswordHash)?.is_none();
    let lacking = [
        (
            is_locked,
            "it has a password that the file does not carry, and would be open to all: create it with --password",
        ),
        (cells.is_set(Subdomains)?, "it matches subdomains, which cannot be imported"),
        (
            cells.is_set(Subpaths)?,
            "it matches the paths below it, which cannot be imported; a link can forward paths",
        ),
        (cells.is_set(VisitsMax)?, "it ends after a number of visits, which cannot be imported"),
    ];
    lacking.into_iter().find(|&(is_so, _)| is_so).map_or(Ok(()), |(_, cause)| Err(cause.into()))
}

fn status(text: &str) -> Result<u32, String> {
    match &*text.to_ascii_lowercase() {
        "permanent" => Ok(301),
        "temporary" => Ok(302),
        number => (values::count(number).ok().and_then(|status| status.try_into().ok()))
            .ok_or_else(|| format!("expected 301, 302, 307 or 308, and not {text:.40?}")),
    }
}

/// A link that was off stays off, and keeps its target. One that was only hidden from a list still redirected.
fn take_state(
    state: &str,
    cells: &Cells<'_>,
    link: &mut v1::NewLink,
    imported: &mut v1::ImportedLink,
) -> Result<(), String> {
    match &*state.to_ascii_lowercase() {
        "active" | "enabled" | "live" | "scheduled" | "hidden" | "archived" => {}
        "expired" if link.expires_at.is_some() => {}
        // A block of its owner or its host is a rule of that cluster, and not the link's.
        "blocked" if cells.columns.vendor == Some(OURS) => {
            imported.blocked = cells.text(BlockedBy)?.is_none_or(|by| by == "link")
        }
        "deleted" => imported.deleted = true,
        "disabled" | "inactive" | "deactivated" | "paused" | "expired" | "blocked" | "banned" => {
            link.paused = Some(true)
        }
        other => match (values::flag(other), status(other)) {
            (Ok(is_on), _) => link.paused = link.paused.max(Some(!is_on)),
            (_, Ok(status)) => link.redirect = link.redirect.or(Some(status)),
            _ => {
                return Err(format!(
                    "{state:.40?} is neither active nor disabled; --map state= leaves the column out"
                ));
            }
        },
    }
    Ok(())
}
