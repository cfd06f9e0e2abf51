//! What becomes of each rule. Only those that can matter to others are held in memory.

use std::borrow::Cow;
use std::hash::BuildHasher;

use atalho_link::Slug;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use url::Url;

use super::dialect::{RuleFile, check_room};
use super::fit::OldSite;
use super::group::{Group, Outcome};
use super::matcher::Matcher;
use super::pattern::{Fixed, Pattern};
use super::rule::{Action, ServerRule, UNREACHED};
use crate::error::{Error, NOT_UTF8};
use crate::hosts::NamedHosts;
use crate::notes::Notes;
use crate::row::{Row, Rows};
use crate::settings::Settings;
use crate::values::ROOT;

pub(super) fn rows(
    RuleFile { rules, streamed, locations }: RuleFile,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<(Rows, NamedHosts), Error> {
    let stream = || {
        let rules = streamed.as_ref().map(|read| read()).transpose()?;
        Ok::<_, Error>(rules.into_iter().flatten().map(|rule| rule.map(unless_to_itself)))
    };
    let (listed, mut held) =
        (rules.len(), Vec::from_iter(rules.into_iter().map(unless_to_itself).enumerate()));
    let (mut stems, hasher) = (HashSet::default(), RandomState::default());
    let mut hosts = NamedHosts::new();
    let mut is_first = |rule: &ServerRule| {
        if !hosts.contains(&rule.site.host)
            && matches!(rule.action, Action::Redirect(_))
            && slug_of(rule).is_ok()
        {
            hosts.insert(rule.site.host.clone());
        }
        stems.insert(hasher.hash_one(rule.pattern.stem()))
    };
    held.iter().for_each(|(_, rule)| _ = is_first(rule));
    // The first redirect of a slug, if it is for no path under that, matters to no other. It settles its own slug when it is read again.
    for (number, rule) in (listed..).zip(stream()?) {
        let rule = rule?;
        let is_plain = matches!(rule.action, Action::Redirect(_))
            && rule.pattern.fixed().is_some_and(|fixed| !fixed.tails[2] && !fixed.ignores_case);
        let stands_alone =
            (is_first(&rule) && is_plain) || matches!(rule.pattern, Pattern::Nothing);
        if !stands_alone {
            held.push((number, rule));
            check_room(held.len())?;
        }
    }
    held.iter().for_each(|(_, rule)| remark_on(rule, notes));

    if hosts.len() > 1 && hosts.contains(&None) {
        notes.once(
            "rules that are for every host go to one domain: the default, or that of --domain",
        );
    }
    let mut resolver = Resolver {
        matcher: Matcher::new(held, locations),
        settled: HashMap::default(),
        has_several_hosts: hosts.iter().flatten().count() > 1,
        settings: settings.clone(),
    };
    let (mut streamed, mut listed) = ((listed..).zip(stream()?), 0..listed);
    let next = move || match streamed.next() {
        Some((number, rule)) => Some(rule.and_then(|rule| resolver.row(number, Some(rule)))),
        None => Some(resolver.row(listed.next()?, None)),
    };
    Ok((Box::new(std::iter::from_fn(next).filter_map(Result::transpose)), hosts))
}

/// A redirect to HTTPS is no link, and would be a loop as one.
fn unless_to_itself(rule: ServerRule) -> ServerRule {
    if rule.leads_to_itself() { ServerRule { action: Action::Serve, ..rule } } else { rule }
}

fn remark_on(rule: &ServerRule, notes: &mut Notes) {
    let (Some(fixed), Action::Redirect(_)) =
        (rule.pattern.fixed().filter(|fixed| !fixed.stem.is_empty()), &rule.action)
    else {
        return;
    };
    if fixed.ignores_case {
        notes.once("some rules ignore case; here only a domain added with --case-insensitive does");
    }
    if fixed.is_open {
        notes.once(
            "a prefix takes whole segments here: one for /old takes /old/a, and no longer /older",
        );
    }
}

struct Resolver {
    matcher: Matcher,
    /// The rules whose slug has been settled, and whose turn has not come.
    settled: HashMap<usize, Outcome>,
    has_several_hosts: bool,
    settings: Settings,
}

impl Resolver {
    /// For a rule that is held, or else has been `read` just now.
    fn row(&mut self, number: usize, read: Option<ServerRule>) -> Result<Option<Row>, Error> {
        let at = self.matcher.rules.binary_search_by_key(&number, |&(number, _)| number).ok();
        let Some(rule) = at.map(|at| &self.matcher.rules[at].1).or(read.as_ref()) else {
            return Ok(None);
        };
        let outcome = match (&rule.action, slug_of(rule)) {
            (Action::Serve, _) => return Ok(None),
            _ if rule.text.contains(char::REPLACEMENT_CHARACTER) => Err(NOT_UTF8.into()),
            (_, Err(cause)) => Err(cause),
            (_, Ok(slug)) => {
                if !self.settled.contains_key(&number) {
                    let group = Group::new(
                        &self.matcher,
                        rule,
                        slug,
                        at.is_none().then_some((number, rule)),
                        old_site(
                            &self.settings,
                            rule.site.host.as_deref().filter(|_| self.has_several_hosts),
                        ),
                    )?;
                    self.settled.extend(group.outcomes());
                }
                self.settled.remove(&number).unwrap_or_else(|| Err("it is no redirect".into()))
            }
        };
        let (link, fault) =
            outcome.map_or_else(|cause| (None, Some(cause)), |link| (Some(link), None));
        // Without the rules that it lost to, it would come in if the rejected rows were imported as they are.
        let has_lost = fault
            .as_ref()
            .is_some_and(|cause| cause.starts_with(UNREACHED) || cause.starts_with("line "));
        let text = if has_lost {
            format!("# {}", rule.text.replace('\n', "\n# "))
        } else {
            rule.text.clone()
        };
        Ok(Some(Row { line: rule.line, text: Some(text.into()), link, fault, ..Row::default() }))
    }
}

/// Of a file's several hosts, each has relative targets of its `own`.
fn old_site<'a>(settings: &'a Settings, own: Option<&str>) -> OldSite<'a> {
    let with_own = |base: &Url| {
        Url::parse(&format!("{}://{}", base.scheme(), own?))
            .ok()
            .filter(|own| own.host() != base.host())
    };
    let base = settings
        .base_url
        .as_ref()
        .map(|base| with_own(base).map_or(Cow::Borrowed(base), Cow::Owned));
    OldSite { base, forward_query: settings.forward_query }
}

/// Why a rule can be no link, whatever the others say.
fn slug_of(rule: &ServerRule) -> Result<Slug, String> {
    match (&rule.pattern, &rule.action) {
        (Pattern::Expression(_), _) => Err("it is a pattern, and only a fixed path or a prefix can be imported".into()),
        (_, Action::Refuse(cause)) => Err(cause.clone()),
        (Pattern::Fixed(Fixed { stem, tails, .. }), _) if stem.is_empty() && tails[2] => {
            Err("it is for every path of the site, which is no link: set it with `atalho domain update --not-found-url`".into())
        }
        (pattern, _) => match pattern.stem().strip_prefix('/') {
            Some(slug) => slug.parse().map_err(|cause| format!("slug: {cause}")),
            None if pattern.stem().is_empty() => Err(format!("slug: {ROOT}")),
            None => Err("its path does not begin with a slash, so it never matched".into()),
        },
    }
}
