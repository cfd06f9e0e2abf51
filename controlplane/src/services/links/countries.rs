//! Refuses a rule by country that could never match.

use std::sync::Arc;

use atalho_link::{ANY, Clause};
use atalho_model::{ApiError, Record};

use crate::fleet::Fleet;
use crate::handles::Handles;

/// ISO 3166 has none for Kosovo, and edges and databases of addresses use this one.
const KOSOVO: &str = "XK";
const NO_SOURCE: &str = "no node of this region can tell a visitor's country, so a rule with countries never \
    matches: give the nodes clicks.country_file, or name your CDN in clicks.trusted_proxies";

pub(crate) struct CountryCheck {
    fleet: Arc<Fleet>,
}

impl CountryCheck {
    pub(crate) fn new(handles: &Handles) -> Arc<Self> {
        Arc::new(Self { fleet: handles.fleet.clone() })
    }

    /// For the rules of `record` that it did not have `before`. Those that are stored stay.
    pub(super) async fn check_countries(
        &self,
        record: &Record,
        before: Option<&Record>,
    ) -> Result<(), ApiError> {
        let is_new = |rule: &Clause<'_>| {
            before.is_none_or(|before| before.link.options.clauses().iter().all(|old| old != *rule))
        };
        let codes = codes_of(record.link.options.clauses().iter().filter(is_new));
        let has_source = codes.is_empty() || self.fleet.knows_countries().await?;
        faults(&codes, has_source)
            .next()
            .map_or(Ok(()), |cause| Err(ApiError::invalid("rules", cause)))
    }
}

/// What to say of a link that an import has kept as it was.
pub(crate) fn remarks_on_countries(record: &Record, has_source: bool) -> Vec<String> {
    faults(&codes_of(record.link.options.clauses().iter()), has_source).collect()
}

fn codes_of<'a>(clauses: impl Iterator<Item = Clause<'a>>) -> Vec<&'a str> {
    let lists = clauses.filter_map(|clause| match clause {
        Clause::Rule { countries, .. } if countries != ANY => Some(countries),
        _ => None,
    });
    lists.flat_map(|list| list.split(',')).collect()
}

fn faults(codes: &[&str], has_source: bool) -> impl Iterator<Item = String> {
    let is_country =
        |code: &str| code == KOSOVO || isocountry::CountryCode::for_alpha2(code).is_ok();
    let unknown = codes.iter().filter(move |code| !is_country(code));
    let unknown = unknown.map(|code| {
        format!("{code} is the code of no country, so no visitor is from there; see ISO 3166")
    });
    unknown.chain((!has_source && !codes.is_empty()).then(|| NO_SOURCE.into()))
}
