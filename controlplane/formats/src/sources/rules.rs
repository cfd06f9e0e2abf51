//! Redirects as web servers take them: Netlify's `_redirects`, and nginx's `map`.

use std::collections::HashMap;

use super::{Row, Source, first_lines, lines, names};
use crate::Input;
use crate::columns::Names;

#[derive(Clone)]
pub(super) enum Dialect {
    Netlify,
    Nginx(Nginx),
}

#[derive(Clone)]
pub(super) struct Nginx {
    /// Its entries stand alone, in no `map` block.
    is_bare: bool,
    /// The status with which the start of the file returns each variable.
    statuses: HashMap<String, String>,
    /// Within a map, the status of its entries, which may be empty.
    in_map: Option<String>,
}

/// A path, a target and a status, or why the rule is none.
type Rule = Result<[String; 3], String>;

pub(super) fn recognise(sample: &str) -> Option<Dialect> {
    let start = first_lines(sample).take(100);
    let most = |test: fn(&str) -> bool| {
        start.clone().filter(|line| test(line)).count() * 2 > start.clone().count()
    };
    let has_block = first_lines(sample).map(words).any(|words| opens_map(&words));
    let is_entry = |line: &str| matches!(&words(line)[..], [key, _, end] if end == ";" && key.starts_with(['/', '~']));
    // In a table, a separator would follow the path.
    let is_rule = |line: &str| {
        line.split_once(char::is_whitespace)
            .is_some_and(|(from, _)| from.starts_with('/') && !from.contains([',', ';', '|']))
    };
    if has_block || most(is_entry) {
        let returns = first_lines(sample)
            .map(words)
            .flat_map(|words| Vec::from_iter(words.windows(3).map(<[_]>::to_vec)));
        let returns = returns.filter(|three| three[0] == "return" && three[2].starts_with('$'));
        let statuses = returns.map(|three| (three[2].clone(), three[1].clone())).collect();
        Some(Dialect::Nginx(Nginx { is_bare: !has_block, statuses, in_map: None }))
    } else {
        let has_header = start.clone().next().is_some_and(|first| !first.contains('/'));
        (most(is_rule) && !has_header).then_some(Dialect::Netlify)
    }
}

pub(super) fn open(mut dialect: Dialect, input: Input, remarks: &mut Vec<String>) -> Source {
    let format = match &dialect {
        Dialect::Netlify => "Netlify _redirects",
        Dialect::Nginx(nginx) => {
            let unsaid =
                "no `return` near the start of the file gives a status, so the links get 302";
            if nginx.statuses.is_empty() {
                remarks.push(unsaid.into());
            }
            "nginx map"
        }
    };
    let names = names("short_url target status_code");
    let shared = names.clone();
    let rows = lines(input).flat_map(move |line| match line {
        Err(error) => vec![Err(error)],
        Ok((line, bytes)) => {
            let text = String::from_utf8_lossy(&bytes);
            let rules = match &mut dialect {
                Dialect::Netlify => vec![netlify(&text)],
                Dialect::Nginx(state) => nginx(&text, state),
            };
            let checked = |rule: Rule| {
                rule.and_then(|rule| {
                    str::from_utf8(&bytes).map(|_| rule).map_err(|_| {
                        "it is not UTF-8; name the file's encoding with --encoding".into()
                    })
                })
            };
            rules.into_iter().map(|rule| Ok(row(line, &bytes, checked(rule), &shared))).collect()
        }
    });
    Source { format, names: Some(names), rows: Box::new(rows) }
}

fn row(line: u64, text: &[u8], rule: Rule, names: &Names) -> Row {
    let cells = rule.iter().flatten().collect();
    Row {
        line,
        names: names.clone(),
        cells,
        is_exact: true,
        text: Some(text.into()),
        fault: rule.err(),
        ..Row::default()
    }
}

fn netlify(line: &str) -> Rule {
    let words = Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')));
    let (from, to, status) = match words[..] {
        [from, ..] if from.contains('*') || from.contains("/:") => return Err("it has a wildcard or a placeholder, which cannot be imported; a link can forward paths".into()),
        [_, query, _, ..] if query.contains('=') && !query.contains('/') => return Err("it matches a query, which cannot be imported".into()),
        [from, to] => (from, to, "301"),
        [from, to, status] if !status.contains('=') => (from, to, status.trim_end_matches('!')),
        [_, _, _, ..] => return Err("it has conditions, which cannot be imported; a link can have rules".into()),
        _ => return Err("expected a path and a target".into()),
    };
    match status {
        "301" | "302" | "307" | "308" => Ok([from, to, status].map(String::from)),
        _ => Err(format!(
            "the status {status:.10} is not 301, 302, 307 or 308, so this is no redirect that we can give"
        )),
    }
}

fn opens_map(words: &[String]) -> bool {
    matches!(words, [map, from, to, ..] if map == "map" && from.starts_with('$') && to.starts_with('$'))
}

/// The entries on one line. Outside a map, the rest of a configuration is passed over.
fn nginx(line: &str, Nginx { is_bare, statuses, in_map }: &mut Nginx) -> Vec<Rule> {
    let words = words(line);
    let mut rules = Vec::new();
    for statement in words.split_inclusive(|word| matches!(&**word, ";" | "{" | "}")) {
        let statement = Vec::from_iter(statement.iter().map(String::as_str));
        match statement[..] {
            ["map", from, to, ..] if from.starts_with('$') && to.starts_with('$') => {
                *in_map = (from.contains("uri") || from.contains("path"))
                    .then(|| statuses.get(to).cloned().unwrap_or_default());
                if in_map.is_none() {
                    rules.push(Err(format!(
                        "this map goes by {from:.50}, and not by $uri, so none of it is read"
                    )));
                }
            }
            ["}"] => *in_map = None,
            _ if !*is_bare && in_map.is_none() => {}
            ["{"] | ["hostnames" | "volatile", ";"] | ["default", "" | "0", ";"] => {}
            ["default", _, ";"] => rules.push(Err(
                "a default is no link: set it with `atalho domain update --not-found-url`".into(),
            )),
            ["include", file, ";"] => {
                rules.push(Err(format!("it includes {file:.200}: import that file too")))
            }
            [key, _, ";"] if key.starts_with('~') => {
                rules.push(Err("it is a regular expression, which cannot be imported".into()))
            }
            [_, target, ";"] if target.contains('$') => {
                rules.push(Err("its target holds a variable, which cannot be imported".into()))
            }
            [key, target, ";"] => {
                let status = in_map.as_deref().unwrap_or_default();
                rules.push(Ok([key.trim_start_matches('\\'), target, status].map(String::from)))
            }
            _ => rules.push(Err("expected a path, a target and a semicolon on one line".into())),
        }
    }
    rules
}

/// As nginx splits a line. `#` begins a comment only where a word would.
fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut characters = line.chars().peekable();
    while let Some(first) =
        characters.find(|character| !character.is_whitespace()).filter(|&first| first != '#')
    {
        let mut word = String::new();
        if matches!(first, '"' | '\'') {
            while let Some(character) = characters.next().filter(|&character| character != first) {
                word.push(
                    characters
                        .next_if(|&next| character == '\\' && matches!(next, '"' | '\'' | '\\'))
                        .unwrap_or(character),
                );
            }
        } else {
            word.push(first);
            while let Some(character) = characters.next_if(|&next| {
                !";{}".contains(first)
                    && !next.is_whitespace()
                    && next != ';'
                    && (next != '{' || word.contains('/'))
            }) {
                word.push(character);
            }
        }
        words.push(word);
    }
    words
}
