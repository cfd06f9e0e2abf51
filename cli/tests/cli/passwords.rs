//! Others' mistakes at a link's password lock nobody out.

use serde_json::json;

use crate::harness::*;

/// Fills in the form as a browser would, with its hidden fields.
fn submit(up: &Server, visitor: usize, password: &str) -> u16 {
    let form = up.visit("/secret").text;
    let attribute = |input: &str, name: &str| {
        Some(
            input
                .split_once(&format!(" {name}="))?
                .1
                .split([' ', '>'])
                .next()?
                .trim_matches('"')
                .to_owned(),
        )
    };
    let hidden = form
        .split("<input")
        .skip(1)
        .filter(|input| attribute(input, "type").as_deref() == Some("hidden"));
    let fields = hidden.map(|input| {
        format!("&{}={}", attribute(input, "name").unwrap(), attribute(input, "value").unwrap())
    });
    let body = format!("password={password}{}", String::from_iter(fields));
    let address = format!("203.0.113.{visitor}");
    let headers =
        [("Content-Type", "application/x-www-form-urlencoded"), ("X-Forwarded-For", &address)];
    request("POST", up.url("listen") + "/secret", &headers, &body).unwrap().status
}

fn lets_in_after(mistakes: usize, flags: &[&str]) {
    let up = Server::up(flags);
    up.api().create(json!({"url": "tel:1", "slug": "secret", "password": "right"}));
    assert!((1..=mistakes).all(|visitor| submit(&up, visitor, "wrong") == 401));
    assert_eq!(submit(&up, 200, "right"), 303);
}

#[test]
fn the_right_password_works_after_seventy_visitors_mistyped_it() {
    lets_in_after(70, &["--clicks-trusted-proxies", "127.0.0.1"]);
}

#[test]
fn the_right_password_works_after_five_mistakes_behind_a_proxy_that_is_not_trusted() {
    lets_in_after(5, &[]);
}
