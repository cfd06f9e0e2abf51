//! `atalho doctor`: what would keep a server from running well here, and what to do about each.

mod host;
mod reach;

use anyhow::ensure;
use serde::Serialize;

use crate::output::{Output, table};
use crate::serve::Setup;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    /// It will run, but worse than it could.
    Warning,
    Failure,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

impl Finding {
    fn new(check: &'static str, found: impl ToString) -> Self {
        Self { check, verdict: Verdict::Ok, found: found.to_string(), remedy: None }
    }

    fn warn_if(self, is_so: bool, remedy: &str) -> Self {
        if is_so {
            Self { verdict: Verdict::Warning, remedy: Some(remedy.into()), ..self }
        } else {
            self
        }
    }

    fn fail_if(self, is_so: bool, remedy: &str) -> Self {
        if is_so {
            Self { verdict: Verdict::Failure, remedy: Some(remedy.into()), ..self }
        } else {
            self
        }
    }

    /// What was found, or the error that stood in the way.
    fn of(check: &'static str, outcome: anyhow::Result<String>, remedy: &str) -> Self {
        let has_failed = outcome.is_err();
        Self::new(check, outcome.unwrap_or_else(|error| format!("{error:#}")))
            .fail_if(has_failed, remedy)
    }
}

pub(crate) fn run(setup: Setup, output: Output) -> anyhow::Result<()> {
    let mut findings = host::examine(&setup)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        findings.extend(reach::examine(&setup).await);
        let good = format!("good for `atalho {}`", setup.server().name());
        let checked = setup.check().await.map(|()| good);
        findings.insert(
            0,
            Finding::of(
                "settings",
                checked,
                "correct that; --config and --for say which settings are meant",
            ),
        );
    });
    let mut rows = Vec::new();
    for Finding { check, verdict, found, remedy } in &findings {
        let verdict = match verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Failure => "FAILURE",
        };
        rows.push([verdict, check, found].map(String::from));
        if let Some(remedy) = remedy {
            rows.push([String::new(), String::new(), format!("→ {remedy}")]);
        }
    }
    output.result(&serde_json::json!({"findings": findings}), table(&rows))?;
    let failures = findings.iter().filter(|finding| finding.verdict == Verdict::Failure).count();
    ensure!(failures == 0, "{failures} of {} checks failed", findings.len());
    Ok(())
}
