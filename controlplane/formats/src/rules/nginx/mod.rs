//! nginx's `return`, `rewrite` and `map`, in a whole configuration or in a part that is included.
//!
//! The directives of a server go first, in their order, and then those of the one location that a path goes to.

mod maps;
mod server;
mod syntax;
mod target;

use std::collections::HashSet;
use std::sync::Arc;

use maps::Map;
use server::Walk;
use syntax::{Directive, Statement, Statements, tree};
use target::variables_in;

use crate::error::Error;
use crate::notes::Notes;
use crate::rules::dialect::{Dialect, RuleFile, Text};
use crate::rules::rule::ServerRule;
use crate::settings::Settings;
use crate::text::first_lines;

pub(super) static NGINX: Dialect = Dialect { name: "nginx", recognises, read };

fn recognises(sample: &str) -> bool {
    let lines = first_lines(sample)
        .take(1000)
        .map(|line| Statements::new([Ok((1, line.to_owned()))].into_iter()).next()?.ok());
    let firsts = Vec::from_iter(lines.map(Option::unwrap_or_default));
    let is_directive = |first: &Statement| match (&first.words()[..], first.end) {
        (["map", from, to], _) => from.starts_with('$') && to.starts_with('$'),
        (["server" | "http"] | ["location", _, ..], Some('{'))
        | (["rewrite", _, _, ..] | ["return", _, ..], Some(';')) => true,
        (["location", modifier, ..], None) => modifier.starts_with(['/', '=', '~', '^']),
        _ => false,
    };
    let entries = firsts
        .iter()
        .filter(|first| first.is_entry() && first.words.len() == 2 && first.end == Some(';'));
    firsts.iter().any(is_directive) || 2 * entries.count() > firsts.len()
}

fn read(text: Text, settings: &Settings, notes: &mut Notes) -> Result<RuleFile, Error> {
    let directives = tree(Statements::new(text.lines()?))?;
    let mut walk = Walk::new(&directives, settings, notes)?;
    walk.top(&directives);
    let Walk { mut rules, locations, mut maps, .. } = walk;
    let mut read = HashSet::new();
    collect_variables(&directives, &mut read);
    // In a file of maps alone, another file uses them.
    let is_of_maps = rules.is_empty() && maps.iter().all(|map| map.uses.is_empty());
    for map in maps.iter_mut().filter(|map| map.uses.is_empty() && !read.contains(&*map.variable)) {
        let cause = match (map.is_by_path(), is_of_maps) {
            (true, true) => {
                map.assume_a_use();
                continue;
            }
            (true, false) => format!(
                "nothing in this file uses ${:.50}, so none of its map is read",
                map.variable
            ),
            (false, true) => format!(
                "this map goes by {:.50}, and not by $uri, so none of it is read",
                map.subject
            ),
            (false, false) => continue,
        };
        rules.push(ServerRule::refused(
            map.line,
            format!("map {} ${} {{}}", map.subject, map.variable),
            cause,
        ));
    }
    let mut bare =
        Map { line: 0, subject: "$uri".into(), variable: "target".into(), uses: Vec::new() };
    bare.assume_a_use();
    let is_assumed = |map: &Map| map.uses.iter().any(|it| it.rank == maps::ASSUMED);
    if directives.is_empty() || maps.iter().any(is_assumed) {
        notes.once("no `return` in the file says how its entries are used, so the links get 302 and drop the visitor's query");
    }
    if directives.is_empty() || maps.iter().any(|map| !map.uses.is_empty()) {
        notes.once("a map ignores case; here only a domain added with --case-insensitive does");
    }

    let shared = Arc::new((maps, bare, settings.clone()));
    let entries = move || {
        let (shared, mut open) = (shared.clone(), Vec::new());
        let rules = move |statement: Result<Statement, Error>| {
            let (maps, bare, settings) = &*shared;
            let statement = statement?;
            let map = match (statement.end, open.last()) {
                (Some('}'), _) => open.pop().and(None),
                (Some('{'), _) => {
                    let own = statement.words.get(2).filter(|_| statement.opens_map());
                    open.push(own.and_then(|own| {
                        maps.iter().position(|map| {
                            map.line == statement.line && own.ends_with(&map.variable)
                        })
                    }));
                    None
                }
                (_, Some(&map)) => map.map(|at: usize| &maps[at]),
                (_, None) => statement.is_entry().then_some(bare),
            };
            Ok(map.map(|map| map.rules(&statement, settings)).unwrap_or_default())
        };
        let flat = |rules: Result<Vec<ServerRule>, Error>| {
            rules.map_or_else(|error| vec![Err(error)], |rules| rules.into_iter().map(Ok).collect())
        };
        Ok(Box::new(Statements::new(text.lines()?).map(rules).flat_map(flat)) as _)
    };
    Ok(RuleFile { rules, streamed: Some(Box::new(entries)), locations })
}

/// Those that any directive but a map's own reads.
fn collect_variables<'a>(directives: &'a [Directive], read: &mut HashSet<&'a str>) {
    for Directive { head, block } in directives {
        let words = &head.words[..if head.opens_map() { 2 } else { head.words.len() }];
        read.extend(words.iter().flat_map(|word| variables_in(word)));
        collect_variables(block, read);
    }
}
