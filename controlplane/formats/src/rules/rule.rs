//! One rule of a web server, in terms that all dialects share.

use std::sync::Arc;

use super::pattern::{HOST, PATH, Pattern, REST, SCHEME, TAIL};
use crate::query::Query;

/// Begins the reason for a rule that never counted.
pub(super) const UNREACHED: &str = "no visitor reached it";

pub(super) struct ServerRule {
    pub(super) line: u64,
    /// As it can stand alone in a file of its kind.
    pub(super) text: String,
    pub(super) site: Site,
    pub(super) pattern: Pattern,
    /// More tests of the path, all of which must hold.
    pub(super) guards: Vec<Guard>,
    pub(super) condition: Condition,
    pub(super) action: Action,
    /// Of the rules that match a path, the lowest takes it, and of equals the first. The first number is a phase of the server.
    pub(super) rank: (u8, u64),
    /// It takes paths only from the rules of its own phase.
    pub(super) is_local: bool,
    /// The number of the location that a path must go to for it to count.
    pub(super) location: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Guard {
    pub(super) pattern: Pattern,
    pub(super) is_negated: bool,
    /// It is held against `GET path HTTP/1.1`.
    pub(super) sees_request_line: bool,
}

/// A part of a file that is for one host. The rules of the default site hold for all the others too.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub(super) host: Option<Arc<str>>,
    /// Tells two blocks for one host apart.
    pub(super) block: u64,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Condition {
    #[default]
    Always,
    /// For the visitors who are on both lists. An empty one takes all.
    Audience { countries: Vec<String>, languages: Vec<String> },
    /// One that no link can have. Its rule is refused.
    Other,
}

#[derive(Clone)]
pub(super) enum Action {
    Redirect(Redirect),
    /// With the reason.
    Refuse(String),
    /// The server answers with something else, of which nobody needs to be told.
    Serve,
}

#[derive(Clone)]
pub(super) struct Redirect {
    pub(super) status: u32,
    /// It may hold the [marks](super::pattern::PATH) for parts of the visitor's path.
    pub(super) target: String,
    pub(super) query: Query,
}

/// One of nginx's. A path goes to one location alone.
pub(super) struct Location {
    pub(super) line: u64,
    pub(super) site: Site,
    pub(super) pattern: Pattern,
    /// As the longest prefix, it keeps regular expressions from being tried.
    pub(super) beats_expressions: bool,
    pub(super) is_expression: bool,
}

impl ServerRule {
    pub(super) fn new(line: u64, text: String, pattern: Pattern, action: Action) -> Self {
        let (site, guards, condition) = Default::default();
        Self {
            line,
            text,
            site,
            pattern,
            guards,
            condition,
            action,
            rank: (0, 0),
            is_local: false,
            location: None,
        }
    }

    /// For a line that takes no path.
    pub(super) fn refused(line: u64, text: String, cause: impl Into<String>) -> Self {
        Self::new(line, text, Pattern::Nothing, Action::Refuse(cause.into()))
    }

    pub(super) fn unreached(line: u64, text: String, cause: impl std::fmt::Display) -> Self {
        Self::refused(line, text, format!("{UNREACHED}, since {cause}"))
    }

    /// For a rule that holds only for some schemes or hosts. One for the whole site leads to the same rules again.
    pub(super) fn depending_on_address(self, what: impl std::fmt::Display) -> Self {
        if self.pattern.is_site_wide() || self.leads_to_itself() {
            return Self { pattern: Pattern::Nothing, action: Action::Serve, ..self };
        }
        self.depending_on(what)
    }

    /// Whether it only sends visitors to the same path with another scheme, or with or without `www.`.
    pub(super) fn leads_to_itself(&self) -> bool {
        let (Action::Redirect(Redirect { target, .. }), stem) = (&self.action, self.pattern.stem())
        else {
            return false;
        };
        let Some((_, address)) = target.split_once("://") else { return false };
        let (address, own) = (
            address.trim_start_matches("www."),
            self.site.host.as_deref().map(|host| host.trim_start_matches("www.")),
        );
        let Some(path) = address.strip_prefix(HOST).or_else(|| address.strip_prefix(own?)) else {
            return false;
        };
        let is_same = |tail: &str| {
            tail == TAIL
                || tail.strip_prefix('/') == Some(REST)
                || (stem.is_empty() && tail == format!("/{TAIL}"))
        };
        path == PATH || path.strip_prefix(stem).is_some_and(is_same)
    }

    /// Makes it hold only under a condition that no link can have.
    pub(super) fn depending_on(self, what: impl std::fmt::Display) -> Self {
        let action = match self.action {
            Action::Redirect(_) => {
                Action::Refuse(format!("it depends on {what:.200}, which a link cannot"))
            }
            other => other,
        };
        Self { condition: Condition::Other, action, ..self }
    }
}

impl Site {
    pub(super) fn of(host: &str) -> Self {
        Self { host: Some(host.to_lowercase().into()), block: 0 }
    }
}

impl Guard {
    pub(super) fn holds(&self, path: &str) -> bool {
        let matches = if self.sees_request_line {
            self.pattern.matches(&format!("GET {path} HTTP/1.1"))
        } else {
            self.pattern.matches(path)
        };
        matches != self.is_negated
    }
}

/// nginx and Apache put the site before a target that begins with a slash, even with two.
pub(super) fn on_site(target: String) -> String {
    if target.starts_with(['/']) || target.starts_with(PATH) {
        format!("{SCHEME}://{HOST}{target}")
    } else {
        target
    }
}

impl Action {
    /// For a rule that gives no redirect. Only one for a certain path is worth a word.
    pub(super) fn other(pattern: &Pattern, what: &str) -> Self {
        match pattern.fixed() {
            Some(fixed) if !fixed.stem.is_empty() => {
                Self::Refuse(format!("it {what}, and gives no redirect"))
            }
            _ => Self::Serve,
        }
    }

    pub(super) fn redirect(status: &str, target: Result<String, String>, query: Query) -> Self {
        match (status.parse(), target) {
            (Ok(status @ (301 | 302 | 307 | 308)), Ok(target)) => {
                Self::Redirect(Redirect { status, target, query })
            }
            (Ok(301 | 302 | 307 | 308), Err(cause)) => Self::Refuse(cause),
            _ => Self::Refuse(format!(
                "the status {status:.10} is not 301, 302, 307 or 308, so this is no redirect that we can give"
            )),
        }
    }
}
