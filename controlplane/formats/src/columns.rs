//! What each column of one file means.

use crate::fields::Field::{self, *};
use crate::fields::{
    CAMPAIGN_HEADERS, FIELDS, HEADERS, NEEDLESS, REFUSED, WEAK_SLUGS, bare, is_among,
};
use crate::row::{Names, Row};
use crate::vendors::{ATALHO, Vendor};

/// What the user says of columns.
#[derive(Clone, Default)]
pub(crate) struct Map {
    /// Each with a column's name or number. An empty one means that there is no such column.
    pub(crate) fields: Vec<(Field, String)>,
    /// The names of columns that are to be passed over, whatever they hold.
    pub(crate) ignored: Vec<String>,
}

impl Map {
    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.ignored.is_empty()
    }

    fn named_columns(&self) -> impl Iterator<Item = &str> {
        let columns = self.fields.iter().map(|(_, column)| &**column);
        columns.filter(|column| !column.is_empty() && column.parse::<usize>().is_err())
    }
}

/// What becomes of a column.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Carried(Field),
    /// With the reason.
    Refuses(&'static str),
    RefusesIfGiven(&'static str),
    /// Another column holds this field, and the two must not differ.
    Repeats(Field),
    /// It has no effect on visitors.
    Harmless,
    /// Nothing is lost with it, or the user has said so.
    Ignored,
    Unknown,
}

pub(crate) struct Columns {
    pub(crate) names: Names,
    pub(crate) vendor: Option<&'static Vendor>,
    /// Whether a `'` before a formula was put there by the file's writer.
    pub(crate) is_marked: bool,
    bares: Vec<String>,
    uses: Vec<Use>,
    places: [Option<usize>; FIELDS],
}

impl Columns {
    /// `vendor` is whom the file as a whole has given away.
    pub(crate) fn of(
        names: Names,
        map: &Map,
        vendor: Option<&'static Vendor>,
    ) -> Result<Self, String> {
        let bares = Vec::from_iter(names.iter().map(|name| bare(name)));
        let vendor = Vendor::with_columns(&bares).or(vendor);
        let is_marked = vendor.is_some_and(|vendor| ["atalho", "Dub"].contains(&vendor.name))
            || bares.iter().any(|name| is_among(name, "error_line"));
        let mut this = Self {
            uses: vec![Use::Unknown; names.len()],
            places: [None; _],
            names,
            vendor,
            is_marked,
            bares,
        };
        this.apply_map(map)?;
        this.recognise(map)?;
        let rival =
            this.free(HEADERS[Url as usize].1).filter(|_| !this.has_slugs() && map.is_empty());
        match this.get(Url).zip(rival) {
            Some((url, rival)) => Err(format!(
                "both {:.100} and {:.100} could be the target: say which is which, as in --map short_url=ONE,url=OTHER",
                this.names[url], this.names[rival]
            )),
            None if this.get(Url).or(this.get(Policy)).is_none() => Err(
                "nothing is named as the target: it should be url, or be named with --map url=NAME"
                    .into(),
            ),
            None => Ok(this),
        }
    }

    fn apply_map(&mut self, map: &Map) -> Result<(), String> {
        for (field, column) in map.fields.iter().filter(|(_, column)| !column.is_empty()) {
            let by_name = self.bares.iter().position(|name| *name == bare(column));
            let by_number = column.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let at = by_name.or(by_number.filter(|&at| at < self.bares.len()));
            self.carry(*field, at.ok_or_else(|| format!("--map: there is no column {column:?}"))?);
        }
        for (name, use_of_it) in self.bares.iter().zip(&mut self.uses) {
            if map.ignored.iter().any(|ignored| bare(ignored) == *name) {
                *use_of_it = Use::Ignored;
            }
        }
        Ok(())
    }

    /// By the vendor's description, and then by the usual names.
    fn recognise(&mut self, map: &Map) -> Result<(), String> {
        let own = self.vendor.map_or(&[][..], |vendor| vendor.carried);
        // Beside a destination, and with no other slugs, a source is a path.
        let has_path = self.free("source").is_some()
            && self.free("destination dest target to").is_some()
            && self
                .free(HEADERS[Slug as usize].1)
                .or(self.free("short_url short_link from"))
                .is_none();
        if has_path {
            self.find(Short, "source", map)?;
        }
        let is_of_campaigns = self.vendor.is_none()
            && CAMPAIGN_HEADERS[..2].iter().any(|(_, headers)| self.free(headers).is_some());
        // `url` is the short one in some exports, so the longer names go first.
        let targets = [
            (Url, "long_url destination_url original_url target_url"),
            HEADERS[Url as usize],
            (Url, "link"),
        ];
        let campaigns = HEADERS[UtmSource as usize..=UtmId as usize]
            .iter()
            .chain(&CAMPAIGN_HEADERS)
            .filter(|_| is_of_campaigns);
        for &(field, headers) in own.iter().chain(&targets).chain(campaigns).chain(&HEADERS) {
            self.find(field, headers, map)?;
        }
        if self.get(Short).is_none() {
            self.find(Slug, WEAK_SLUGS, map)?;
        }
        let refused = self.vendor.iter().flat_map(|vendor| vendor.refused).chain(&REFUSED);
        for (name, use_of_it) in
            self.bares.iter().zip(&mut self.uses).filter(|(_, it)| **it == Use::Unknown)
        {
            let has_it = |(headers, _): &&(&str, &str)| is_among(name, headers);
            let is_repeated = |(field, headers): &&(Field, &str)| {
                field.matters() && self.places[*field as usize].is_some() && is_among(name, headers)
            };
            if let Some((_, reason)) =
                self.vendor.and_then(|vendor| vendor.refused_if_given.iter().find(has_it))
            {
                *use_of_it = Use::RefusesIfGiven(reason);
            } else if let Some((_, reason)) = refused.clone().find(has_it) {
                *use_of_it = Use::Refuses(reason);
            } else if let Some(&(field, _)) =
                HEADERS.iter().find(is_repeated).filter(|_| map.fields.is_empty())
            {
                *use_of_it = Use::Repeats(field);
            } else if name.is_empty() || is_among(name, NEEDLESS) {
                *use_of_it = Use::Ignored;
            } else if self.vendor.is_some_and(|vendor| is_among(name, vendor.harmless)) {
                *use_of_it = Use::Harmless;
            }
        }
        Ok(())
    }

    fn find(&mut self, field: Field, headers: &str, map: &Map) -> Result<(), String> {
        let is_open =
            self.get(field).is_none() && map.fields.iter().all(|&(mapped, _)| mapped != field);
        let Some(at) = self.free(headers).filter(|_| is_open) else { return Ok(()) };
        if self.bares.iter().filter(|name| **name == self.bares[at]).count() > 1 {
            return Err(format!(
                "two columns are named {:.100}; --map names one by its number",
                self.names[at]
            ));
        }
        self.carry(field, at);
        Ok(())
    }

    /// The column that has the first of `headers`, and no use yet.
    fn free(&self, headers: &str) -> Option<usize> {
        let is_free =
            |at: usize, header| self.uses[at] == Use::Unknown && is_among(&self.bares[at], header);
        headers.split(' ').find_map(|header| (0..self.bares.len()).find(|&at| is_free(at, header)))
    }

    fn carry(&mut self, field: Field, at: usize) {
        (self.places[field as usize], self.uses[at]) = (Some(at), Use::Carried(field));
    }

    /// How surely these are a header: 0 for not at all, and 2 if they name both targets and slugs.
    pub(crate) fn likeness<'a>(names: impl IntoIterator<Item = &'a String>, map: &Map) -> u8 {
        let bares = Vec::from_iter(names.into_iter().map(|name| bare(name)));
        let has = |headers: &str| bares.iter().any(|name| is_among(name, headers));
        let slugs = [HEADERS[Short as usize].1, HEADERS[Slug as usize].1, WEAK_SLUGS];
        if map.named_columns().next().is_some() {
            2 * u8::from(map.named_columns().all(|column| bares.contains(&bare(column))))
        } else if Vendor::with_columns(&bares).is_some() {
            2
        } else if has(HEADERS[Url as usize].1) {
            1 + u8::from(slugs.into_iter().any(has))
        } else {
            u8::from(has("link"))
        }
    }

    #[inline]
    pub(crate) fn get(&self, field: Field) -> Option<usize> {
        self.places[field as usize]
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.vendor == Some(&ATALHO)
    }

    pub(crate) fn has_slugs(&self) -> bool {
        self.get(Slug).or(self.get(Short)).or(self.get(Custom)).or(self.get(Policy)).is_some()
    }

    /// The name of the column of slugs, if it could well mean something else.
    pub(crate) fn guessed_slugs(&self) -> Option<&str> {
        let at = self.get(Slug).or(self.get(Short)).filter(|_| self.vendor.is_none())?;
        (is_among(&self.bares[at], WEAK_SLUGS) || is_among(&self.bares[at], "source src from"))
            .then_some(&self.names[at])
    }

    /// Each column's number, and what becomes of it.
    pub(crate) fn uses(&self) -> impl Iterator<Item = (usize, Use)> {
        self.uses.iter().copied().enumerate()
    }

    pub(crate) fn names_with(&self, wanted: Use) -> impl Iterator<Item = &str> {
        self.uses().filter(move |&(_, it)| it == wanted).map(|(at, _)| &*self.names[at])
    }

    pub(crate) fn dates_in<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> + use<'a> {
        let places = [Created, Updated, Starts, Expires].map(|field| self.get(field));
        places.into_iter().filter_map(|at| str::from_utf8(row.cells.get(at?)?).ok())
    }
}
