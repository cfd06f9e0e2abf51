//! `atalho doctor`, `config check`, and the manual.

use std::fs;

use serde_json::Value;

use crate::harness::*;

/// The exit status, and the verdicts of the checks that are `named`, each with its remedy.
fn examine(server: &Server, flags: &str, named: &str) -> (i32, String) {
    let (status, said, _) = run(atalho(server.home.path())
        .args(["doctor", "--json", "--data", "data"])
        .args(flags.split_whitespace()));
    let report: Value = serde_json::from_str(&said).unwrap();
    let findings = report["findings"].as_array().unwrap();
    assert!(
        findings.iter().all(|finding| (finding["verdict"] == "ok") == finding["remedy"].is_null()),
        "{said}"
    );
    let named = findings.iter().filter(|finding| finding["check"] == named);
    (
        status,
        named
            .map(|finding| {
                format!("{} {} {}", finding["verdict"], finding["found"], finding["remedy"])
            })
            .collect(),
    )
}

#[test]
fn the_doctor_finds_what_is_out_of_reach_and_says_what_to_do() {
    let (mut control, authority) = (Server::control(&[]), Authority::new());
    for check in
        ["settings", "kernel", "io_uring", "open files", "disk", "writes", "clock", "store", "peer"]
    {
        let (status, finding) = examine(&control, "", check);
        assert!(status == 0 && !finding.is_empty(), "{check}: {finding}");
    }
    fs::write(control.home.path().join("wrong.key"), "wrong").unwrap();
    fs::write(authority.path("old.pem"), authority.pair("a.example", 2020).concat()).unwrap();
    let node = format!("--control {} --key-file", control.url("api"));
    assert_eq!(examine(&control, &format!("{node} data/admin.key"), "control plane").0, 0);
    let fails = |control: &Server, flags: &str, check, remedy: &str| {
        let (status, finding) = examine(control, flags, check);
        assert!(
            status == 1 && finding.contains("failure") && finding.contains(remedy),
            "{check}: {finding}"
        );
    };
    fails(&control, &format!("{node} wrong.key"), "control plane", "--role node");
    fails(
        &control,
        &format!("--tls-certificates {}", authority.path("old.pem")),
        "certificate",
        "renew",
    );
    fails(&control, "--tls-certificates missing.pem", "settings", "missing.pem");
    fails(&control, "--store sqlite://wrong.key", "store", "not a database");
    assert!(examine(&control, "", "clicks").1.contains("clicks.db"));
    let (status, finding) = examine(&control, "--clicks-store sqlite://wrong.key", "clicks");
    assert!(status == 0 && finding.contains("not a database"), "{finding}");
    control.kill();
    fails(&control, "", "peer", "peer_address");
    fails(&control, &format!("{node} data/admin.key"), "control plane", "refused");
}

#[test]
fn a_check_of_the_settings_reads_the_files_that_they_name_and_makes_none() {
    let (home, authority) = (tempfile::tempdir().unwrap(), Authority::new());
    let [certificate, key] = authority.pair("a.example", 2200);
    let check = |settings: &str, pem: &str| {
        fs::write(home.path().join("a.toml"), settings)
            .and_then(|()| fs::write(home.path().join("a.pem"), pem))
            .unwrap();
        let (status, said, error) =
            run(atalho(home.path()).args(["config", "check", "--config", "a.toml"]));
        format!("{status} {said}{error}")
    };
    let https = "[tls]\nlisten = '[::]:443'\ncertificates = ['a.pem']";
    for (settings, pem, outcome) in [
        (
            https,
            &*format!("\u{feff}{key}{certificate}").replace('\n', "\r\n"),
            "0 a.toml is good for `atalho up`",
        ),
        (
            https,
            &certificate,
            "1 error: cannot use a.pem (tls.certificates): it holds no private key",
        ),
        (https, &key, "1 error: cannot use a.pem (tls.certificates): it holds no certificate"),
        (
            https,
            &certificate[..100],
            "1 error: cannot use a.pem (tls.certificates): its PEM is damaged",
        ),
        ("tls.listen = '[::]:443'", "", "1 error: tls.listen needs tls.certificates"),
        (
            "control = ['127.0.0.1:1']\nkey_file = 'a.pem'",
            "key",
            "0 a.toml is good for `atalho node`",
        ),
        ("control = ['127.0.0.1:1']\nkey_file = 'a.pem'", "", "1 error: there is no key in a.pem"),
        ("edge.purge_ids = ['a']", "", "1 error: edge.purge_ids needs edge.profile"),
        ("access_log.file = 'no/a.log'", "", "1 error: there is no folder"),
        ("deny_file = '.'", "", "1 error: cannot read ."),
        (
            "listen = '[::]:8081'",
            "",
            "1 error: it cannot listen on both [::]:8081 and 127.0.0.1:8081",
        ),
        ("lisen = 1", "", "2 error: a.toml: \"lisen\" is not a setting"),
    ] {
        let said = check(settings, pem);
        assert!(said.starts_with(outcome), "{said}");
    }
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
}

#[test]
fn the_manual_and_the_completions_have_the_commands() {
    let home = tempfile::tempdir().unwrap();
    assert_eq!(run(atalho(home.path()).args(["manual", "man"])).0, 0);
    assert!(
        fs::read_to_string(home.path().join("man/atalho-node.1")).unwrap().contains(r"tls\-listen")
    );
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(atalho(home.path()).args(["completions", shell])).1.contains("doctor"));
    }
}
