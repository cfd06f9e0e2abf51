//! The rules of one slug, which are settled together. Each that comes in gives the same link.

use atalho_link::Slug;
use atalho_protocol::v1;
use foldhash::HashMap;

use super::fit::{Answer, Answers, Fit, OldSite, fit, fit_as};
use super::matcher::{Matcher, Met};
use super::pattern::{Fixed, Pattern, TAILS};
use super::rule::{Action, Condition, Redirect, ServerRule, UNREACHED};
use crate::error::Error;

/// More than a link may have.
const AUDIENCES_MAX: usize = 21;

/// A rule, and its number in the file.
type Numbered<'a> = (usize, &'a ServerRule);
pub(super) type Outcome = Result<Box<v1::ImportedLink>, String>;

/// The rules of one slug, and what each of its paths meets.
pub(super) struct Group<'a> {
    slug: Slug,
    members: Vec<(Numbered<'a>, &'a Fixed, &'a Redirect)>,
    met: Vec<Met<'a>>,
    old_site: OldSite<'a>,
}

impl<'a> Group<'a> {
    pub(super) fn new(
        matcher: &'a Matcher,
        first: &'a ServerRule,
        slug: Slug,
        extra: Option<Numbered<'a>>,
        old_site: OldSite<'a>,
    ) -> Result<Self, Error> {
        let (site, stem) = (&first.site, first.pattern.stem());
        let member = |(number, rule): Numbered<'a>| match (&rule.pattern, &rule.action) {
            (Pattern::Fixed(fixed), Action::Redirect(redirect)) => {
                Some(((number, rule), fixed, redirect))
            }
            _ => None,
        };
        let mut members =
            Vec::from_iter(matcher.with_stem(site, stem).chain(extra).filter_map(member));
        members.sort_by_key(|&((number, rule), ..)| (rule.rank, rule.line, number));
        let met = (0..TAILS.len()).map(|tail| {
            match members.iter().any(|(_, fixed, _)| fixed.tails[tail]) {
                true => matcher.met_by(site, &format!("{stem}{}", TAILS[tail]), extra),
                false => Ok(Met { rules: Vec::new(), location: None }),
            }
        });
        Ok(Self { met: met.collect::<Result<_, _>>()?, slug, members, old_site })
    }

    /// The rule that takes one of the slug's paths from `member`, or `member` itself, for a visitor who meets no condition.
    fn taker(&self, tail: usize, (number, rule): Numbered<'a>) -> Option<Numbered<'a>> {
        let mut rules = self.met[tail].rules.iter().copied();
        rules.find(|&(other, it)| {
            other == number
                || (it.condition == Condition::Always && (!it.is_local || it.rank.0 == rule.rank.0))
        })
    }

    /// The paths that a member gets. It takes a lone slash along unless a rule for that very path wants it.
    fn tails_of(&self, member: Numbered<'a>, fixed: &Fixed) -> [bool; 3] {
        let wins = |tail| {
            fixed.tails[tail]
                && self.taker(tail, member).is_some_and(|(number, _)| number == member.0)
        };

        // What is left of a rule for one page, once another has taken that page, is nothing that anyone meant.
        let is_page =
            !fixed.tails[2] || fixed.stem.rsplit('/').next().is_some_and(|last| last.contains('.'));
        let is_of_slug = |(_, other): Numbered<'a>| {
            other.pattern.fixed().is_some_and(|its| its.stem == fixed.stem)
        };
        if is_page && fixed.tails[0] && !self.taker(0, member).is_some_and(is_of_slug) {
            return [false; 3];
        }
        [
            wins(0),
            wins(1)
                || (fixed.spares_slash
                    && wins(2)
                    && !self.taker(1, member).is_some_and(is_of_slug)),
            wins(2),
        ]
    }

    fn answers(&self, redirect: &Redirect, tails: [bool; 3]) -> Result<Answers, String> {
        let [bare, slash, below] = [0, 1, 2].map(|at| {
            tails[at]
                .then(|| Answer::of(redirect, &self.slug, TAILS[at], &self.old_site))
                .transpose()
        });
        Ok([bare?, slash?, below?])
    }

    pub(super) fn outcomes(&self) -> Vec<(usize, Outcome)> {
        let (answers, mut verdicts) = self.merge();
        let link = fit(&answers)
            .ok_or_else(String::new)
            .and_then(|fit| Ok((self.audiences(&fit, &answers, &mut verdicts)?, fit)));
        let outcome =
            |&(member @ (number, rule), fixed, redirect): &(Numbered<'a>, &Fixed, &Redirect)| {
                let repeats = || {
                    let own = self.answers(redirect, fixed.tails)?;
                    let is_given =
                        own.iter().zip(&answers).all(|(own, given)| own.is_none() || own == given);
                    if is_given { Ok(()) } else { Err(self.why_unreached(member, fixed)) }
                };
                verdicts.remove(&number).unwrap_or_else(repeats)?;
                let (rules, Fit { paths, url, status, forward_query }) =
                    link.as_ref().map_err(String::clone)?;
                let link = v1::NewLink {
                    url: url.clone(),
                    slug: Some(self.slug.to_string()),
                    redirect: Some(*status),
                    forward_query: Some((*forward_query).into()),
                    path_match: Some(paths.path_match.name().into()),
                    forward_path: Some(paths.forward_path),
                    rules: rules.clone(),
                    ..Default::default()
                };
                let host = rule.site.host.as_deref().map(String::from);
                Ok(Box::new(v1::ImportedLink {
                    line: rule.line,
                    host,
                    link: Some(link),
                    ..Default::default()
                }))
            };
        self.members
            .iter()
            .map(|&((number, _), ..)| number)
            .zip(self.members.iter().map(outcome))
            .collect()
    }

    /// The answers of the members that get any path, or of as many of the first as one link can give.
    fn merge(&self) -> (Answers, HashMap<usize, Result<(), String>>) {
        let (mut takers, mut verdicts) = (Vec::new(), HashMap::default());
        for &(member @ (number, rule), fixed, redirect) in &self.members {
            let tails = self.tails_of(member, fixed);
            match self.answers(redirect, tails) {
                _ if !tails.contains(&true) => {}
                Err(cause) => drop(verdicts.insert(number, Err(cause))),
                Ok(_) if rule.condition != Condition::Always => {
                    verdicts.insert(number, Err("it is only for some visitors, and no rule for the same path takes the others".into()));
                }
                Ok(answers) => takers.push((member, answers)),
            }
        }
        let merged = |takers: &[(_, Answers)]| {
            [0, 1, 2].map(|tail| takers.iter().find_map(|(_, answers)| answers[tail].clone()))
        };
        while fit(&merged(&takers)).is_none()
            && let Some(((number, _), _)) = takers.pop()
        {
            let cause = match takers.first() {
                Some(((_, first), _)) => format!(
                    "line {} has the same slug, and one link cannot answer as both do",
                    first.line
                ),
                None => {
                    "no link can answer as it does: it puts the rest of a path within its target, or other rules leave it odd paths".into()
                }
            };
            verdicts.insert(number, Err(cause));
        }
        verdicts.extend(takers.iter().map(|((number, _), _)| (*number, Ok(()))));
        (merged(&takers), verdicts)
    }

    /// The link's rules. It fails if some visitors met a condition first that the link cannot have.
    fn audiences(
        &self,
        link: &Fit,
        answers: &Answers,
        verdicts: &mut HashMap<usize, Result<(), String>>,
    ) -> Result<Vec<v1::Rule>, String> {
        let tails = answers.each_ref().map(Option::is_some);
        let ahead =
            self.met.iter().zip(tails).filter(|(_, is_taken)| *is_taken).flat_map(|(met, _)| {
                met.rules
                    .iter()
                    .take_while(|(number, _)| verdicts.get(number) != Some(&Ok(())))
                    .copied()
            });
        // A site may keep some visitors out altogether, which says nothing of where this path leads.
        let mut ahead = Vec::from_iter(ahead.filter(|(_, rule)| {
            rule.condition != Condition::Always
                && !(rule.pattern.is_site_wide() && matches!(rule.action, Action::Serve))
        }));
        ahead.sort_by_key(|&(number, rule)| (rule.rank, rule.line, number));
        ahead.dedup_by_key(|(number, _)| *number);
        let mut rules = Vec::new();
        for &(number, rule) in ahead.iter().take(AUDIENCES_MAX) {
            let audience = || {
                let Condition::Audience { countries, languages } = rule.condition.clone() else {
                    return None;
                };
                let &(_, fixed, redirect) =
                    self.members.iter().find(|((member, _), ..)| *member == number)?;
                let own = fit_as(&self.answers(redirect, fixed.tails).ok()?, link.paths)?;
                ((own.status, own.forward_query) == (link.status, link.forward_query))
                    .then(|| v1::Rule { url: own.url, countries, languages, devices: Vec::new() })
            };
            rules.push(audience().ok_or_else(|| {
                format!(
                    "line {} sends some of its visitors elsewhere, in a way that a link cannot",
                    rule.line
                )
            })?);
        }
        verdicts.extend(ahead.iter().map(|&(number, _)| (number, Ok(()))));
        Ok(rules)
    }

    fn why_unreached(&self, member: Numbered<'a>, fixed: &Fixed) -> String {
        let is_lost = |&tail: &usize| {
            fixed.tails[tail]
                && self.taker(tail, member).is_none_or(|(number, _)| number != member.0)
        };
        let tail = (0..TAILS.len()).find(is_lost).unwrap_or(0);
        match self.taker(tail, member).map(|(_, rule)| rule.line).or(self.met[tail].location) {
            Some(line) => format!("{UNREACHED}, since line {line} takes its path first"),
            None => format!("{UNREACHED}, since its path goes to another location than its own"),
        }
    }
}
