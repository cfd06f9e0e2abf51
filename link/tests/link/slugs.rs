use atalho_link::{PathBuffer, Slug, SlugError};
use proptest::prelude::*;
use serde_json::Value;

fn reaches(path: &str, slug: &Slug) -> bool {
    PathBuffer::default()
        .spellings(path.as_bytes(), false)
        .any(|tried| tried == slug.as_str().as_bytes())
}

#[test]
fn the_listed_cases_hold() {
    for case in serde_json::from_str::<Vec<Value>>(include_str!("../cases/slugs.json")).unwrap() {
        let slug = case["slug"].as_str().unwrap().parse::<Slug>();
        assert_eq!(slug.is_err(), case["refused"] == true, "{case}");
        for path in case["reached_by"].as_array().into_iter().flatten() {
            assert!(reaches(&path.as_str().unwrap()[1..], slug.as_ref().unwrap()), "{path}");
        }
    }
}

#[test]
fn each_refusal_names_its_cause() {
    for (text, cause) in [
        ("", SlugError::Empty),
        (&*"é".repeat(128), SlugError::TooLong(256)),
        (" a", SlugError::WhiteSpace(' ')),
        ("a\u{a0}b", SlugError::WhiteSpace('\u{a0}')),
        ("a\u{200b}", SlugError::WhiteSpace('\u{200b}')),
        ("a\0", SlugError::Control('\0')),
        ("a\u{9f}", SlugError::Control('\u{9f}')),
        ("a\u{202e}gpj", SlugError::Control('\u{202e}')),
        ("a#b", SlugError::Delimiter('#')),
        ("a%20b", SlugError::Delimiter('%')),
        ("a\\b", SlugError::Delimiter('\\')),
        ("/a", SlugError::EmptySegment),
        ("a/", SlugError::EmptySegment),
        ("a//b", SlugError::EmptySegment),
        ("a/../b", SlugError::DotSegment),
        ("a/.", SlugError::DotSegment),
        ("favicon.ico", SlugError::Reserved),
        (".well-known/security.txt", SlugError::Reserved),
        ("-/ready", SlugError::Reserved),
    ] {
        assert_eq!(text.parse::<Slug>(), Err(cause), "{text:?}");
    }
}

#[test]
fn near_misses_of_the_rules_are_kept_as_typed() {
    for text in ["-", "a/-/b", "a/robots.txt", "...", ".a", "007", "👩‍💻", &"a".repeat(255)]
    {
        assert_eq!(text.parse::<Slug>().unwrap().as_str(), text);
    }
}

#[test]
fn a_slug_is_composed_before_it_is_measured() {
    assert_eq!("e\u{301}".repeat(127).parse::<Slug>().unwrap().as_str(), "é".repeat(127));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_accepted_slug_is_reached_by_its_short_url(text in "[!-~]{1,4}|\\PC{1,6}") {
        if let Ok(slug) = text.parse::<Slug>() {
            let url = url::Url::parse(&format!("https://s.example/{}", slug.in_url())).unwrap();
            prop_assert!(reaches(&url.path()[1..], &slug));
            prop_assert_eq!(slug.as_str().parse(), Ok(slug.clone()));
        }
    }
}
