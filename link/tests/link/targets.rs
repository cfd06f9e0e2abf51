use atalho_link::{Schemes, Target, TargetError};
use proptest::prelude::*;
use serde_json::Value;

fn parse(input: &str) -> Result<String, TargetError> {
    Target::parse(input, &Schemes::default()).map(|target| target.to_string())
}

#[test]
fn the_listed_cases_hold() {
    for case in serde_json::from_str::<Vec<Value>>(include_str!("../cases/targets.json")).unwrap() {
        let parsed = parse(case["url"].as_str().unwrap());
        assert_eq!(parsed.as_deref().ok(), case["location"].as_str(), "{}", case["why"]);
    }
}

#[test]
fn what_people_type_becomes_what_they_meant() {
    for (input, target) in [
        ("example.com", "https://example.com/"),
        ("example.com:8080/a", "https://example.com:8080/a"),
        ("www.example.com?a=b:c", "https://www.example.com/?a=b:c"),
        ("bücher.example/ü", "https://xn--bcher-kva.example/%C3%BC"),
        ("192.0.2.1:8080", "https://192.0.2.1:8080/"),
        ("\u{a0}HTTPS://Example.COM:443/A\r\n", "https://example.com/A"),
        ("https://example.com/a b?c d#e f", "https://example.com/a%20b?c%20d#e%20f"),
        ("https://example.com/?a=&&b&", "https://example.com/?a=&&b&"),
        ("https://example.com/100%", "https://example.com/100%"),
        ("https://example.com/@a?to=b@c", "https://example.com/@a?to=b@c"),
        ("mailto:a@example.com?subject=a b", "mailto:a@example.com?subject=a%20b"),
        ("tel:+1 555 0100", "tel:+1%20555%200100"),
        ("sms:5550100", "sms:5550100"),
    ] {
        assert_eq!(parse(input).as_deref(), Ok(target), "{input:?}");
    }
}

#[test]
fn each_refusal_names_its_cause() {
    for (input, cause) in [
        (" \n", "empty"),
        ("java\tscript:alert(1)", "control character (U+0009)"),
        ("https://example.com/\0", "control character (U+0000)"),
        ("https://example.com/a\u{85}b", "control character (U+0085)"),
        (" JavaScript:alert(1)", "scheme javascript"),
        ("data:text/html,x", "scheme data"),
        ("ftp://example.com", "scheme ftp"),
        ("https://:secret@example.com", "password"),
        ("a@example.com", "not a URL"),
        ("//example.com", "not a URL"),
        ("/a/b.html", "not a URL"),
        ("not a link.", "not a URL"),
        ("3.14", "not a URL"),
        ("https://", "empty host"),
        ("https://example.com:99999", "port"),
    ] {
        let error = parse(input).unwrap_err().to_string();
        assert!(error.contains(cause), "{input:?}: {error}");
    }
}

#[test]
fn the_length_is_measured_once_encoded() {
    let with = |tail: String| parse(&format!("https://example.com/{tail}"));
    assert_eq!(with("a".repeat(7980)).unwrap().len(), 8000);
    assert_eq!(with("a".repeat(7981)), Err(TargetError::TooLong(8001)));
    assert_eq!(with("é".repeat(1331)), Err(TargetError::TooLong(8006)));
}

#[test]
fn an_operator_may_allow_any_scheme_but_the_dangerous_ones() {
    let apps = Schemes::new(["Com.Example.App"]).unwrap();
    assert_eq!(Target::parse("com.example.app:42", &apps).unwrap().as_str(), "com.example.app:42");
    for name in ["javascript", "VBScript", "data", "blob", "file", "https://", ""] {
        assert!(Schemes::new([name]).is_err(), "{name}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_shortcut_for_plain_addresses_agrees_with_the_standard(
        host in "(xn--)?[a-z0-9][a-zA0-9.-]{0,6}",
        rest in "([!-~]|[a/.?#]|%2[eE]){0,8}",
    ) {
        let input = format!("https://{host}/{rest}");
        prop_assert_eq!(parse(&input).ok(), url::Url::parse(&input).ok().map(String::from));
    }

    #[test]
    fn an_accepted_target_fits_a_header_and_parses_to_itself(
        input in "(https://|https://a.example/|mailto:|tel://|a.example)([ -~]{0,12}|.{0,12})"
    ) {
        if let Ok(target) = parse(&input) {
            prop_assert!(Target::fits_header(target.as_bytes()), "{}", target);
            prop_assert_eq!(parse(&target), Ok(target));
        }
    }
}
