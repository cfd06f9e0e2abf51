//! The lines of `mod_rewrite`.

use super::conditions;
use super::words::{escape_again, fill, status, words};
use crate::notes::Notes;
use crate::query::Query;
use crate::rules::pattern::{Pattern, SCHEME};
use crate::rules::rule::{Action, ServerRule, on_site};
use crate::target::has_scheme;

/// Flags that change neither the status nor the target of a redirect.
const HARMLESS: &str =
    "l last end nc nocase ns nosubreq e env t type dpi discardpath pt passthrough";
/// Those that [`RewriteLine::action`] and [`Rewriter::finish`] go by.
const KNOWN: &str = "r redirect ne noescape qsa qsappend qsd qsdiscard";

/// The lines of one virtual host, or of the rest of a file.
#[derive(Default)]
pub(super) struct Rewriter {
    /// In a server's configuration, a pattern sees the slash at the start of a path. In a folder's it does not.
    is_of_server: bool,
    /// None if no line says.
    is_on: Option<bool>,
    base: Option<String>,
    /// The `RewriteCond` lines for the next rule.
    conditions: Vec<String>,
    lines: Vec<RewriteLine>,
}

struct RewriteLine {
    number: u64,
    text: String,
    pattern: String,
    target: String,
    /// Each name in lower case, and its value.
    flags: Vec<(String, String)>,
    conditions: Vec<String>,
    /// The tag around it, if that is a condition.
    section: Option<String>,
}

impl Rewriter {
    pub(super) fn of_server() -> Self {
        Self { is_of_server: true, ..Self::default() }
    }

    pub(super) fn held(&self) -> usize {
        self.lines.len() + self.conditions.len()
    }

    /// Any other line is passed over. `section` is a tag around it, such as `<If>`.
    pub(super) fn take(&mut self, number: u64, text: String, section: Option<&str>) {
        let words = words(&text);
        let word = |at: usize| words.get(at).cloned().unwrap_or_default();
        match &*word(0).to_lowercase() {
            "rewriteengine" if section.is_none() => {
                self.is_on = Some(word(1).eq_ignore_ascii_case("on"))
            }
            "rewritebase" if section.is_none() => {
                self.base = Some(word(1).trim_end_matches('/').into())
            }
            "rewritecond" => self.conditions.push(text),
            "rewriterule" => {
                let conditions = std::mem::take(&mut self.conditions);
                let flag = |flag: &str| {
                    let (name, value) = flag.trim().split_once('=').unwrap_or((flag.trim(), ""));
                    (name.to_lowercase(), value.to_owned())
                };
                self.lines.push(RewriteLine {
                    number,
                    pattern: word(1),
                    target: word(2),
                    flags: word(3)
                        .trim_matches(['[', ']'])
                        .split_terminator(',')
                        .map(flag)
                        .collect(),
                    conditions,
                    section: section.map(String::from),
                    text,
                });
            }
            _ => {}
        }
    }

    pub(super) fn finish(self, notes: &mut Notes) -> Vec<ServerRule> {
        let sees_slash =
            |line: &RewriteLine| line.pattern.starts_with("^/") && !line.pattern.starts_with("^/?");
        let lacks_slash = |line: &RewriteLine| {
            line.pattern
                .strip_prefix('^')
                .is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
        };
        let is_of_folder = !self.is_of_server
            && (self.base.is_some()
                || self.lines.iter().any(lacks_slash)
                || !self.lines.iter().any(sees_slash));
        // A redirect without L goes on to the later rules, as a whole URL.
        let is_catch_all = |line: &RewriteLine| {
            !line.pattern.starts_with("^/")
                && !lacks_slash(line)
                && line.pattern != "^$"
                && line.target != "-"
        };
        let last_catch_all =
            self.lines.iter().rev().find(|line| is_catch_all(line)).map_or(0, |line| line.number);
        let (mut rules, mut dependents) = (Vec::new(), 0_usize);
        for line in &self.lines {
            let pattern =
                line.pattern(is_of_folder.then(|| self.base.as_deref().unwrap_or_default()));
            let sole_path = conditions::sole_path(&line.conditions).filter(|_| {
                pattern.is_site_wide() && pattern.fixed().is_some() && !line.target.contains('$')
            });
            let conditions = if sole_path.is_some() { &[] } else { &line.conditions[..] };
            let pattern = sole_path.unwrap_or(pattern);
            let action = match line.action(&pattern, self.base.as_deref()) {
                Some(Action::Redirect(_))
                    if line.flag("l last end").is_none() && line.number < last_catch_all =>
                {
                    Some(Action::Refuse(format!(
                        "without the flag L, line {last_catch_all} may rewrite its target again"
                    )))
                }
                action => action,
            };
            let depends = dependents > 0;
            dependents = line.rules_that_depend().max(dependents.saturating_sub(1));
            let Some(action) = action else { continue };
            let dead = match () {
                _ if !self.is_on.unwrap_or(!self.is_of_server) => Some("RewriteEngine is not on"),
                _ if is_of_folder && sees_slash(line) => {
                    Some("in an .htaccess a pattern sees no slash at the start of a path")
                }
                _ if !is_of_folder && lacks_slash(line) => {
                    Some("in a server's configuration a pattern must begin with ^/")
                }
                _ => None,
            };
            // In a folder, Redirect lines still see a path that has been rewritten within the site.
            let is_local = (is_of_folder || line.target == "-")
                && line.flag("r redirect g gone f forbidden").is_none()
                && !has_scheme(&line.target);
            let base = self.base.iter().map(|base| format!("RewriteBase {base}/"));
            let text = ["RewriteEngine On".into()]
                .into_iter()
                .chain(base)
                .chain(line.conditions.clone())
                .chain([line.text.clone()]);
            let rule = ServerRule {
                is_local,
                rank: (0, 1),
                ..ServerRule::new(line.number, Vec::from_iter(text).join("\n"), pattern, action)
            };
            rules.push(match (&line.section, dead) {
                (Some(section), _) => within(section, rule),
                (None, Some(cause)) => ServerRule::unreached(line.number, rule.text, cause),
                (None, None) if depends => rule.depending_on("the rule before it"),
                (None, None) => conditions::apply(rule, conditions),
            });
        }
        if self.is_on.is_none() && !self.is_of_server && !self.lines.is_empty() {
            notes.once(
                "no line says RewriteEngine On; its rewrite rules are read as if another file did",
            );
        }
        if is_of_folder && self.base.is_none() && self.lines.iter().any(lacks_slash) {
            notes.once("it is read as the .htaccess of the site's root; for a folder's, put in a line such as RewriteBase /folder/");
        }
        rules
    }
}

/// A rule that stands in a `section` such as `<If>`.
pub(super) fn within(section: &str, rule: ServerRule) -> ServerRule {
    let name = section.split([' ', '\t', '>']).next().unwrap_or(section).trim_start_matches('<');
    let text = format!("{section}\n{}\n</{name}>", rule.text);
    let action = match rule.action {
        Action::Serve => Action::Serve,
        _ => Action::Refuse(format!("it stands in {section:.200}, whose rules are not read")),
    };
    ServerRule { text, action, ..rule }.depending_on(section)
}

impl RewriteLine {
    /// The value of the first of these flags that it has.
    fn flag(&self, names: &str) -> Option<&str> {
        self.flags
            .iter()
            .find(|(name, _)| names.split(' ').any(|wanted| wanted == name))
            .map(|(_, value)| &**value)
    }

    /// How many of the next rules are chained to it, or skipped by it.
    fn rules_that_depend(&self) -> usize {
        self.flag("s skip")
            .and_then(|count| count.parse().ok())
            .unwrap_or(usize::from(self.flag("c chain").is_some()))
    }

    /// As it matches whole paths, if it is written for a `folder`.
    fn pattern(&self, folder: Option<&str>) -> Pattern {
        let source = match (self.pattern.strip_prefix('^'), folder.map(regex_lite::escape)) {
            _ if self.pattern.starts_with('!') => return Pattern::regex(".", false),
            (Some(rest), Some(folder)) => {
                format!("^{folder}/{}", rest.strip_prefix("/?").unwrap_or(rest))
            }
            (Some(rest), None) if let Some(rest) = rest.strip_prefix("/?") => format!("^/{rest}"),
            (None, Some(folder)) if self.pattern.starts_with("(.*)") => {
                format!("^{folder}/{}", self.pattern)
            }
            _ => self.pattern.clone(),
        };
        Pattern::regex(&source, self.flag("nc nocase").is_some())
    }

    /// None if it changes nothing that later rules see.
    fn action(&self, pattern: &Pattern, base: Option<&str>) -> Option<Action> {
        let refuse = |cause: &str| Some(Action::Refuse(cause.into()));
        let status = self
            .flag("r redirect")
            .map(|value| if value.is_empty() { "302" } else { status(value).unwrap_or(value) });
        let is_known =
            |name: &str| KNOWN.split(' ').chain(HARMLESS.split(' ')).any(|known| known == name);
        if self.target.is_empty() {
            return refuse("expected a pattern and a target");
        } else if self.flag("g gone f forbidden").is_some() {
            return Some(Action::other(pattern, "answers with an error"));
        } else if self.target == "-" {
            return self.flag("l last end").map(|_| Action::Serve);
        } else if self.flag("p proxy").is_some() || (status.is_none() && !has_scheme(&self.target))
        {
            return Some(Action::other(pattern, "serves another page"));
        } else if let Some((name, _)) = self.flags.iter().find(|(name, _)| !is_known(name)) {
            return refuse(&format!(
                "it has the flag {:.20}, which a link cannot follow",
                name.to_uppercase()
            ));
        }
        let target = fill(&self.target, pattern, true).map(on_site).and_then(|target| { match base {
_ if has_scheme(&target) || target.starts_with(SCHEME) => Ok(target),
Some(base) => Ok(on_site(format!("{base}/{target}"))),
None => Err("its target is relative, and without RewriteBase visitors were sent to a path on the disk".into()),
            }
        });
        let escapes = self.flag("ne noescape").is_none();
        let has_query = self.target.contains('?') && !self.target.ends_with('?');
        let query = match (self.flag("qsa qsappend"), self.flag("qsd qsdiscard")) {
            (_, Some(_)) => Query::Dropped,
            (Some(_), _) if escapes && has_query => {
                Query::Garbled("Apache escapes the visitor's a second time")
            }
            (Some(_), _) => Query::Appended,
            _ if self.target.contains('?') => Query::Dropped,
            _ => Query::Appended,
        };
        let target = target.map(|target| {
            let target = target.strip_suffix('?').filter(|_| !has_query).unwrap_or(&target);
            if escapes { escape_again(target, true) } else { target.into() }
        });
        Some(Action::redirect(status.unwrap_or("302"), target, query))
    }
}
