//! What a file does not say of itself.

use atalho_protocol::v1;
use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use url::Url;

use crate::columns::{Field, Map};
use crate::dates::{Order, offset};

/// How to read a file.
#[derive(Clone)]
pub struct Settings {
    pub(crate) bytes_max: u64,
    pub(crate) map: Map,
    pub(crate) zone: TimeZone,
    pub(crate) order: Option<Order>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) sheet: Option<String>,
    pub(crate) base_url: Option<Url>,
}

impl Settings {
    /// Refuses a file that unpacks to more.
    pub fn at_most(self, bytes_max: u64) -> Self {
        Self { bytes_max, ..self }
    }

    /// The error names the option at fault.
    pub fn new(options: &v1::ReadingOptions) -> Result<Self, String> {
        fn read<T>(
            given: &Option<String>,
            read: impl FnOnce(&str) -> Option<T>,
            expected: &str,
        ) -> Result<Option<T>, String> {
            let given = given.as_deref().map(str::trim).filter(|text| !text.is_empty());
            given
                .map(|text| read(text).ok_or_else(|| format!("{expected}, and not {text:.100?}")))
                .transpose()
        }
        let zone =
            |name: &str| offset(name).map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok());
        let order = |name: &str| match name {
            "dmy" => Some(Order::DayFirst),
            "mdy" => Some(Order::MonthFirst),
            _ => None,
        };
        let encoding = |name: &str| Encoding::for_label_no_replacement(name.as_bytes());
        let base = |url: &str| Url::parse(url).ok().filter(|url| !url.cannot_be_a_base());
        let fields = format!(
            "map: expected pairs such as slug=Short name,url=2, of the fields {}",
            Field::listed()
        );
        Ok(Self {
            bytes_max: u64::MAX,
            map: read(&options.map, map, &fields)?.unwrap_or_default(),
            zone: read(
                &options.timezone,
                zone,
                "timezone: expected one such as Europe/Lisbon or +02:00",
            )?
            .unwrap_or(TimeZone::UTC),
            order: read(&options.date_order, order, "date order: expected dmy or mdy")?,
            encoding: read(
                &options.encoding,
                encoding,
                "encoding: expected one such as utf-8, utf-16le or windows-1252",
            )?,
            sheet: options.sheet.clone().filter(|name| !name.is_empty()),
            base_url: read(
                &options.base_url,
                base,
                "base URL: expected one such as https://example.com",
            )?,
        })
    }
}

/// A comma that no field follows is part of a column's name.
fn map(text: &str) -> Option<Map> {
    let mut pairs = Map::new();
    for part in text.split(',') {
        match part.split_once('=') {
            Some((field, column)) => pairs.push((Field::named(field)?, column.trim().into())),
            None => pairs.last_mut()?.1.extend([",", part]),
        }
    }
    Some(pairs)
}
