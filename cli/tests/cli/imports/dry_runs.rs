//! A dry run says what the run after it does.

use rand::prelude::*;
use serde_json::json;

use super::{import, seeds};
use crate::harness::*;

/// Rows that meet each other and the links that are there, over several calls: repeats, loops, dead links and a quota.
fn file(random: &mut StdRng, own: &str) -> String {
    let row = |_| {
        let slug = |random: &mut StdRng| format!("s{}", random.random_range(0..40));
        let (slug, url) = match random.random_range(0..40) {
            0 => (slug(random), format!("{own}/{}", slug(random))),
            1 => (slug(random).to_uppercase(), "tel:1".into()),
            2..5 => (slug(random), format!("tel:{}", random.random_range(1..3))),
            5 => (String::new(), format!("tel:{}", random.random_range(0..20))),
            6 => (slug(random), "https://bad.example/".into()),
            _ => (format!("r{}", random.random::<u32>()), "tel:0".into()),
        };
        let [status, redirect] = [["", "", "", "deleted", "disabled"], ["", "", "", "", "301"]]
            .map(|all| *all.choose(random).unwrap());
        format!("{slug},{url},{status},{redirect}\n")
    };
    let mut rows = Vec::from_iter((0..2300).map(row));
    for (one, other) in [("x", "y"), ("y", "z"), ("z", "x")] {
        rows.insert(random.random_range(0..1100), format!("{one},{own}/{other},,\n"));
    }
    "slug,url,status,redirect\n".to_owned() + &rows.concat()
}

#[test]
fn a_dry_run_gives_the_numbers_and_the_refusals_of_the_run_that_follows() {
    let mut causes = String::new();
    let all: [&[&str]; 4] = [
        &[],
        &["--update"],
        &["--owner", "small", "--update"],
        &["--update", "--domain", "any.example"],
    ];
    for seed in seeds("DRY_RUN_SEEDS", all.len()) {
        let flags = all[seed % all.len()];
        let (up, mut random) = (Server::up(&[]), StdRng::seed_from_u64(seed as u64));
        up.tell("domain add any.example --case-insensitive");
        up.tell("block host bad.example");
        up.tell("owner set small --max-links 1200");
        let domain = if flags.contains(&"--domain") { "any.example" } else { "default" };
        for slug in (0..10).map(|n| format!("s{n}")) {
            up.api().create(json!({"url": "tel:1", "slug": slug, "domain": domain, "owner": if flags.contains(&"small") { "small" } else { "admin" }}));
        }
        up.api().call(&format!("DELETE /v1/links/s0?domain={domain}")).expect(204);
        let own = if domain == "default" { up.url("listen") } else { format!("http://{domain}") };
        let (file, before) = (file(&mut random, &own), up.tell("export"));

        let (_, dry, _) = import(&up, &file, &[flags, &["--dry-run"]].concat());
        assert_eq!(up.tell("export"), before);
        let (_, real, notes) = import(&up, &file, flags);
        assert!(real["created"].as_u64() > Some(1000), "{notes}");
        let [foreseen, found] = [&dry, &real].map(|summary| summary["errors"].as_array().unwrap());
        assert_eq!(
            foreseen.iter().zip(found).find(|(foreseen, found)| foreseen != found),
            None,
            "seed {seed}"
        );
        for field in ["created", "updated", "unchanged", "error_count"] {
            assert_eq!(dry[field], real[field], "seed {seed}: {field}");
        }
        causes += &notes;
    }
    for cause in [
        "in a loop",
        "may have 1200",
        "differs in",
        "another row",
        "without --update",
        "are blocked",
    ] {
        assert!(causes.contains(cause), "no row met {cause:?}");
    }
}
