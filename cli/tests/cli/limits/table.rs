//! The table in `docs/limits.md`, held against answers, settings and metrics.

use atalho_limits::{Limit, TABLE, figures, rows};

use crate::harness::*;

/// Checks of the API's answers against a row.
pub(super) trait Checks {
    /// The answer is the refusal that the table promises, and it names `cause` and the value.
    fn refuses(&self, answer: Answer, cause: &str);

    /// A call one past the value is refused, and one at the value then succeeds. So a call that
    /// creates something by name also shows that the refused one left nothing in its way.
    fn holds(&self, cause: &str, call: impl FnMut(usize) -> Answer);
}

impl Checks for Limit {
    #[track_caller]
    fn refuses(&self, answer: Answer, cause: &str) {
        assert_eq!(answer.refusal(), self.refusal(), "{}: {:.500}", self.name, answer.text);
        assert_eq!(answer.header("retry-after").is_empty(), ![429, 503].contains(&answer.status));
        let detail = answer.json["detail"].as_str().unwrap();
        assert!(detail.contains(cause), "{}: {detail}", self.name);
        self.is_named_in(detail);
    }

    #[track_caller]
    fn holds(&self, cause: &str, mut call: impl FnMut(usize) -> Answer) {
        self.refuses(call(self.value() + 1), cause);
        let taken = call(self.value());
        assert!(taken.status < 300, "{}: {:.500}", self.name, taken.text);
    }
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
    let metrics = include_str!("../../../../docs/metrics.md");
    for name in TABLE.split('`').filter(|word| word.starts_with("atalho_")) {
        assert!(metrics.contains(&format!("`{name}`")), "{name}");
    }
}
