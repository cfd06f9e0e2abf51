//! A query's scope and filters as conditions. Their texts go as parameters.

use atalho_link::DomainId;
use clickhouse::query::Query as Statement;

use super::catalogue::current_links;
use super::row::link_text;
use crate::query::{Dimension, Query, Scope};

pub(super) struct Filter {
    /// That a row's link is in the scope.
    pub(super) scope: String,
    /// That a row has every value that is asked for.
    pub(super) values: String,
    parameters: Parameters,
}

/// The texts of a statement.
#[derive(Default)]
pub(super) struct Parameters(Vec<String>);

impl Filter {
    pub(super) fn new(query: &Query) -> Self {
        let mut parameters = Parameters::default();
        let scope = match &query.scope {
            all if *all == Scope::ALL => "true".into(),
            Scope::Link(link) => format!("link = {}", parameters.add(&link_text(link))),
            Scope::Links { owner, domain, tag } => {
                let wanted = parameters.of_links(owner, *domain, tag).join(" AND ");
                // As a scalar it is found once, however many parts of a statement name it.
                let links = format!("SELECT groupArray(current) FROM ({})", current_links(&wanted));
                format!("link IN (SELECT arrayJoin(({links})))")
            }
        };
        let mut values = String::from("true");
        for (dimension, value) in &query.filters {
            values += &format!(" AND {} = {}", column(*dimension), parameters.add(value));
        }
        Self { scope, values, parameters }
    }

    pub(super) fn bind(&self, statement: Statement) -> Statement {
        self.parameters.bind(statement)
    }
}

impl Parameters {
    /// Returns what stands for it.
    pub(super) fn add(&mut self, text: &str) -> String {
        self.0.push(text.to_owned());
        format!("{{p{}:String}}", self.0.len())
    }

    /// A condition on a row of `links` for each that is given.
    pub(super) fn of_links(
        &mut self,
        owner: &Option<String>,
        domain: Option<DomainId>,
        tag: &Option<String>,
    ) -> Vec<String> {
        let wanted = [
            owner.as_ref().map(|owner| format!("owner = {}", self.add(owner))),
            domain.map(|domain| format!("startsWith(key, '{}/')", domain.0)),
            tag.as_ref().map(|tag| format!("has(tags, {})", self.add(tag))),
        ];
        wanted.into_iter().flatten().collect()
    }

    pub(super) fn bind(&self, statement: Statement) -> Statement {
        let bind =
            |statement: Statement, (number, text)| statement.param(&format!("p{number}"), text);
        (1..).zip(&self.0).fold(statement, bind)
    }
}

pub(super) fn column(dimension: Dimension) -> &'static str {
    match dimension {
        Dimension::Country => "country",
        Dimension::Referrer => "referrer",
        Dimension::Device => "device",
        Dimension::Browser => "browser",
        Dimension::System => "system",
        Dimension::Campaign => "campaign",
        Dimension::Source => "source",
        Dimension::Medium => "medium",
        Dimension::Target => "target",
    }
}
