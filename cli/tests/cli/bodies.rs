//! Bodies that would unfold into far more than their size, sent to a server with little memory.

use std::io::Write;

use flate2::Compression;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::*;

const MEMORY: u64 = 512 << 20;
const BODY_BYTES: usize = 15 << 20;

fn filled(before: &str, item: &str, after: &str) -> Vec<u8> {
    [before, &item.repeat(BODY_BYTES / item.len()), after].concat().into()
}

fn bodies() -> Vec<Vec<u8>> {
    let mut all = vec![
        filled("[", "{},", "{}]"),
        filled(r#"{"links":["#, "{},", "{}]}"),
        filled(r#"{"links":["#, "[],", "[]]}"),
        filled(r#"{"links":[{"link":{"rules":["#, "{},", "{}]}}]}"),
        filled(r#"{"url":"tel:1","tags":["#, r#""","#, r#"""]}"#),
        filled(r#"{"url":"tel:1","metadata":{"a":["#, "{},", "{}]}}"),
        filled("", "[", ""),
        filled("", "{}\n", ""),
        filled("url\n", "a\n", ""),
        filled("url", ",", "\n"),
    ];
    // Half a megabyte that unpacks to sixty, with each of the two kinds of row.
    for (head, row) in [("[", "{},"), ("url\n", "a\n")] {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(head.as_bytes()).unwrap();
        (0..4).for_each(|_| packer.write_all(&filled("", row, "")).unwrap());
        all.push(packer.finish().unwrap());
    }
    all
}

/// The most memory that a process has had. None once it has ended.
fn peak_memory(process: Pid) -> Option<u64> {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).ok()?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Some(peak?.parse::<u64>().ok()? << 10)
}

/// Kills it once it is past the limit, as its cgroup would. That needs no root, and no particular kernel.
fn limit_memory(process: Pid) {
    std::thread::spawn(move || {
        while let Some(peak) = peak_memory(process) {
            if peak > MEMORY {
                return kill_process(process, Signal::KILL).unwrap();
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
}

#[test]
fn no_body_on_any_route_takes_a_server_past_512_mib() {
    let up = Server::up(&[]).ready();
    limit_memory(up.id());
    let api = up.api();
    api.create(json!({"url": "tel:1", "slug": "slug"}));
    let document = api.call("GET /openapi.json").expect(200);
    let mut routes = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path
            .replace("{domain}", "default")
            .replace("{host}", "a.example")
            .replace(['{', '}'], "");
        let operations = operations.as_object().unwrap().iter();
        let with_body = operations.filter(|(_, operation)| operation.get("requestBody").is_some());
        routes.extend(with_body.map(|(method, _)| (method.to_uppercase(), path.clone())));
    }
    assert!(
        routes.len() > 20 && routes.contains(&("POST".into(), "/v1/imports".into())),
        "{routes:?}"
    );

    let (bodies, bearer) = (bodies(), format!("Bearer {}", api.key));
    for (method, path) in &routes {
        for (index, body) in bodies.iter().enumerate() {
            let answer =
                request(method, format!("{}{path}", api.url), &[("Authorization", &bearer)], body);
            let answer =
                answer.unwrap_or_else(|error| panic!("{method} {path}, body {index}: {error}"));
            // These two list the rows that they refuse.
            let lists_refusals =
                answer.status == 200 && ["/v1/edge-logs", "/v1/imports:read"].contains(&&**path);
            assert!(
                [400, 413].contains(&answer.status) || lists_refusals,
                "{method} {path}, body {index}: {} {:.200}",
                answer.status,
                answer.text
            );
        }
        assert_eq!(up.leads("/slug"), "302 tel:1");
    }
    let peak = peak_memory(up.id()).unwrap();
    println!("{} routes, and at most {} MiB", routes.len(), peak >> 20);
    assert!(peak <= MEMORY);
}
