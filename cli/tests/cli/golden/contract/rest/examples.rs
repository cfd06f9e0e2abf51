//! Changes to the document of 0.1.0, and what is made of them.

use serde_json::{Value, json};

use super::{Contract, contract};
use crate::golden::kit::Release;

/// Its contract with these values set, and each null removed. A place is keys with spaces between,
/// and begins with a path or with the name of a schema.
fn after(changes: &[(&str, Value)]) -> Contract {
    let mut document: Value =
        Release::named("0.1.0").text("contract/openapi.json").parse().unwrap();
    for (place, value) in changes {
        let root = if place.starts_with('/') { "paths" } else { "components schemas" };
        let place = format!("{root} {place}");
        let (parents, last) = place.rsplit_once(' ').unwrap();
        let parent =
            parents.split(' ').fold(&mut document, |value, key| match key.parse::<usize>() {
                Ok(index) if value.is_array() => &mut value[index],
                _ => &mut value[key],
            });
        match value {
            Value::Null => drop(parent.as_object_mut().unwrap().remove(last).expect(last)),
            _ => parent[last] = value.clone(),
        }
    }
    contract(&document)
}

#[test]
fn each_kind_of_break_is_named() {
    let breaks = json!({
        "gone: GET /v1/audit": ["/v1/audit", null],
        "gone: POST /v1/links": ["/v1/links post", null],
        "gone: GET /v1/links is named list_links": ["/v1/links get operationId", "list"],
        r#"gone: GET /v1/links admits {"key":[]}"#: ["/v1/links get security", [{"other": []}]],
        "gone: GET /v1/links query tag": ["/v1/links get parameters 2 name", "label"],
        "gone: GET /v1/links query state": ["/v1/links get parameters 3 in", "header"],
        "gone: GET /v1/links query q takes string": ["/v1/links get parameters 4 schema type", "integer"],
        "new: GET /v1/links requires query tag": ["/v1/links get parameters 2 required", true],
        "new: GET /v1/regions requires query x": ["/v1/regions get parameters", [{"in": "query", "name": "x", "required": true}]],
        "new: POST /v1/links/{slug}/block requires a body": ["/v1/links/{slug}/block post requestBody required", true],
        "gone: POST /v1/links 201": ["/v1/links post responses 201", null],
        "gone: GET /v1/stats 200 text/csv $": ["/v1/stats get responses 200 content text/csv", null],

        "gone: POST /v1/links BODY.title": ["NewLink properties title", null],
        "gone: POST /v1/links BODY.title takes null": ["NewLink properties title type", "string"],
        "gone: POST /v1/links BODY.rules[].url takes string": ["Rule properties url type", "object"],
        "new: POST /v1/links BODY requires slug": ["NewLink required", ["url", "slug"]],
        "new: POST /v1/links BODY.title has maxLength": ["NewLink properties title maxLength", 9],
        "new: POST /v1/links BODY.ttl has enum": ["NewLink properties ttl enum", ["never"]],
        r#"new: POST /v1/links BODY.slug has pattern "a+""#: ["NewLink properties slug pattern", "a+"],
        "tighter: POST /v1/links:batch BODY.links has maxItems": ["BatchCreateLinksRequest properties links maxItems", 9],
        "tighter: POST /v1/links:batch BODY.links has minItems": ["BatchCreateLinksRequest properties links minItems", 9],
        "gone: POST /v1/links:update BODY.changes.ttl": ["LinkChanges properties ttl", null],

        "gone: GET /v1/links 200 BODY.links[].etag": ["Link properties etag", null],
        "gone: POST /v1/links 201 BODY always has id": ["Link required", ["slug"]],
        "new: POST /v1/links 201 BODY.id may be integer": ["Link properties id type", "integer"],
        "new: POST /v1/links 201 BODY.id may be null": ["Link properties id type", ["string", "null"]],
        "new: POST /v1/links 201 BODY.id may be anything": ["Link properties id type", null],
        "gone: POST /v1/links 201 BODY.redirect is int32": ["Link properties redirect format", "int64"],
        "gone: POST /v1/links 201 BODY.rules[] is a Rule": ["Link properties rules items $ref", "#/components/schemas/Split"],
    });
    let released = after(&[]);
    for (expected, change) in breaks.as_object().unwrap() {
        let changed = after(&[(change[0].as_str().unwrap(), change[1].clone())]);
        released.assert_broken_by(&changed, &expected.replace("BODY", "application/json $"));
    }
}

#[test]
fn growth_is_allowed() {
    let strict = json!({"type": "object", "required": ["a"], "properties": {"a": {"minimum": 1}}});
    after(&[]).assert_kept_by(&after(&[
        ("/v1/more get parameters", json!([{"in": "query", "name": "x", "required": true}])),
        ("/v1/regions get parameters", json!([{"in": "query", "name": "x", "schema": strict}])),
        ("/v1/links get responses 200 content text/csv schema type", json!("string")),
        ("/v1/links get summary", json!("In other words")),
        ("/v1/links post requestBody required", json!(false)),
        ("NewLink properties more", strict),
        ("CreateKeyRequest properties role type", json!(["string", "null"])),
        ("CreateKeyRequest required", Value::Null),
        ("BatchCreateLinksRequest properties links maxItems", json!(2000)),
        ("BatchCreateLinksRequest properties links minItems", Value::Null),
        ("Link properties parent $ref", json!("#/components/schemas/Link")),
        ("Link properties title type", json!("string")),
    ]));
}
