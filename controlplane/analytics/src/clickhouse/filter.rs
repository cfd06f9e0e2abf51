//! A query's scope and filters as conditions. Their texts go as parameters.

use clickhouse::query::Query as Statement;

use super::catalogue::current_links;
use super::row::link_text;
use crate::query::{Dimension, Query, Scope};

pub(super) struct Filter {
    /// That a row's link is in the scope.
    pub(super) scope: String,
    /// That a row has every value that is asked for.
    pub(super) values: String,
    parameters: Vec<String>,
}

impl Filter {
    pub(super) fn new(query: &Query) -> Self {
        let mut parameters = Vec::new();
        let mut parameter = |text: &str| {
            parameters.push(text.to_owned());
            format!("{{p{}:String}}", parameters.len())
        };
        let scope = match &query.scope {
            all if *all == Scope::ALL => "true".into(),
            Scope::Link(link) => format!("link = {}", parameter(&link_text(link))),
            Scope::Links { owner, domain, tag } => {
                let wanted = [
                    owner.as_ref().map(|owner| format!("owner = {}", parameter(owner))),
                    domain.map(|domain| format!("startsWith(key, '{}/')", domain.0)),
                    tag.as_ref().map(|tag| format!("has(tags, {})", parameter(tag))),
                ];
                let wanted = Vec::from_iter(wanted.into_iter().flatten()).join(" AND ");
                // As a scalar it is found once, however many parts of a statement name it.
                let links = format!("SELECT groupArray(current) FROM ({})", current_links(&wanted));
                format!("link IN (SELECT arrayJoin(({links})))")
            }
        };
        let mut values = String::from("true");
        for (dimension, value) in &query.filters {
            values += &format!(" AND {} = {}", column(*dimension), parameter(value));
        }
        Self { scope, values, parameters }
    }

    pub(super) fn bind(&self, statement: Statement) -> Statement {
        let bind =
            |statement: Statement, (number, text)| statement.param(&format!("p{number}"), text);
        (1..).zip(&self.parameters).fold(statement, bind)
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
