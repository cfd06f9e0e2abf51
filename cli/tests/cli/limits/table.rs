//! The table in `docs/limits.md`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

const TABLE: &str = include_str!("../../../../docs/limits.md");

/// One row.
pub(super) struct Limit {
    pub(super) name: &'static str,
    /// The numbers in its value, in bytes and in seconds.
    pub(super) figures: Vec<f64>,
    pub(super) setting: &'static str,
    pub(super) past_it: &'static str,
}

fn rows() -> impl Iterator<Item = Limit> {
    let cells = TABLE.lines().filter_map(|line| line.strip_prefix("| ")).skip(1);
    cells.filter(|line| !line.starts_with("**")).map(|line| {
        let [name, value, setting, past_it, ""] =
            Vec::from_iter(line.split('|').map(str::trim))[..]
        else {
            panic!("not a row of four cells: {line}")
        };
        Limit { name, figures: figures(value), setting: setting.trim_matches('`'), past_it }
    })
}

#[track_caller]
pub(super) fn limit(name: &str) -> Limit {
    let [row] = Vec::from_iter(rows().filter(|row| row.name == name))
        .try_into()
        .unwrap_or_else(|found: Vec<_>| panic!("{} rows are named {name:?}", found.len()));
    row
}

/// It reads `16 MiB` as the table has it, and `16MiB` as a setting does.
fn figures(mut text: &str) -> Vec<f64> {
    let mut figures = Vec::new();
    while let Some(start) = text.find(|c: char| c.is_ascii_digit()) {
        let rest =
            text[start..].trim_start_matches(|c: char| c.is_ascii_digit() || ",.".contains(c));
        let number: f64 = text[start..text.len() - rest.len()].replace(',', "").parse().unwrap();
        let unit = match rest.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap() {
            "KiB" => 1 << 10,
            "MiB" => 1 << 20,
            "m" | "minutes" => 60,
            "days" => 24 * 60 * 60,
            "y" | "years" => 365 * 24 * 60 * 60,
            _ => 1,
        };
        figures.push(number * f64::from(unit));
        text = rest;
    }
    figures
}

impl Limit {
    /// Its only figure.
    #[track_caller]
    pub(super) fn value(&self) -> usize {
        assert_eq!(self.figures.len(), 1, "{}", self.name);
        self.figures[0].to_string().parse().unwrap()
    }

    /// The status that the table promises.
    pub(super) fn status(&self) -> u16 {
        self.past_it[..3].parse().unwrap()
    }

    /// The code that the table promises.
    pub(super) fn code(&self) -> &str {
        self.past_it.split('`').nth(1).unwrap()
    }

    /// Whether `said` gives this limit's value, in any unit.
    #[track_caller]
    pub(super) fn is_named_in(&self, said: &str) {
        let figures = figures(said);
        let is_named = self.figures.iter().any(|figure| figures.contains(figure));
        assert!(is_named, "{}: its value is not in {said:.500}", self.name);
    }

    /// The answer is the refusal that the table promises, and it names `cause` and the value.
    #[track_caller]
    pub(super) fn refuses(&self, answer: Answer, cause: &str) {
        let promised = format!("{} {}", self.status(), self.code());
        assert_eq!(answer.refusal(), promised, "{}: {:.500}", self.name, answer.text);
        assert_eq!(answer.header("retry-after").is_empty(), ![429, 503].contains(&answer.status));
        let detail = answer.json["detail"].as_str().unwrap();
        assert!(detail.contains(cause), "{}: {detail}", self.name);
        self.is_named_in(detail);
    }

    /// A call one past the value is refused, and one at the value then succeeds. So a call that
    /// creates something by name also shows that the refused one left nothing in its way.
    #[track_caller]
    pub(super) fn holds(&self, cause: &str, mut call: impl FnMut(usize) -> Answer) {
        self.refuses(call(self.value() + 1), cause);
        let taken = call(self.value());
        assert!(taken.status < 300, "{}: {:.500}", self.name, taken.text);
    }
}

pub(super) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[test]
fn every_row_has_a_test() {
    let files = fs::read_dir(in_repository("cli/tests/cli/limits")).unwrap();
    let tests =
        String::from_iter(files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    let untested =
        rows().map(|row| row.name).filter(|name| !tests.contains(&format!("\"{name}\"")));
    assert_eq!(Vec::from_iter(untested), [""; 0]);
}

#[test]
fn the_value_of_a_setting_is_its_default() {
    let home = tempfile::tempdir().unwrap();
    let (_, help, _) = run(atalho(home.path()).args(["up", "--help"]));
    let help = Vec::from_iter(help.split_whitespace()).join(" ");
    for row in rows().filter(|row| !row.setting.is_empty() && !row.figures.is_empty()) {
        let flag = format!("--{} <", row.setting.replace(['.', '_'], "-"));
        let default = help.split(&flag).nth(1).and_then(|rest| rest.split("[default: ").nth(1));
        let default = default.and_then(|rest| rest.split(']').next()).expect(row.name);
        assert_eq!(figures(default), row.figures, "{}", row.name);
    }
}

#[test]
fn every_metric_in_the_table_is_documented() {
    let metrics = fs::read_to_string(in_repository("docs/metrics.md")).unwrap();
    for name in TABLE.split('`').filter(|word| word.starts_with("atalho_")) {
        assert!(metrics.contains(&format!("`{name}`")), "{name}");
    }
}
