//! Maps from a path to a target. Each entry is a rule wherever the map's variable is redirected to.

use super::syntax::{Statement, in_server, quoted};
use super::target::{Template, substitute};
use crate::rules::pattern::{Pattern, group_name};
use crate::rules::rule::{ServerRule, Site};
use crate::settings::Settings;

/// Places in which one map is used. Each entry makes a rule for each.
pub(super) const USES_MAX: usize = 16;

/// The rank of a use that no directive makes.
pub(super) const ASSUMED: (u8, u64) = (0, 0);

pub(super) struct Map {
    pub(super) line: u64,
    /// Such as `$uri`.
    pub(super) subject: String,
    /// Without its `$`.
    pub(super) variable: String,
    pub(super) uses: Vec<Use>,
}

/// A redirect to a map's variable.
pub(super) struct Use {
    pub(super) template: Template,
    pub(super) site: Site,
    pub(super) location: Option<usize>,
    pub(super) rank: (u8, u64),
}

impl Map {
    pub(super) fn is_by_path(&self) -> bool {
        self.subject.contains("uri") || self.subject.contains("path")
    }

    /// For entries whose file does not say how they are used.
    pub(super) fn assume_a_use(&mut self) {
        let template = Template::new("302", &format!("${}", self.variable), false);
        self.uses.push(Use { template, site: Site::default(), location: None, rank: ASSUMED });
    }

    pub(super) fn rules(&self, entry: &Statement, settings: &Settings) -> Vec<ServerRule> {
        let refused = |cause: &str| vec![ServerRule::refused(entry.line, entry.text(), cause)];
        let (key, value) = match entry.words()[..] {
            _ if self.uses.is_empty() => return Vec::new(),
            [] | ["hostnames" | "volatile"] | ["default", "" | "0"] => return Vec::new(),
            ["default", _] => {
                return refused(
                    "a default is no link: set it with `atalho domain update --not-found-url`",
                );
            }
            ["include", file] => {
                return refused(&format!("it includes {file:.200}: import that file too"));
            }
            [_, "" | "0"] => return Vec::new(),
            [key, value] if entry.end.is_some() => (key, value),
            _ => return refused("expected a path, a target and a semicolon"),
        };
        let (host, path) = match key
            .find('/')
            .filter(|_| self.subject.contains("host") && !key.starts_with('~'))
        {
            Some(slash) => (Some(&key[..slash]), &key[slash..]),
            None => (None, key.trim_start_matches('\\')),
        };
        let expression = key
            .strip_prefix('~')
            .map(|rest| rest.strip_prefix('*').map_or((rest, false), |rest| (rest, true)));
        let pattern = expression.map_or_else(
            || Pattern::exact(path),
            |(source, any_case)| Pattern::regex(source, any_case),
        );
        // That has the path as it was sent, and the query, which an expression may so capture.
        let is_raw = self.subject.contains("request_uri");
        let pattern = if is_raw { pattern.decoded() } else { pattern };
        let written = value;
        let value = match pattern.capture().zip(expression) {
            Some((mark, (source, _))) => {
                let captured = format!("{mark}{}", if is_raw { "$is_args$args" } else { "" });
                ["1"]
                    .into_iter()
                    .chain(group_name(source))
                    .fold(value.to_owned(), |value, name| substitute(&value, name, &captured))
            }
            None => value.to_owned(),
        };
        let rule = |Use { template, site, location, rank }: &Use| {
            let site = Site {
                host: host.and_then(|host| Site::of(host).host).or(site.host.clone()),
                block: site.block,
            };
            let text = if *rank == ASSUMED {
                entry.text()
            } else {
                let (test, subject) = match expression {
                    Some((source, any_case)) => (if any_case { "~*" } else { "~" }, source),
                    None => ("=", path),
                };
                let (variable, directive) = (
                    if is_raw { "$request_uri" } else { "$uri" },
                    template.with(&self.variable, written).text(),
                );
                in_server(
                    site.host.as_deref(),
                    format!("if ({variable} {test} {} ) {{ {directive} }}", quoted(subject)),
                )
            };
            let template = template.with(&self.variable, &value);
            ServerRule {
                site,
                location: *location,
                // Fixed keys go ahead of expressions, wherever they stand.
                rank: (rank.0, rank.1 + u64::from(expression.is_some())),
                ..ServerRule::new(entry.line, text, pattern.clone(), template.action(&[], settings))
            }
        };
        self.uses.iter().map(rule).collect()
    }
}
