//! `vercel.json`. Its `routes` go first and then its `redirects`, and the first that matches counts.

use std::io::Cursor;

use serde_json::{Map, Value};
use struson::reader::{JsonReader, ValueType};

use super::dialect::{Dialect, RuleFile, Text, check_room};
use super::pattern::{Fixed, Pattern, group_name};
use super::rule::{Action, Condition, ServerRule, Site};
use crate::error::Error;
use crate::json::{Stream, start_of};
use crate::notes::Notes;
use crate::query::Query;
use crate::row::ROW_BYTES_MAX;
use crate::settings::Settings;

pub(super) static VERCEL: Dialect = Dialect { name: "vercel.json", recognises, read };
/// By `permanent`, which is true unless it is given.
const STATUSES: [&str; 2] = ["307", "308"];
const QUERY: Query = Query::TargetWins;
const COUNTRY_HEADER: &str = "x-vercel-ip-country";
const FIELDS: &str = "source destination permanent statusCode has missing env src dest status headers methods continue caseSensitive handle check";

type Entry = Map<String, Value>;

/// What Vercel does to every path before it looks at any rule.
#[derive(Default)]
struct Rewriting {
    trailing_slash: Option<bool>,
    clean_urls: bool,
}

fn recognises(sample: &str) -> bool {
    let document = start_of(sample);
    let is_schema = document["$schema"].as_str().is_some_and(|schema| schema.contains("vercel"));
    is_schema
        || ["/redirects/0/source", "/rewrites/0/source", "/routes/0/src"]
            .iter()
            .any(|path| document.pointer(path).is_some())
}

fn read(text: Text, _: &Settings, notes: &mut Notes) -> Result<RuleFile, Error> {
    let (mut entries, mut rewriting) = (Vec::new(), Rewriting::default());
    let mut json = Stream::new(Cursor::new(without_comments(&text)?));
    // A file of rejected rows has a document for each.
    loop {
        json.step(JsonReader::begin_object)?;
        while let Some((name, kind)) = json.member()? {
            match (&*name, kind) {
                ("redirects" | "routes", ValueType::Array) => {
                    json.step(JsonReader::begin_array)?;
                    while json.element()?.is_some() {
                        entries.push((name == "routes", json.line(), json.text()?));
                        check_room(entries.len())?;
                    }
                    json.step(JsonReader::end_array)?;
                    continue;
                }
                ("trailingSlash", ValueType::Boolean) => {
                    rewriting.trailing_slash = Some(json.step(JsonReader::next_bool)?)
                }
                ("cleanUrls", ValueType::Boolean) => {
                    rewriting.clean_urls = json.step(JsonReader::next_bool)?
                }
                _ => json.step(JsonReader::skip_value)?,
            }
            match &*name {
                "rewrites" => notes
                    .once("its rewrites serve pages and give no redirects, so they are not read"),
                "bulkRedirectsPath" => notes.once(
                    "it names files of bulk redirects: import those first, since they go first",
                ),
                _ => {}
            }
        }
        json.step(JsonReader::end_object)?;
        if json.element()?.is_none() {
            break;
        }
    }
    let rules = entries.into_iter().filter_map(|(is_route, line, json)| {
        let text = format!(
            "{{\"{}\":[{}]}}",
            if is_route { "routes" } else { "redirects" },
            String::from_utf8_lossy(&json)
        );
        let Ok(entry) = serde_json::from_slice::<Entry>(&json) else {
            return Some(ServerRule::refused(line, text, "expected an object"));
        };
        let unknown = entry.keys().filter(|name| FIELDS.split(' ').all(|known| known != *name));
        notes.name("these fields are unknown, and are not used", unknown.map(String::as_str));
        let rule = match if is_route { route(&entry)? } else { redirect(&entry) } {
            Ok((pattern, action)) => with_conditions(
                rewriting.apply(ServerRule::new(line, text, pattern, action)),
                &entry,
            ),
            Err(cause) => ServerRule::refused(line, text, cause),
        };
        Some(ServerRule { rank: (0, u64::from(!is_route)), ..rule })
    });
    Ok(RuleFile { rules: rules.collect(), ..RuleFile::default() })
}

/// Every line keeps its number.
fn without_comments(text: &Text) -> Result<String, Error> {
    let (mut json, mut last) = (String::new(), 1);
    for line in text.lines()? {
        let (number, line) = line?;
        json.extend(
            (std::mem::replace(&mut last, number)..number)
                .map(|_| "\n")
                .take(ROW_BYTES_MAX)
                .chain([&*line]),
        );
        if json.len() > 4 * ROW_BYTES_MAX {
            return Err(Error("it is over 16 MiB long, which no vercel.json is".into()));
        }
    }
    Ok(json)
}

fn text_of<'a>(entry: &'a Entry, name: &str) -> Result<&'a str, String> {
    entry.get(name).and_then(Value::as_str).ok_or_else(|| format!("{name}: expected a text"))
}

fn redirect(entry: &Entry) -> Result<(Pattern, Action), String> {
    let (source, name) = expression_of(text_of(entry, "source")?);
    let pattern = Pattern::regex(&source, false).decoded();
    let status = match (entry.get("statusCode"), entry.get("permanent")) {
        (Some(status), _) => status.to_string(),
        (None, Some(&Value::Bool(is_permanent))) => STATUSES[usize::from(is_permanent)].into(),
        (None, None) => STATUSES[1].into(),
        (None, Some(_)) => return Err("permanent: expected true or false".into()),
    };
    let names = name.iter().flat_map(|name| ["*", "+", ""].map(|mark| format!(":{name}{mark}")));
    let target = fill(text_of(entry, "destination")?, &pattern, names, entry);
    Ok((pattern, Action::redirect(&status, target, QUERY)))
}

/// None for one that takes no path from those after it.
fn route(entry: &Entry) -> Option<Result<(Pattern, Action), String>> {
    let source = entry.get("src").or(entry.get("source"))?.as_str()?;
    let source = format!("^{}$", source.trim_start_matches('^').trim_end_matches('$'));
    let pattern = Pattern::regex(&source, false).decoded();
    let mut headers = entry.get("headers").and_then(Value::as_object).into_iter().flatten();
    let location = headers
        .find(|(name, _)| name.eq_ignore_ascii_case("location"))
        .map(|(_, location)| location);
    let status = entry
        .get("status")
        .or(entry.get("statusCode"))
        .map(Value::to_string)
        .filter(|status| status.starts_with('3'));
    let action = match status
        .zip(location.or(entry.get("dest")).or(entry.get("destination")).and_then(Value::as_str))
    {
        Some((status, target)) => {
            let names = group_name(&source).map(|name| format!("${name}"));
            Action::redirect(&status, fill(target, &pattern, names.into_iter(), entry), QUERY)
        }
        None if entry.get("continue") == Some(&Value::Bool(true)) => return None,
        None => Action::Serve,
    };
    Some(Ok((pattern, action)))
}

/// Puts the mark of the pattern's group in the place of each of its `names`.
fn fill(
    target: &str,
    pattern: &Pattern,
    names: impl Iterator<Item = String>,
    entry: &Entry,
) -> Result<String, String> {
    let names = names.chain(["$1".into()]).filter_map(|name| Some((name, pattern.capture()?)));
    let target = names.fold(target.to_owned(), |target, (name, mark)| target.replace(&name, mark));
    match entry.get("env") {
        Some(_) => Err("its target holds a variable of the environment".into()),
        None => Ok(target),
    }
}

/// A `source` as a regular expression, and the name of its last parameter.
fn expression_of(source: &str) -> (String, Option<&str>) {
    let (mut expression, mut name, mut rest) =
        (String::from("^"), None, source.strip_suffix("{/}?").unwrap_or(source));
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        rest = match first {
            ':' if after.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
                let (own, after) = after.split_at(
                    after
                        .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                        .unwrap_or(after.len()),
                );
                name = Some(own);
                let group = match after.chars().next() {
                    Some('*') if expression.ends_with('/') => "(?:/(.+))?",
                    Some('?') if expression.ends_with('/') => "(?:/([^/]+))?",
                    Some('+') if expression.ends_with('/') => "/(.+)",
                    Some('*') => "(.*)",
                    Some('(') => "",
                    _ => "([^/]+)",
                };
                if group.starts_with('/') || group.starts_with("(?:/") {
                    expression.pop();
                }
                expression += group;
                after.strip_prefix(['*', '+', '?']).unwrap_or(after)
            }
            '(' => {
                let mut depth = 0;
                let closes = |character| {
                    depth += i32::from(character == '(') - i32::from(character == ')');
                    depth == 0
                };
                let end = rest.find(closes).map_or(rest.len(), |end| end + 1);
                let end = end + usize::from(rest[end..].starts_with(['*', '+', '?']));
                expression += &rest[..end];
                &rest[end..]
            }
            // Neither is allowed, and a file that has one means a pattern.
            '*' | '{' => {
                expression += "(?:.*)";
                after
            }
            _ => {
                let literal = if first == '\\' { after } else { rest };
                let (character, after) =
                    literal.split_at(literal.chars().next().map_or(0, char::len_utf8));
                expression += &regex_lite::escape(character);
                after
            }
        };
    }
    (expression + if source.ends_with("{/}?") { "/?$" } else { "$" }, name)
}

impl Rewriting {
    /// A path that is rewritten to a rule's gets there with one more redirect, and one that is rewritten from it never does.
    fn apply(&self, rule: ServerRule) -> ServerRule {
        let Some(fixed) =
            rule.pattern.fixed().filter(|fixed| !fixed.tails[2] && !fixed.stem.is_empty())
        else {
            return rule;
        };
        let is_file = fixed.stem.rsplit('/').next().is_some_and(|last| last.contains('.'));
        let setting = match self
            .trailing_slash
            .map(|adds_slash| usize::from(adds_slash && !is_file))
        {
            _ if self.clean_urls
                && (fixed.stem.ends_with(".html") || fixed.stem.ends_with("/index")) =>
            {
                "cleanUrls"
            }
            None => return rule,
            Some(tail) if fixed.tails[tail] => {
                return ServerRule {
                    pattern: Pattern::Fixed(Fixed { tails: [true, true, false], ..fixed.clone() }),
                    ..rule
                };
            }
            Some(_) => "trailingSlash",
        };
        ServerRule::unreached(
            rule.line,
            rule.text,
            format_args!("{setting} sends its path to another first"),
        )
    }
}

/// A host and a country can be said of a link.
fn with_conditions(mut rule: ServerRule, entry: &Entry) -> ServerRule {
    let is_set = |name: &&str| {
        entry.get(*name).is_some_and(|list| {
            !list.is_null() && list.as_array().is_none_or(|list| !list.is_empty())
        })
    };
    if let Some(name) = ["missing", "methods"].into_iter().find(is_set) {
        return rule.depending_on(format_args!("`{name}`"));
    }
    for condition in entry.get("has").and_then(Value::as_array).into_iter().flatten() {
        let value =
            condition["value"].as_str().or(condition["value"]["eq"].as_str()).unwrap_or_default();
        let is_country =
            condition["key"].as_str().is_some_and(|key| key.eq_ignore_ascii_case(COUNTRY_HEADER));
        let countries = Vec::from_iter(
            value.trim_start_matches('(').trim_end_matches(')').split('|').map(String::from),
        );
        let host = value.replace("\\.", ".");
        match condition["type"].as_str() {
            Some("host") if host.parse::<atalho_link::Host>().is_ok() => {
                rule.site = Site::of(&host)
            }
            Some("header")
                if is_country
                    && countries.iter().all(|code| code.len() == 2)
                    && rule.condition == Condition::Always =>
            {
                rule.condition = Condition::Audience { countries, languages: Vec::new() };
            }
            _ => return rule.depending_on(format_args!("`has` {condition}")),
        }
    }
    rule
}
