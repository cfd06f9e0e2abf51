//! Netlify's `_redirects`. The first rule that matches counts, and a slash at the end of a path does not.

use super::dialect::{Dialect, RuleFile, Text};
use super::pattern::Pattern;
use super::rule::{Action, Condition, ServerRule, Site};
use crate::query::Query;
use crate::target::{begins_with_host, has_scheme};
use crate::text::first_lines;
use crate::values::host_and_path;

pub(super) static NETLIFY: Dialect =
    Dialect { name: "Netlify _redirects", recognises, read: |text, _, _| Ok(read(text)) };
const STATUS: &str = "301";
const QUERY: Query = Query::UnlessOwn;

fn recognises(sample: &str) -> bool {
    let start = first_lines(sample).take(100);
    // In a table, a separator would follow the path.
    let is_rule = |line: &&str| {
        line.split_once(char::is_whitespace).is_some_and(|(from, to)| {
            let is_path = from.starts_with('/')
                || (from.starts_with("http")
                    && (to.trim_start().starts_with('/') || to.contains("://")));
            is_path && !from.contains([',', ';', '|'])
        })
    };
    let has_header = start
        .clone()
        .next()
        .is_some_and(|first| !first.contains('/') && first.contains(['\t', ',', ';', '|']));
    // Between two addresses, a tab is a table's.
    let is_table = start.clone().all(|line| !line.starts_with('/') && line.contains('\t'));
    start.clone().filter(is_rule).count() * 2 > start.count() && !has_header && !is_table
}

fn read(text: Text) -> RuleFile {
    let rules = move || {
        Ok(Box::new(text.lines()?.map(|line| line.map(|(number, text)| rule(number, text)))) as _)
    };
    RuleFile { streamed: Some(Box::new(rules)), ..RuleFile::default() }
}

/// `from [name=value …] to [status[!]] [Condition=values …]`
fn rule(line: u64, text: String) -> ServerRule {
    let words = Vec::from_iter(text.split_whitespace().take_while(|word| !word.starts_with('#')));
    let is_pair = |word: &&&str| {
        word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '?', ':']))
    };
    let queries = words.iter().skip(1).take_while(is_pair).count();
    let (Some(from), [to, rest @ ..]) =
        (words.first(), words.get(1 + queries..).unwrap_or_default())
    else {
        return ServerRule::refused(line, text, "expected a path and a target");
    };
    let (status, conditions) = match rest {
        [status, conditions @ ..] if !status.contains('=') => {
            (status.trim_end_matches('!'), conditions)
        }
        conditions => (STATUS, conditions),
    };
    let (host, path) = if from.contains("://") { host_and_path(from) } else { (None, *from) };
    let pattern = pattern(path);
    let root = if has_scheme(to) || to.starts_with('/') || begins_with_host(to) { "" } else { "/" };
    let target = format!(
        "{root}{}",
        pattern.capture().map_or(to.to_string(), |mark| to.replace(":splat", mark))
    );
    let rule = ServerRule {
        site: host.map(Site::of).unwrap_or_default(),
        ..ServerRule::new(line, text.clone(), pattern, Action::redirect(status, Ok(target), QUERY))
    };
    match audience(conditions) {
        _ if queries > 0 => rule.depending_on("the visitor's query"),
        Ok(condition) => ServerRule { condition, ..rule },
        Err(other) => rule.depending_on(other),
    }
}

fn pattern(path: &str) -> Pattern {
    let path = path.strip_prefix('/').unwrap_or(path);
    let (start, end) = match path.strip_suffix('*') {
        Some(start) if start.is_empty() || start.ends_with('/') => (start, "(?:/(.*))?$"),
        Some(start) => (start, "/?(.*)$"),
        None => (path, "/?$"),
    };
    let segment = |segment: &str| match segment.strip_prefix(':') {
        Some(name) if !name.is_empty() => "/[^/]+".into(),
        _ => format!("/{}", regex_lite::escape(segment).replace("\\*", ".*")),
    };
    let segments = String::from_iter(start.split_terminator('/').map(segment));
    Pattern::regex(&format!("^{segments}{end}"), false).decoded()
}

/// The error is a condition that is neither on countries nor on languages.
fn audience<'a>(conditions: &[&'a str]) -> Result<Condition, &'a str> {
    let (mut countries, mut languages) = (Vec::new(), Vec::new());
    for &condition in conditions {
        let (name, values) = condition.split_once('=').ok_or(condition)?;
        match &*name.to_lowercase() {
            "country" => &mut countries,
            "language" => &mut languages,
            _ => return Err(condition),
        }
        .extend(values.split(',').map(String::from));
    }
    Ok(if conditions.is_empty() {
        Condition::Always
    } else {
        Condition::Audience { countries, languages }
    })
}
