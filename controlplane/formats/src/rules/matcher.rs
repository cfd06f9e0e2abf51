//! Which rules of a file a path meets, as the server would find them.

use std::cell::Cell;

use foldhash::HashMap;

use super::pattern::Pattern;
use super::rule::{Location, ServerRule, Site};
use crate::error::Error;

/// Bytes of paths that are held against patterns, in all. It takes thousands of patterns with no fixed start to get there.
const WORK_MAX: usize = 500_000_000;
/// An expression costs so much more than a fixed text.
const EXPRESSION_WORK: usize = 5;

/// Numbers of patterns, by their sites and their stems in lower case.
#[derive(Default)]
struct Index(HashMap<Site, HashMap<String, Vec<usize>>>);

impl Index {
    fn of<'a>(patterns: impl Iterator<Item = (&'a Site, &'a Pattern)>) -> Self {
        let mut index = Self::default();
        for (number, (site, pattern)) in
            patterns.enumerate().filter(|(_, (_, pattern))| !matches!(pattern, Pattern::Nothing))
        {
            index
                .0
                .entry(site.clone())
                .or_default()
                .entry(pattern.stem().to_ascii_lowercase())
                .or_default()
                .push(number);
        }
        index
    }

    /// Those of `site` and of the default site with whose stems `path` begins.
    fn candidates(&self, site: &Site, path: &str) -> Vec<usize> {
        let (path, default) = (path.to_ascii_lowercase(), Site::default());
        let sites = [site]
            .into_iter()
            .chain((*site != default).then_some(&default))
            .filter_map(|site| self.0.get(site));
        sites
            .flat_map(|stems| (0..=path.len()).filter_map(|end| stems.get(path.get(..end)?)))
            .flatten()
            .copied()
            .collect()
    }
}

pub(super) struct Matcher {
    pub(super) rules: Vec<(usize, ServerRule)>,
    locations: Vec<Location>,
    rule_index: Index,
    location_index: Index,
    work: Cell<usize>,
}

/// What a path meets.
pub(super) struct Met<'a> {
    /// Each with its number, the first in rank first.
    pub(super) rules: Vec<(usize, &'a ServerRule)>,
    /// The line of its location.
    pub(super) location: Option<u64>,
}

impl Matcher {
    /// Each rule has its number in the file.
    pub(super) fn new(rules: Vec<(usize, ServerRule)>, locations: Vec<Location>) -> Self {
        let rule_index = Index::of(rules.iter().map(|(_, rule)| (&rule.site, &rule.pattern)));
        let location_index =
            Index::of(locations.iter().map(|location| (&location.site, &location.pattern)));
        Self { rules, locations, rule_index, location_index, work: Cell::new(0) }
    }

    /// The rules whose fixed text is `stem`.
    pub(super) fn with_stem(
        &self,
        site: &Site,
        stem: &str,
    ) -> impl Iterator<Item = (usize, &ServerRule)> {
        let numbers =
            self.rule_index.0.get(site).and_then(|stems| stems.get(&stem.to_ascii_lowercase()));
        let rules = numbers.into_iter().flatten().map(|&at| (self.rules[at].0, &self.rules[at].1));
        rules.filter(move |(_, rule)| rule.pattern.fixed().is_some_and(|fixed| fixed.stem == stem))
    }

    /// `extra` is a rule that is not among those held.
    pub(super) fn met_by<'a>(
        &'a self,
        site: &Site,
        path: &str,
        extra: Option<(usize, &'a ServerRule)>,
    ) -> Result<Met<'a>, Error> {
        let location = self.location_of(site, path);
        let held = self
            .rule_index
            .candidates(site, path)
            .into_iter()
            .map(|at| (self.rules[at].0, &self.rules[at].1));
        let counts = |rule: &ServerRule| {
            rule.location.is_none_or(|own| Some(own) == location)
                && self.test(&rule.pattern, path)
                && rule
                    .guards
                    .iter()
                    .all(|guard| self.pay(&guard.pattern, path) && guard.holds(path))
        };
        let mut rules = Vec::from_iter(held.chain(extra).filter(|(_, rule)| counts(rule)));
        rules.sort_by_key(|&(number, rule)| (rule.rank, rule.line, number));
        if self.work.get() > WORK_MAX {
            return Err(Error(
                "it has too many patterns to hold each of its paths against: split it".into(),
            ));
        }
        Ok(Met { rules, location: location.map(|at| self.locations[at].line) })
    }

    /// An exact one, or else the first expression, unless the longest prefix beats those, or else that.
    fn location_of(&self, site: &Site, path: &str) -> Option<usize> {
        let mut found = self.location_index.candidates(site, path);
        found.retain(|&at| self.test(&self.locations[at].pattern, path));
        let (expressions, fixed): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|&at| self.locations[at].is_expression);
        let closest = fixed.into_iter().max_by_key(|&at| {
            self.locations[at]
                .pattern
                .fixed()
                .map(|fixed| (!fixed.tails[2], fixed.stem.len(), !fixed.tails[0]))
        });
        closest
            .filter(|&at| self.locations[at].beats_expressions)
            .or(expressions.into_iter().min())
            .or(closest)
    }

    fn test(&self, pattern: &Pattern, path: &str) -> bool {
        self.pay(pattern, path) && pattern.matches(path)
    }

    /// Says whether there is still room for the work.
    fn pay(&self, pattern: &Pattern, path: &str) -> bool {
        let cost = if pattern.fixed().is_some() { 1 } else { EXPRESSION_WORK };
        self.work.set(self.work.get() + cost * path.len());
        self.work.get() <= WORK_MAX
    }
}

#[cfg(test)]
mod tests {
    use atalho_limits::limit;

    use super::*;

    #[test]
    fn work_is_bounded_and_an_expression_costs_five_times_as_much() {
        let most = limit("Bytes of paths that are held against patterns").value();
        let path = "/".repeat(most / 1000);
        for (pattern, tests) in [(Pattern::exact("/a"), 1000), (Pattern::regex("a|b", false), 200)]
        {
            let (matcher, site) = (Matcher::new(Vec::new(), Vec::new()), Site::default());
            assert!((0..tests).all(|_| matcher.pay(&pattern, &path)));
            assert!(matcher.met_by(&site, "/", None).is_ok());
            assert!(!matcher.pay(&pattern, "/") && matcher.met_by(&site, "/", None).is_err());
        }
    }
}
