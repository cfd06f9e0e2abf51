//! A request, and the answer that a release gave to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::request;

/// The answers that are meant to differ. `CHANGELOG.md` announces each.
const CHANGED: [&str; 4] = [
    "GET /v1/domains .body .domains[0] .reuse was true, and is false",
    "GET /v1/domains .body .domains[1] .reuse was true, and is false",
    "GET unknown.example.com/menu .status was 404, and is 302",
    r#"GET unknown.example.com/menu .location was "", and is "https://example.com/menu/2""#,
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Exchange {
    /// A method and a path.
    pub(crate) line: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
    /// The part of what `ask` returned that must stay the same.
    pub(crate) answer: Value,
}

impl Exchange {
    pub(crate) fn ask(&self, base: &str) -> Value {
        let (method, path) = self.line.split_once(' ').unwrap();
        let headers = Vec::from_iter(self.headers.iter().map(|(name, text)| (&**name, &**text)));
        let answer = request(method, format!("{base}{path}"), &headers, &self.body).unwrap();
        let body = if answer.json.is_null() { json!(answer.text) } else { answer.json.clone() };
        json!({"status": answer.status, "location": answer.header("location"), "body": body})
    }

    #[track_caller]
    pub(crate) fn replay(exchanges: &[Self], base: &str) {
        assert!(!exchanges.is_empty());
        let name = |one: &Self| match one.headers.get("Host") {
            Some(host) => one.line.replacen(' ', &format!(" {host}"), 1),
            None => one.line.clone(),
        };
        let replay = |one: &Self| differences(&name(one), &one.answer, &one.ask(base));
        let mut found = Vec::from_iter(exchanges.iter().flat_map(replay));
        found.retain(|difference| !CHANGED.contains(&difference.as_str()));
        assert!(found.is_empty(), "{}", found.join("\n"));
    }
}

/// Where `found` is not what was `recorded`. An object may have gained fields.
pub(crate) fn differences(place: &str, recorded: &Value, found: &Value) -> Vec<String> {
    match (recorded, found) {
        (Value::Object(recorded), Value::Object(found)) => recorded
            .iter()
            .flat_map(|(name, recorded)| match found.get(name) {
                Some(found) => differences(&format!("{place} .{name}"), recorded, found),
                None => vec![format!("{place} .{name} is gone")],
            })
            .collect(),
        (Value::Array(recorded), Value::Array(found)) if recorded.len() == found.len() => (0
            ..found.len())
            .flat_map(|at| differences(&format!("{place}[{at}]"), &recorded[at], &found[at]))
            .collect(),
        _ if recorded == found => Vec::new(),
        _ => {
            let [recorded, found] = [recorded, found].map(Value::to_string);
            vec![format!("{place} was {recorded:.500}, and is {found:.500}")]
        }
    }
}
